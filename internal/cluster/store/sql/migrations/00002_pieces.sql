-- CockroachDB commits each of these by itself, so each must be safe to run again.

-- +goose Up
-- Set on a record whose value is in itx_pieces.
ALTER TABLE itx_records ADD COLUMN IF NOT EXISTS generation BIGINT;

CREATE TABLE IF NOT EXISTS itx_pieces (
    key        BYTEA NOT NULL,
    generation BIGINT NOT NULL,
    part       BIGINT NOT NULL,
    piece      BYTEA NOT NULL,
    PRIMARY KEY (key, generation, part)
);
