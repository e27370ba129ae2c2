-- +goose Up
-- Zero for the grants that are there already.
ALTER TABLE grants ADD COLUMN create_time BIGINT NOT NULL DEFAULT 0;

-- No grant or approval of the sandbox expires before this. Zero if none is to expire.
ALTER TABLE scopes ADD COLUMN next_expiry BIGINT NOT NULL DEFAULT 0;

CREATE INDEX scopes_by_expiry ON scopes (next_expiry) WHERE next_expiry <> 0;
