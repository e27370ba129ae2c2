// Package audit is the service that stores security events: one ordered log for each
// sandbox, which outlives the sandbox.
//
// It trusts its caller, the gateway, to say where events come from. Logs are bounded by
// size and age, and a reader who asks for what was trimmed is told so. They are not
// tamper-evident.
package audit

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// defaultLogBytes is some 300,000 events, and keeps one noisy sandbox from pushing out the rest.
	defaultLogBytes = 64 << 20
	// defaultTotalBytes is what a laptop can spare.
	defaultTotalBytes = 1 << 30
	defaultMaxAge     = 30 * 24 * time.Hour
)

//go:embed migrations/*.sql
var migrations embed.FS

// Config says where events are kept and for how long. A zero limit means its default.
type Config struct {
	// Path is the SQLite file.
	Path string
	// MaxLogBytes bounds one sandbox's events: 64 MiB by default.
	MaxLogBytes int64
	// MaxTotalBytes bounds all events: 1 GiB by default.
	MaxTotalBytes int64
	// MaxAge is 30 days by default.
	MaxAge time.Duration
	Logger *slog.Logger
}

// Service implements [auditv1.AuditServiceServer].
type Service struct {
	auditv1.UnimplementedAuditServiceServer
	config Config
	db     *sqlstore.DB

	unswept   atomic.Int64 // bytes appended since the last sweep
	sweepSoon chan struct{}
	stop      context.CancelFunc
	sweeping  sync.WaitGroup
}

// Open opens the store, making it if need be.
func Open(ctx context.Context, config Config) (*Service, error) {
	config.MaxLogBytes = cmp.Or(config.MaxLogBytes, defaultLogBytes)
	config.MaxTotalBytes = cmp.Or(config.MaxTotalBytes, defaultTotalBytes)
	config.MaxAge = cmp.Or(config.MaxAge, defaultMaxAge)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	db, err := sqlstore.Open(ctx, config.Path, migrations)
	if err != nil {
		return nil, err
	}
	s := &Service{config: config, db: db, sweepSoon: make(chan struct{}, 1)}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.sweeping.Go(func() { s.keepSweeping(ctx) })
	return s, nil
}

// Close closes the store. Stop the server first.
func (s *Service) Close() error {
	s.stop()
	s.sweeping.Wait()
	return s.db.Close()
}

// logID names one sandbox's log.
type logID struct{ workspace, sandbox string }

func (id logID) topic() string { return id.workspace + "/" + id.sandbox }

// logState is a row of the logs table. A log with no row has the zero state.
type logState struct{ first, next, size, trimmedUntil int64 }

func (id logID) state(tx *sqlstore.Tx) (logState, error) {
	var log logState
	err := tx.Row(`SELECT first_position, next_position, size, trimmed_until FROM logs
		WHERE workspace = $1 AND sandbox_uid = $2`, id.workspace, id.sandbox).
		Scan(&log.first, &log.next, &log.size, &log.trimmedUntil)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return log, err
}

// storeFailure gives the status for an error of the database, which a retry may get past.
func storeFailure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return status.FromContextError(ctx.Err()).Err()
	}
	return status.Errorf(codes.Unavailable, "the event store failed: %v", err)
}
