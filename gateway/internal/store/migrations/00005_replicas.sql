-- +goose Up

-- These tables are used only on PostgreSQL, where gateways share the work. What a replica held goes with its row.
CREATE TABLE replicas (
    id         TEXT   NOT NULL PRIMARY KEY, -- new at each start
    address    TEXT   NOT NULL,
    version    TEXT   NOT NULL,
    start_time BIGINT NOT NULL,
    beats      BIGINT NOT NULL -- grows while it lives, so that no two clocks need agree
);

-- Who reconciles each sandbox.
CREATE TABLE claims (
    uid     TEXT NOT NULL PRIMARY KEY REFERENCES sandboxes ON DELETE CASCADE,
    replica TEXT NOT NULL REFERENCES replicas ON DELETE CASCADE
);
CREATE INDEX claims_by_replica ON claims (replica);

-- Who holds each supervisor's session, and its last status, which outlives the session.
CREATE TABLE sessions (
    uid            TEXT   NOT NULL PRIMARY KEY REFERENCES sandboxes ON DELETE CASCADE,
    generation     BIGINT NOT NULL,
    id             TEXT   NOT NULL,
    replica        TEXT REFERENCES replicas ON DELETE SET NULL,
    first_revision BIGINT NOT NULL,
    status         BYTEA -- an openshell.session.v1.Status
);

-- Replicas through which a client is attached to a sandbox's main process.
CREATE TABLE attendance (
    uid     TEXT NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    replica TEXT NOT NULL REFERENCES replicas ON DELETE CASCADE,
    PRIMARY KEY (uid, replica)
);

CREATE TABLE locks (
    name    TEXT NOT NULL PRIMARY KEY,
    replica TEXT NOT NULL REFERENCES replicas ON DELETE CASCADE
);
