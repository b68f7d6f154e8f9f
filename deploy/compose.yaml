# The split topology on one host, for trying it out: CockroachDB is one node without authentication,
# and only the gateway is published, on loopback. README.md says how to make the keys.
name: itx

x-itx: &itx
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  stop_grace_period: 30s
  # A quarter more than ITX_MEMORY.
  mem_limit: 1280m
  read_only: true
  tmpfs: [/tmp, "/data:uid=65532,gid=65532"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-common: &common
  ITX_MEMORY: "1024"
  ITX_CLUSTER_TOKEN: ${ITX_CLUSTER_TOKEN:?set it in deploy/.env}

x-store: &store
  <<: *common
  ITX_STORE: postgres://root@cockroach:26257/defaultdb?sslmode=disable

x-database: &database
  cockroach:
    condition: service_healthy

services:
  gateway:
    <<: *itx
    environment:
      <<: *common
      ITX_SERVICES: gateway
      ITX_PEER: registry=dns:///registry:7412,streams=dns:///streams:7412,egress=dns:///egress:7412,agents=dns:///agents:7412
    ports: ["127.0.0.1:7410:7410", "127.0.0.1:7411:7411"]
    depends_on: [registry, streams, egress, agents]

  # Each of these advertises its service's name, so each has one container.
  registry:
    <<: *itx
    environment:
      <<: *store
      ITX_SERVICES: registry
      ITX_ADVERTISE: registry:7412
      ITX_PEER: streams=dns:///streams:7412,egress=dns:///egress:7412,agents=dns:///agents:7412
      ITX_REDIS: redis://redis:6379
      ITX_ADMIN_TOKEN: ${ITX_ADMIN_TOKEN:?set it in deploy/.env}
    depends_on:
      <<: *database
      redis:
        condition: service_healthy

  streams:
    <<: *itx
    environment:
      <<: *store
      ITX_SERVICES: streams
      ITX_ADVERTISE: streams:7412
      ITX_PEER: registry=dns:///registry:7412,egress=dns:///egress:7412,agents=dns:///agents:7412
    depends_on: *database

  egress:
    <<: *itx
    environment:
      <<: *store
      ITX_SERVICES: egress
      ITX_ADVERTISE: egress:7412
      ITX_PUBLIC_URL: http://127.0.0.1:7410
      ITX_PEER: registry=dns:///registry:7412,streams=dns:///streams:7412
      ITX_MASTER_KEY: ${ITX_MASTER_KEY:?set it in deploy/.env}
    depends_on: *database

  agents:
    <<: *itx
    environment:
      <<: *store
      ITX_SERVICES: agents
      ITX_ADVERTISE: agents:7412
      ITX_PEER: registry=dns:///registry:7412,streams=dns:///streams:7412,egress=dns:///egress:7412
      ITX_PUBLIC_URL: http://127.0.0.1:7410
      ITX_AI_PROVIDER: ${ITX_AI_PROVIDER:-}
      ITX_AI_BASE_URL: ${ITX_AI_BASE_URL:-}
      ITX_AI_MODEL: ${ITX_AI_MODEL:-}
      ITX_AI_API_KEY: ${ITX_AI_API_KEY:-}
    depends_on: *database

  cockroach:
    image: cockroachdb/cockroach:latest-v25.2
    command: [start-single-node, --insecure]
    restart: unless-stopped
    volumes: ["cockroach:/cockroach/cockroach-data"]
    healthcheck:
      test: [CMD, /cockroach/cockroach, sql, --insecure, --execute, SELECT 1]
      interval: 5s
      timeout: 5s
      start_period: 60s

  redis:
    image: redis:7.4-alpine
    command: [redis-server, --save, "", --appendonly, "no"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
      timeout: 3s

volumes:
  cockroach:
