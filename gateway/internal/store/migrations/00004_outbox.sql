-- +goose Up

-- Events that the audit service does not have yet. Each commits with the change that it tells of.
CREATE TABLE outbox (
    id       BIGINT NOT NULL PRIMARY KEY,
    delivery BYTEA  NOT NULL -- an openshell.audit.v1.Delivery
);

CREATE TABLE outbox_state (
    last_id       BIGINT NOT NULL,
    bytes         BIGINT NOT NULL,
    stream        TEXT   NOT NULL, -- new at each start, so that a restored backup reuses no number
    last_sequence BIGINT NOT NULL
);
INSERT INTO outbox_state VALUES (0, 0, '', 0);

ALTER TABLE attachments ADD COLUMN attacher TEXT NOT NULL DEFAULT '';
-- Of the approval that made the latest change, if one did.
ALTER TABLE scopes ADD COLUMN traceparent TEXT NOT NULL DEFAULT '';
