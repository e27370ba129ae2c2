-- +goose Up
CREATE TABLE secrets (
    workspace   TEXT  NOT NULL,
    id          TEXT  NOT NULL,
    -- The layout of the columns below. 1 is AES-256-GCM, with the nonce first.
    format      INTEGER NOT NULL,
    -- The key that wraps this secret's own data key.
    key_id      TEXT  NOT NULL,
    wrapped_key BYTEA NOT NULL,
    ciphertext  BYTEA NOT NULL,
    PRIMARY KEY (workspace, id)
);

-- One row, which tells this database from another wherever its file is moved.
CREATE TABLE store (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    id       TEXT NOT NULL
);
