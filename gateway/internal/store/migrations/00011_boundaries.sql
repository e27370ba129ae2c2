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
    workspace     TEXT    NOT NULL,
    scope         TEXT    NOT NULL, -- the sandbox's uid
    held          TEXT    NOT NULL, -- a policy with what it may go on doing, or empty
    held_hosts    TEXT    NOT NULL, -- the hosts that this has only from approvals, separated by spaces
    lasting       TEXT    NOT NULL, -- the same two for what is left once its approvals have expired
    lasting_hosts TEXT    NOT NULL,
    reason        TEXT    NOT NULL,
    stopped       BOOLEAN NOT NULL, -- all its traffic is denied
    unsettled     BOOLEAN NOT NULL, -- the prover is to be asked again
    PRIMARY KEY (workspace, scope)
);
