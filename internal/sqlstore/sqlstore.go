// Package sqlstore opens a service's database and runs its transactions.
//
// Statements use $1 placeholders and SQL that PostgreSQL accepts too; everything
// peculiar to SQLite is in this file. Write transactions run one at a time and never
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

// ErrNewer means that a later version of the program has migrated the database.
var ErrNewer = errors.New("the database was written by a newer version of OpenShell")

// DB is safe for concurrent use.
type DB struct {
	writer, readers *pool
	topics
}

// Open opens the database at path, making it owner-only if it is new, and applies the
// goose migrations in the "migrations" folder of files.
func Open(ctx context.Context, path string, files fs.FS) (_ *DB, err error) {
	db := &DB{}
	defer func() {
		if err != nil {
			db.Close()
			err = fmt.Errorf("open %s: %w", path, err)
		}
	}()
	if err := makePrivate(path); err != nil {
		return nil, err
	}
	if db.writer, err = connect(path, writerOptions, 1); err != nil {
		return nil, err
	}
	if err := migrate(ctx, db.writer.db, files); err != nil {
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

func migrate(ctx context.Context, db *sql.DB, files fs.FS) error {
	migrations, err := fs.Sub(files, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, migrations, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	// goose retries for seconds on a file that is no database.
	if _, err := db.ExecContext(ctx, "PRAGMA schema_version"); err != nil {
		return fmt.Errorf("%w; restore the file from a backup, or move it away to start afresh", err)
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
	var errs []error
	for _, pool := range []*pool{db.readers, db.writer} {
		if pool != nil {
			errs = append(errs, pool.close())
		}
	}
	return errors.Join(errs...)
}

// Read runs fn on one snapshot.
func (db *DB) Read(ctx context.Context, fn func(*Tx) error) error {
	return db.run(ctx, db.readers, `BEGIN`, false, fn)
}

// Write commits what fn did, unless it returns an error.
func (db *DB) Write(ctx context.Context, fn func(*Tx) error) error {
	return db.run(ctx, db.writer, `BEGIN IMMEDIATE`, false, fn)
}

// WriteSynced is Write that also waits for the disk.
func (db *DB) WriteSynced(ctx context.Context, fn func(*Tx) error) error {
	return db.run(ctx, db.writer, `BEGIN IMMEDIATE`, true, fn)
}

func (db *DB) run(ctx context.Context, from *pool, begin string, synced bool, fn func(*Tx) error) error {
	borrowed, err := from.borrow(ctx)
	if err != nil {
		return err
	}
	// Transactions are short. Once begun they finish, so a caller always knows the outcome.
	tx := &Tx{ctx: context.WithoutCancel(ctx), link: borrowed}
	if err := tx.run(from, begin, synced, fn); err != nil {
		return err
	}
	db.Notify(tx.topics...)
	for _, action := range tx.afterCommit {
		action()
	}
	return nil
}

func (tx *Tx) run(from *pool, begin string, synced bool, fn func(*Tx) error) (err error) {
	defer from.giveBack(tx.link)
	if synced {
		// This pragma acts when it is parsed, so it is not kept prepared.
		if _, err := tx.link.conn.ExecContext(tx.ctx, `PRAGMA synchronous=FULL`); err != nil {
			return err
		}
		// If this fails, later writes are only slower.
		defer func() { _, _ = tx.link.conn.ExecContext(tx.ctx, `PRAGMA synchronous=NORMAL`) }()
	}
	if err := tx.Exec(begin); err != nil {
		return err
	}
	committed := false
	defer func() {
		if !committed {
			// This fails if the error has rolled back already.
			_ = tx.Exec(`ROLLBACK`)
		}
	}()
	if err = fn(tx); err == nil {
		err = tx.Exec(`COMMIT`)
	}
	committed = err == nil
	return err
}
