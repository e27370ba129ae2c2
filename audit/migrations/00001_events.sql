-- +goose Up

-- The trail. Positions count all events from 1, and times are Unix nanoseconds.
-- A row is one delivery or, with no log, a stand-in for rows that were trimmed.
CREATE TABLE batches (
    first_position BIGINT NOT NULL,
    last_position  BIGINT NOT NULL PRIMARY KEY,
    workspace      TEXT   NOT NULL,
    log            TEXT   NOT NULL,
    store_time     BIGINT NOT NULL, -- grows with the position
    size           BIGINT NOT NULL,
    previous       BYTEA  NOT NULL, -- the hash of the row before
    hash           BYTEA  NOT NULL,
    signature      BYTEA  NOT NULL,
    tags           BYTEA  NOT NULL, -- 4 bytes of each event's own hash
    terms          BYTEA  NOT NULL, -- 8 bytes for each of its rows in terms
    body           BYTEA  NOT NULL  -- an openshell.audit.v1.StoredBatch
);
CREATE INDEX batches_by_log ON batches (workspace, log, last_position, size);
CREATE INDEX batches_by_age ON batches (store_time);

-- Which batches hold an event with some host, class, verdict or actor.
CREATE TABLE terms (
    term          BIGINT NOT NULL,
    last_position BIGINT NOT NULL,
    PRIMARY KEY (term, last_position)
);

-- What retention keeps apart: each sandbox's own events, and each kind of the gateway's.
CREATE TABLE logs (
    workspace        TEXT   NOT NULL,
    log              TEXT   NOT NULL, -- a sandbox's uid, or control, login, refusal or checkpoint
    name             TEXT   NOT NULL, -- the sandbox's
    size             BIGINT NOT NULL,
    oldest_time      BIGINT NOT NULL,
    trimmed          BIGINT NOT NULL DEFAULT 0, -- how many events
    trimmed_position BIGINT NOT NULL DEFAULT 0, -- of the last of them
    trimmed_time     BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (workspace, log)
);
CREATE INDEX logs_by_trim ON logs (trimmed_position);

CREATE TABLE streams (
    stream        TEXT    NOT NULL PRIMARY KEY,
    last_sequence BIGINT  NOT NULL,
    ended         BOOLEAN NOT NULL,
    append_time   BIGINT  NOT NULL,
    seal          BYTEA   NOT NULL -- or raising a number here would discard events as repeats
);

CREATE TABLE sinks (
    name          TEXT   NOT NULL PRIMARY KEY,
    last_position BIGINT NOT NULL
);

-- The retention and sinks that the trail last recorded. No row means the defaults.
CREATE TABLE settings (
    description TEXT NOT NULL
);
