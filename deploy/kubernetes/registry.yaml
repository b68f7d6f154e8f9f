apiVersion: apps/v1
kind: Deployment
metadata:
  name: itx-registry
  labels:
    app.kubernetes.io/component: registry
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: registry
  template:
    metadata:
      labels:
        app.kubernetes.io/component: registry
    spec:
      containers:
        - name: itx
          env:
            - name: ITX_SERVICES
              value: registry
            # In MiB. The memory limit below must be a quarter more.
            - name: ITX_MEMORY
              value: "4096"
            - name: ITX_PEER
              value: streams=dns:///itx-streams:7412,egress=dns:///itx-egress:7412,agents=dns:///itx-agents:7412
            - name: ITX_REDIS
              valueFrom:
                secretKeyRef: {name: itx-redis, key: url}
            - name: ITX_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: itx-admin-token, key: token}
          resources:
            requests: {cpu: 250m, memory: 4096Mi}
            limits: {memory: 5120Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: itx-registry
spec:
  selector:
    app.kubernetes.io/component: registry
  clusterIP: None
  # The services need one another, so each must be found before it is ready.
  publishNotReadyAddresses: true
  ports:
    - {name: cluster, port: 7412, targetPort: cluster, appProtocol: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: itx-registry
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: registry
