-- +goose Up

-- One row for each sandbox that has events. Positions count a log's events from 0.
CREATE TABLE logs (
    workspace      TEXT   NOT NULL,
    sandbox_uid    TEXT   NOT NULL,
    first_position BIGINT NOT NULL, -- the events before it were trimmed
    next_position  BIGINT NOT NULL,
    size           BIGINT NOT NULL,
    trimmed_until  BIGINT NOT NULL, -- when the newest trimmed event was stored
    append_time    BIGINT NOT NULL, -- times are Unix nanoseconds
    PRIMARY KEY (workspace, sandbox_uid)
);
CREATE INDEX logs_by_age ON logs (append_time);

-- One row for each append, however many events it holds.
CREATE TABLE batches (
    workspace     TEXT    NOT NULL,
    sandbox_uid   TEXT    NOT NULL,
    next_position BIGINT  NOT NULL, -- the position after its last event
    store_time    BIGINT  NOT NULL,
    size          BIGINT  NOT NULL,
    denials       INTEGER NOT NULL,
    body          BYTEA   NOT NULL, -- an AppendEventsRequest
    PRIMARY KEY (workspace, sandbox_uid, next_position)
);
CREATE INDEX batches_by_age ON batches (store_time);

CREATE TABLE streams (
    workspace     TEXT   NOT NULL,
    sandbox_uid   TEXT   NOT NULL,
    stream        TEXT   NOT NULL,
    last_sequence BIGINT NOT NULL,
    PRIMARY KEY (workspace, sandbox_uid, stream)
);
