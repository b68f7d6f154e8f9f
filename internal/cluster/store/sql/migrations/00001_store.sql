-- CockroachDB commits each of these by itself, so each must be safe to run again.

-- +goose Up
CREATE TABLE IF NOT EXISTS itx_records (
    key   BYTEA PRIMARY KEY,
    value BYTEA NOT NULL
);

-- A shard is named "service/index".
CREATE TABLE IF NOT EXISTS itx_leases (
    shard   BYTEA PRIMARY KEY,
    epoch   BIGINT NOT NULL,
    holder  TEXT NOT NULL,
    expires TIMESTAMPTZ NOT NULL
);

-- The leases' epochs again, in rows that only a claim writes, so that commits never meet renewals.
CREATE TABLE IF NOT EXISTS itx_fences (
    shard BYTEA PRIMARY KEY,
    epoch BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS itx_replicas (
    service  TEXT NOT NULL,
    id       TEXT NOT NULL,
    address  TEXT NOT NULL,
    draining BOOLEAN NOT NULL,
    expires  TIMESTAMPTZ NOT NULL,
    PRIMARY KEY (service, id)
);
