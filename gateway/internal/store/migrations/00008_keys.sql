-- +goose Up

-- The public halves of the keys that sign session tokens. The private ones never leave a gateway's memory.
CREATE TABLE signing_keys (
    id          TEXT   NOT NULL PRIMARY KEY,
    public_key  BYTEA  NOT NULL, -- Ed25519
    retire_time BIGINT NOT NULL, -- when it stops signing
    token_life  BIGINT NOT NULL  -- in nanoseconds; it verifies for that much longer
);

-- A run has one row for each time that its driver was asked to start it.
CREATE TABLE renewal_tokens (
    digest      BYTEA  NOT NULL PRIMARY KEY, -- SHA-256
    workspace   TEXT   NOT NULL,
    sandbox_uid TEXT   NOT NULL,
    generation  BIGINT NOT NULL
);
CREATE INDEX renewal_tokens_by_sandbox ON renewal_tokens (sandbox_uid);

-- The runs whose supervisors hold a token without expiry, signed with signing-key.json.
CREATE TABLE unrenewable_runs (
    sandbox_uid TEXT   NOT NULL PRIMARY KEY,
    generation  BIGINT NOT NULL
);
INSERT INTO unrenewable_runs SELECT uid, generation FROM sandboxes WHERE stage <> 'over';
