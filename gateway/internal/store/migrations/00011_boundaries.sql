-- +goose Up
-- The gateway's boundary is that of workspace '-'.
CREATE TABLE boundaries (
    workspace   TEXT   NOT NULL PRIMARY KEY,
    policy      TEXT   NOT NULL,
    hash        TEXT   NOT NULL,
    author      TEXT   NOT NULL,
    update_time BIGINT NOT NULL
);

-- The sandboxes that are not proved to be within the boundaries that bind them.
CREATE TABLE outsiders (
    workspace TEXT    NOT NULL,
    scope     TEXT    NOT NULL, -- the sandbox's uid
    held      TEXT    NOT NULL, -- a policy with all that it may do now, which a change may only narrow
    reason    TEXT    NOT NULL,
    stop_time BIGINT  NOT NULL, -- from when all its traffic is denied
    unsettled BOOLEAN NOT NULL, -- the prover is to be asked again
    PRIMARY KEY (workspace, scope)
);
