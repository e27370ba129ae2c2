-- +goose Up

CREATE TABLE proposals (
    workspace   TEXT    NOT NULL,
    scope       TEXT    NOT NULL,
    id          TEXT    NOT NULL,
    position    BIGINT  NOT NULL, -- grows within a scope
    standing    TEXT    NOT NULL, -- pending, decided (by a person or auto mode) or lapsed
    source      INTEGER NOT NULL, -- an openshell.gateway.v1.ProposalSource
    fingerprint TEXT    NOT NULL, -- of the rule, on the one draft that its repeats count towards
    host        TEXT    NOT NULL, -- the rule's first
    subject     TEXT    NOT NULL, -- its first host, port and binary
    listed      BOOLEAN NOT NULL DEFAULT FALSE,
    record      BYTEA   NOT NULL, -- an openshell.gateway.v1.Proposal
    PRIMARY KEY (workspace, scope, id),
    UNIQUE (workspace, scope, position)
);
CREATE INDEX proposals_by_fingerprint ON proposals (workspace, scope, fingerprint);

CREATE TABLE proposal_decisions (
    workspace TEXT   NOT NULL,
    scope     TEXT   NOT NULL,
    position  BIGINT NOT NULL,
    record    BYTEA  NOT NULL, -- an openshell.gateway.v1.ProposalDecision
    PRIMARY KEY (workspace, scope, position)
);

-- Destinations that a person has rejected or removed a rule for. No workload can push one out.
CREATE TABLE objections (
    workspace TEXT    NOT NULL,
    scope     TEXT    NOT NULL,
    position  BIGINT  NOT NULL,
    host      TEXT    NOT NULL, -- as a rule has it
    port      INTEGER NOT NULL,
    PRIMARY KEY (workspace, scope, host, port)
);

-- Scopes whose proposals a reviewer has looked at.
CREATE TABLE reviewed_scopes (
    workspace TEXT NOT NULL,
    scope     TEXT NOT NULL,
    PRIMARY KEY (workspace, scope)
);
