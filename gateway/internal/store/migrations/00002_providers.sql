-- +goose Up

-- Global profiles are in workspace '-'.
CREATE TABLE profiles (
    workspace TEXT   NOT NULL,
    id        TEXT   NOT NULL,
    version   BIGINT NOT NULL,
    document  TEXT   NOT NULL,
    PRIMARY KEY (workspace, id)
);

CREATE TABLE providers (
    workspace    TEXT   NOT NULL,
    name         TEXT   NOT NULL,
    type         TEXT   NOT NULL,
    location     TEXT   NOT NULL, -- of the credential store that has its secrets
    next_refresh BIGINT NOT NULL, -- the earliest among its keys
    record       TEXT   NOT NULL, -- JSON; it names secrets and holds none
    PRIMARY KEY (workspace, name)
);

-- A row stays after a detach, so that its state can be asked for.
CREATE TABLE attachments (
    workspace       TEXT    NOT NULL,
    scope           TEXT    NOT NULL,
    provider        TEXT    NOT NULL,
    attached        BOOLEAN NOT NULL,
    seed            TEXT    NOT NULL, -- placeholders derive from it
    config_revision BIGINT  NOT NULL, -- the first that has the latest change
    lease_end       BIGINT  NOT NULL,
    PRIMARY KEY (workspace, scope, provider)
);
CREATE INDEX attachments_by_provider ON attachments (workspace, provider);

-- Secrets that no provider names: replaced ones, and those of a change that may yet commit.
CREATE TABLE loose_secrets (
    workspace    TEXT   NOT NULL,
    id           TEXT   NOT NULL,
    location     TEXT   NOT NULL,
    delete_after BIGINT NOT NULL,
    PRIMARY KEY (workspace, id)
);
