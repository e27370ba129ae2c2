package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

const (
	connectTimeout = 10 * time.Second
	// With the writer, the urgent one and the listener, a process has at most 15 connections.
	maxServerReaders, maxWritersApart = 8, 4
)

var postgres = dialect{
	read: []string{`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`},
	// The lock, whose number is arbitrary, makes other processes' writes take turns with ours. It needs
	// the isolation level, whatever the server's default: what follows must see the last holder's work.
	write: []string{`BEGIN ISOLATION LEVEL READ COMMITTED`, `SELECT pg_advisory_xact_lock(7306930285074673000)`},
	apart: []string{`BEGIN ISOLATION LEVEL READ COMMITTED`},
	// A server can fall silent, and a file cannot.
	timeout: time.Minute,
}

// OpenPostgres is [Open] for a PostgreSQL database that is the service's own. Every write is as durable
// as the server makes it. Replicas of the service may open it at the same moment.
func OpenPostgres(ctx context.Context, url string, files fs.FS) (*DB, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// The error would quote the URL, which may hold a password.
		return nil, errors.New("the database's URL is not valid, or a file that it names is missing; write postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=verify-full")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	writing := config.Copy()
	// A process that freezes in the middle of a write must not hold up the others for good.
	writing.RuntimeParams["idle_in_transaction_session_timeout"] = "20s"
	db := &DB{
		dialect: postgres, server: config, readers: newPool(stdlib.OpenDB(*config), maxServerReaders),
		writer: newPool(stdlib.OpenDB(*writing), 1), apart: newPool(stdlib.OpenDB(*writing), maxWritersApart), urgent: newPool(stdlib.OpenDB(*writing), 1),
	}
	if err := migrateInTurn(ctx, config, files); err != nil {
		db.Close()
		// The driver lists each attempt on a line of its own, with and without TLS.
		if failed, ok := errors.AsType[*pgconn.ConnectError](err); ok {
			attempts := strings.Split(failed.Unwrap().Error(), "\n")
			err = fmt.Errorf("%s; check that it runs, and the URL", strings.Join(slices.Compact(attempts), "; "))
			if isOutage(failed) {
				err = outage{err}
			}
		}
		return nil, fmt.Errorf("open the PostgreSQL database %s: %w", config.Database, err)
	}
	return db, nil
}

// migrateInTurn holds goose's lock itself, since goose would make its table before it took the lock.
func migrateInTurn(ctx context.Context, config *pgx.ConnConfig, files fs.FS) error {
	db := stdlib.OpenDB(*config)
	// This also lets go of the lock.
	defer db.Close()
	turn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer turn.Close()
	if _, err := turn.ExecContext(ctx, `SELECT pg_advisory_lock($1)`, lock.DefaultLockID); err != nil {
		return err
	}
	if err := checkOwnership(ctx, turn, files); err != nil {
		return err
	}
	return migrate(ctx, goose.DialectPostgres, db, files)
}

var firstTable = regexp.MustCompile(`CREATE TABLE (\w+)`)

// checkOwnership refuses a database that another service has migrated, whose versions would pass for ours.
func checkOwnership(ctx context.Context, conn *sql.Conn, files fs.FS) error {
	names, err := fs.Glob(files, "migrations/*.sql")
	if err != nil || len(names) == 0 {
		return err
	}
	first, err := fs.ReadFile(files, names[0])
	if err != nil {
		return err
	}
	table := firstTable.FindSubmatch(first)
	if table == nil {
		return fmt.Errorf("%s makes no table", names[0])
	}
	var suspect, foreign bool
	err = conn.QueryRowContext(ctx, `SELECT to_regclass('goose_db_version') IS NOT NULL AND to_regclass($1) IS NULL`, string(table[1])).Scan(&suspect)
	if err == nil && suspect {
		err = conn.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM goose_db_version WHERE version_id > 0)`).Scan(&foreign)
	}
	if foreign {
		return errors.New("it belongs to another service; give the gateway, the credential store and the audit service a database each")
	}
	return err
}
