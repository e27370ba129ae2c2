// Package sqlstore opens a service's database and runs its transactions.
//
// Statements use $1 placeholders and SQL that both SQLite and PostgreSQL accept.
// Write transactions run one at a time and never
// delay a reader. A commit survives the death of the process; only [DB.WriteSynced]
// also promises to survive a loss of power.
package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5"
	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // registers the driver
)

const (
	// maxReaders bounds open files and page caches.
	maxReaders = 4
	// The log of a burst of writes is cut back to 16 MiB afterwards.
	writerOptions = "_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)" +
		"&_pragma=synchronous(NORMAL)&_pragma=journal_size_limit(16777216)"
	readerOptions = "_pragma=busy_timeout(10000)&_pragma=query_only(1)"
)

var local = dialect{
	read: []string{`BEGIN`}, write: []string{`BEGIN IMMEDIATE`}, apart: []string{`BEGIN IMMEDIATE`},
	sync: `PRAGMA synchronous=FULL`, unsync: `PRAGMA synchronous=NORMAL`,
}

// ErrNewer means that a later version of the program has migrated the database.
var ErrNewer = errors.New("the database was written by a newer version of OpenShell")

// DB is safe for concurrent use.
type DB struct {
	dialect         dialect
	writer, readers *pool
	topics

	// These are set only for PostgreSQL.
	server        *pgx.ConnConfig
	apart, urgent *pool
	broadcast     *broadcast
}

// Open opens the database at path, making it owner-only if it is new, and applies the
// goose migrations in the "migrations" folder of files.
func Open(ctx context.Context, path string, files fs.FS) (_ *DB, err error) {
	db := &DB{dialect: local}
	defer func() {
		if err != nil {
			db.Close()
			err = fmt.Errorf("open %s: %w", path, explain(err))
		}
	}()
	if err := makePrivate(path); err != nil {
		return nil, err
	}
	if db.writer, err = connect(path, writerOptions, 1); err != nil {
		return nil, err
	}
	// goose retries for seconds on a file that is no database.
	if _, err := db.writer.db.ExecContext(ctx, "PRAGMA schema_version"); errors.Is(explain(err), ErrFull) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w; restore the file from a backup, or move it away to start afresh", err)
	}
	if err := migrate(ctx, goose.DialectSQLite3, db.writer.db, files); err != nil {
		return nil, err
	}
	if db.readers, err = connect(path, readerOptions, maxReaders); err != nil {
		return nil, err
	}
	return db, nil
}

// makePrivate sets the mode that SQLite then copies to its side files.
func makePrivate(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return os.Chmod(path, 0o600)
	}
	if err != nil {
		return err
	}
	return file.Close()
}

func connect(path, options string, size int) (*pool, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options}).String())
	if err != nil {
		return nil, err
	}
	return newPool(db, size), nil
}

func migrate(ctx context.Context, dialect goose.Dialect, db *sql.DB, files fs.FS) error {
	migrations, err := fs.Sub(files, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db, migrations, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	have, want, err := provider.GetVersions(ctx)
	switch {
	case err != nil:
		return err
	case have > want:
		return fmt.Errorf("%w (schema %d; this one knows up to %d); upgrade OpenShell", ErrNewer, have, want)
	case have < want:
		_, err = provider.Up(ctx)
	}
	return err
}

// Close waits for transactions that are under way.
func (db *DB) Close() error {
	if db.broadcast != nil {
		db.broadcast.stop()
		<-db.broadcast.ended
	}
	var errs []error
	for _, pool := range []*pool{db.readers, db.writer, db.apart, db.urgent} {
		if pool != nil {
			errs = append(errs, pool.close())
		}
	}
	// A connection that its server has dropped cannot be closed in order, and holds nothing.
	if db.server != nil {
		return nil
	}
	return errors.Join(errs...)
}
