-- +goose Up

-- NULL leaves a limit to the gateway's default, and 0 means none.
CREATE TABLE quotas (
    workspace        TEXT NOT NULL PRIMARY KEY,
    sandboxes        BIGINT,
    cpu_millis       BIGINT,
    memory_bytes     BIGINT,
    calls_per_second BIGINT
);

-- When a sandbox's time is up. Only one with a ttl or an idle timeout has rows.
CREATE TABLE deadlines (
    workspace TEXT   NOT NULL,
    scope     TEXT   NOT NULL, -- the sandbox's uid
    kind      TEXT   NOT NULL, -- 'ttl' or 'idle'
    due_time  BIGINT NOT NULL,
    PRIMARY KEY (workspace, scope, kind)
);

CREATE INDEX deadlines_by_time ON deadlines (due_time);
