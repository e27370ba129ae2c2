// Package store holds the gateway's records and all of its SQL. It decides nothing.
package store

import (
	"context"
	"embed"
	"log/slog"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/internal/sqlstore"
)

//go:embed migrations/*.sql
var migrations embed.FS

// DB is safe for concurrent use. A transaction's function runs again after an [Await], so until
// that has succeeded it must change nothing outside the transaction that it also reads.
type DB struct{ *sqlstore.DB }

// Tx is one transaction.
type Tx struct {
	sql     *sqlstore.Tx
	errands *errands
}

// Open opens the database at path, making it if need be.
func Open(ctx context.Context, path string) (*DB, error) {
	db, err := sqlstore.Open(ctx, path, migrations)
	if err != nil {
		return nil, err
	}
	return &DB{db}, nil
}

// OpenShared opens a PostgreSQL database, whose topics reach every replica.
func OpenShared(ctx context.Context, url string, logger *slog.Logger) (*DB, error) {
	db, err := sqlstore.OpenPostgres(ctx, url, migrations)
	if err != nil {
		return nil, err
	}
	db.Broadcast(logger)
	return &DB{db}, nil
}

// Read runs fn on one snapshot.
func (db *DB) Read(ctx context.Context, fn func(Tx) error) error {
	return run(ctx, db.DB.Read, fn)
}

// Write commits what fn did, unless it returns an error. Writes run one at a time.
func (db *DB) Write(ctx context.Context, fn func(Tx) error) error {
	return run(ctx, db.DB.Write, provided(ctx, fn))
}

// WriteSynced is Write for a change that may take a permission away, which a loss of power must not bring back.
func (db *DB) WriteSynced(ctx context.Context, fn func(Tx) error) error {
	return run(ctx, db.DB.WriteSynced, provided(ctx, fn))
}

// WriteApart is Write for statements that are each right by themselves, and so need no turn.
func (db *DB) WriteApart(ctx context.Context, fn func(Tx) error) error {
	return run(ctx, db.DB.WriteApart, fn)
}

// WriteUrgent is WriteApart for the heartbeat.
func (db *DB) WriteUrgent(ctx context.Context, fn func(Tx) error) error {
	return run(ctx, db.DB.WriteUrgent, fn)
}

// BeforeCommit makes action the last part of the transaction.
func (tx Tx) BeforeCommit(action func() error) { tx.sql.BeforeCommit(action) }

// AfterCommit runs action if the transaction commits.
func (tx Tx) AfterCommit(action func()) { tx.sql.AfterCommit(action) }

// SandboxTopic is notified when a sandbox's record, revision states, session or instance change.
func SandboxTopic(uid string) string { return "sandbox/" + uid }

func toNanos(t *timestamppb.Timestamp) int64 {
	if t == nil {
		return 0
	}
	return t.AsTime().UnixNano()
}

func fromNanos(nanos int64) *timestamppb.Timestamp {
	if nanos == 0 {
		return nil
	}
	return timestamppb.New(time.Unix(0, nanos))
}
