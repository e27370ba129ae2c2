package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

const connectTimeout = 10 * time.Second

var postgres = dialect{
	read: []string{`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`},
	// The lock, whose number is arbitrary, makes other processes' writes take turns with ours.
	write: []string{`BEGIN`, `SELECT pg_advisory_xact_lock(7306930285074673000)`},
	// A server can fall silent, and a file cannot.
	timeout: time.Minute,
}

// OpenPostgres is [Open] for a PostgreSQL database that is the service's own. Every write is as durable as the server makes it.
func OpenPostgres(ctx context.Context, url string, files fs.FS) (*DB, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// The error would quote the URL, which may hold a password.
		return nil, errors.New("the database's URL is not valid, or a file that it names is missing; write postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=verify-full")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	db := &DB{dialect: postgres, writer: newPool(stdlib.OpenDB(*config), 1), readers: newPool(stdlib.OpenDB(*config), maxReaders)}
	locker, err := lock.NewPostgresSessionLocker()
	if err == nil {
		err = db.writer.db.PingContext(ctx)
	}
	if err == nil {
		err = migrate(ctx, goose.DialectPostgres, db.writer.db, files, goose.WithSessionLocker(locker))
	}
	if err != nil {
		db.Close()
		// The driver lists each attempt on a line of its own, with and without TLS.
		if failed, ok := errors.AsType[*pgconn.ConnectError](err); ok {
			attempts := strings.Split(failed.Unwrap().Error(), "\n")
			err = fmt.Errorf("%s; check that it runs, and the URL", strings.Join(slices.Compact(attempts), "; "))
		}
		return nil, fmt.Errorf("open the PostgreSQL database %s: %w", config.Database, err)
	}
	return db, nil
}
