-- +goose Up

CREATE TABLE sandboxes (
    uid          TEXT   NOT NULL PRIMARY KEY,
    workspace    TEXT   NOT NULL,
    name         TEXT   NOT NULL,
    request_id   TEXT,
    desired      TEXT   NOT NULL,
    stage        TEXT   NOT NULL,
    generation   BIGINT NOT NULL,
    run_as_user  TEXT   NOT NULL,
    run_as_group TEXT   NOT NULL,
    resource     BYTEA  NOT NULL, -- an openshell.gateway.v1.Sandbox
    workload     BYTEA,           -- an openshell.runtime.v1.Workload
    UNIQUE (workspace, name),
    UNIQUE (workspace, request_id)
);

-- A scope owns a policy and settings. It is a sandbox's uid, or 'global' in workspace '-'.
CREATE TABLE scopes (
    workspace       TEXT   NOT NULL,
    scope           TEXT   NOT NULL,
    policy_version  BIGINT NOT NULL, -- 0 while it has no policy
    config_revision BIGINT NOT NULL,
    PRIMARY KEY (workspace, scope)
);

CREATE TABLE revisions (
    workspace   TEXT   NOT NULL,
    scope       TEXT   NOT NULL,
    version     BIGINT NOT NULL,
    hash        TEXT   NOT NULL,
    state       INTEGER NOT NULL, -- an openshell.gateway.v1.RevisionState
    load_error  TEXT   NOT NULL,
    author      TEXT   NOT NULL,
    create_time BIGINT NOT NULL, -- times are Unix nanoseconds, and 0 means none
    load_time   BIGINT NOT NULL,
    policy      TEXT   NOT NULL,
    PRIMARY KEY (workspace, scope, version)
);

-- Where each grant first came from. Rows outlive the revisions that held the grant.
CREATE TABLE grants (
    workspace   TEXT   NOT NULL,
    scope       TEXT   NOT NULL,
    digest      TEXT   NOT NULL, -- of the next four columns, which may be too long to index
    binary_path TEXT   NOT NULL,
    host        TEXT   NOT NULL,
    port        INTEGER NOT NULL,
    request     TEXT   NOT NULL,
    origin      TEXT   NOT NULL,
    author      TEXT   NOT NULL,
    expire_time BIGINT NOT NULL,
    PRIMARY KEY (workspace, scope, digest)
);

CREATE TABLE settings (
    workspace TEXT NOT NULL,
    scope     TEXT NOT NULL,
    name      TEXT NOT NULL,
    value     TEXT NOT NULL,
    PRIMARY KEY (workspace, scope, name)
);
