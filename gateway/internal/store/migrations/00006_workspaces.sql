-- +goose Up

CREATE TABLE workspaces (
    name        TEXT   NOT NULL PRIMARY KEY,
    uid         TEXT   NOT NULL,
    labels      TEXT   NOT NULL, -- a JSON object
    create_time BIGINT NOT NULL
);
-- Whatever is older than this table is in it. The gateway gives it a uid and a time when it next opens.
INSERT INTO workspaces VALUES ('default', '', '{}', 0);

CREATE TABLE members (
    workspace TEXT    NOT NULL,
    account   TEXT    NOT NULL, -- PROVIDER:SUBJECT
    role      INTEGER NOT NULL, -- an openshell.gateway.v1.WorkspaceRole
    PRIMARY KEY (workspace, account)
);
CREATE INDEX members_by_account ON members (account);

CREATE TABLE service_tokens (
    workspace   TEXT    NOT NULL,
    name        TEXT    NOT NULL,
    digest      TEXT    NOT NULL UNIQUE, -- sha256:HEX, of the secret
    role        INTEGER NOT NULL,
    scopes      TEXT    NOT NULL, -- separated by spaces
    creator     TEXT    NOT NULL, -- an account
    create_time BIGINT  NOT NULL,
    expire_time BIGINT  NOT NULL,
    PRIMARY KEY (workspace, name)
);
