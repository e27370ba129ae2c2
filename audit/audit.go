// Package audit is the service that keeps the trail of security events: one hash chain in the order
// of arrival, which it trims, searches, verifies and exports. docs/audit.md is the manual.
//
// It trusts its caller, the gateway, to say where events come from. One service may write to a database at a time;
// an [Instance] sees to that on PostgreSQL, and stands by while another does.
package audit

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/signing"
	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// DatabaseVariable may hold the URL of a PostgreSQL database. It is no flag, since it may hold a password.
	DatabaseVariable = "OPENSHELL_AUDIT_DB_URL"
	// appended is the topic of every change to the trail's end.
	appended = "appended"
	// lastExportWait is how long the sinks have to catch up when the service closes.
	lastExportWait = 2 * time.Second
)

//go:embed migrations/*.sql
var migrations embed.FS

// Config is what a service needs.
type Config struct {
	// Dir holds the signing key, the exported files and, unless there is a DatabaseURL, the database. It must exist.
	Dir         string
	DatabaseURL string
	// File is the path of an audit.yaml, or of a configuration file with its keys. Without one, the defaults apply.
	File string
	// KeyFile holds the signing key, which the instances of one trail share. Empty means audit-key.json in Dir.
	KeyFile string
	// HealthAddress, if it is set, is where [Serve] serves health over HTTP.
	HealthAddress string
	Logger        *slog.Logger
}

// Check fails if the file, or one that its sinks name, is not valid.
func (c Config) Check() error {
	_, _, err := c.read()
	return err
}

func (c Config) read() (settings, []*exporter, error) {
	read, err := readSettings(c.File)
	if err != nil {
		return read, nil, err
	}
	exporters, err := newExporters(read.sinks, filepath.Join(c.Dir, "audit"))
	if err != nil {
		return read, nil, fmt.Errorf("%s: %w", c.File, err)
	}
	return read, exporters, nil
}

func (c Config) loadKey() (ed25519.PrivateKey, error) {
	path := cmp.Or(c.KeyFile, filepath.Join(c.Dir, "audit-key.json"))
	if _, err := os.Stat(path); err != nil && c.DatabaseURL != "" {
		// Instances that start together must make one key between them.
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return nil, err
		}
		lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDWR, 0o600)
		if err != nil {
			return nil, err
		}
		defer lock.Close()
		if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
			return nil, fmt.Errorf("lock %s: %w", lock.Name(), err)
		}
	}
	key, err := signing.Load(path)
	switch {
	case errors.Is(err, signing.ErrDamaged):
		return nil, fmt.Errorf("%w, after which the trail so far no longer verifies", err)
	case key != nil && errors.Is(err, syscall.EROFS) && fileExists(path):
		// The mode of a key that is mounted read-only cannot be tightened.
		return key, nil
	}
	return key, err
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Service implements [auditv1.AuditServiceServer].
type Service struct {
	auditv1.UnimplementedAuditServiceServer
	settings
	logger *slog.Logger
	db     *sqlstore.DB
	// seat, if it is set, is what lets this service write.
	seat      *seat
	key       ed25519.PrivateKey
	exporters []*exporter
	meters    meters

	store, settingsFile string

	storeError atomic.Value // a string
	unswept    atomic.Int64 // bytes appended since the last sweep
	// unsealed has a value while events have no checkpoint after them, and unsealedFiles says that some of those went to files.
	unsealed      chan struct{}
	unsealedFiles atomic.Bool
	sweepSoon     chan struct{}
	sweeping      sync.Mutex

	stopTending, stopExporting context.CancelFunc
	closing                    chan struct{}
	closeOnce                  sync.Once
	tending, exporting         sync.WaitGroup
}

// Open opens the store, making it if need be, and starts to export.
func Open(ctx context.Context, config Config) (*Service, error) { return open(ctx, config, nil) }

func open(ctx context.Context, config Config, seat *seat) (_ *Service, err error) {
	s := &Service{
		seat: seat, logger: cmp.Or(config.Logger, slog.Default()), unsealed: make(chan struct{}, 1), sweepSoon: make(chan struct{}, 1), closing: make(chan struct{}),
	}
	if s.settings, s.exporters, err = config.read(); err != nil {
		return nil, err
	}
	if s.key, err = config.loadKey(); err != nil {
		return nil, err
	}
	if s.store, s.settingsFile = "PostgreSQL", config.File; config.DatabaseURL != "" {
		s.db, err = sqlstore.OpenPostgres(ctx, config.DatabaseURL, migrations)
	} else {
		s.store = filepath.Join(config.Dir, "audit.db")
		s.db, err = sqlstore.Open(ctx, s.store, migrations)
	}
	if err != nil {
		return nil, err
	}
	s.meters = s.newMeters()
	if err := s.resume(ctx); err != nil {
		s.meters.stop()
		return nil, errors.Join(err, s.db.Close())
	}
	var tend, export context.Context
	tend, s.stopTending = context.WithCancel(context.WithoutCancel(ctx))
	export, s.stopExporting = context.WithCancel(context.WithoutCancel(ctx))
	s.tending.Go(func() { s.keepSweeping(tend) })
	s.tending.Go(func() { s.keepSealing(tend) })
	for _, e := range s.exporters {
		s.exporting.Go(func() { s.export(export, e) })
	}
	return s, nil
}

// Close adds a last checkpoint, gives the sinks a moment and closes the store. Stop the server first.
func (s *Service) Close() error {
	s.closeOnce.Do(func() {
		s.stopTending()
		s.tending.Wait()
		close(s.closing)
		defer time.AfterFunc(lastExportWait, s.stopExporting).Stop()
		s.exporting.Wait()
		s.stopExporting()
		s.meters.stop()
	})
	return s.db.Close()
}

// write and writeSynced are the only ways to change the database.
func (s *Service) write(ctx context.Context, fn func(*sqlstore.Tx) error) error {
	return s.db.Write(ctx, s.seat.guard(fn))
}

func (s *Service) writeSynced(ctx context.Context, fn func(*sqlstore.Tx) error) error {
	return s.db.WriteSynced(ctx, s.seat.guard(fn))
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// storeFailure gives the status for an error of the database, which a retry may get past.
func storeFailure(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	case errors.Is(err, errDamaged):
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	return status.Errorf(codes.Unavailable, "the audit store failed: %v", err)
}
