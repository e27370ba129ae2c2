package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlitecodes "modernc.org/sqlite/lib"
)

// ErrFull means that a transaction found no room, and changed nothing.
var ErrFull = errors.New("the database's disk is full")

// dialect is what the two databases differ in.
type dialect struct {
	// read and write begin a transaction.
	read, write []string
	// sync and unsync, if they are set, surround one that must wait for the disk.
	sync, unsync string
	timeout      time.Duration
}

// Read runs fn on one snapshot.
func (db *DB) Read(ctx context.Context, fn func(*Tx) error) error {
	return db.run(ctx, db.readers, db.dialect.read, false, fn)
}

// Write commits what fn did, unless it returns an error.
func (db *DB) Write(ctx context.Context, fn func(*Tx) error) error {
	return db.run(ctx, db.writer, db.dialect.write, false, fn)
}

// WriteSynced is Write that also waits for the disk.
func (db *DB) WriteSynced(ctx context.Context, fn func(*Tx) error) error {
	return db.run(ctx, db.writer, db.dialect.write, db.dialect.sync != "", fn)
}

func (db *DB) run(ctx context.Context, from *pool, begin []string, synced bool, fn func(*Tx) error) error {
	// A server that has restarted leaves every idle connection dead.
	for attempts := cap(from.slots) + 1; ; attempts-- {
		borrowed, err := from.borrow(ctx)
		if err != nil {
			return explainFull(err)
		}
		// Transactions are short. Once begun they finish, whatever becomes of the caller.
		tx := &Tx{ctx: context.WithoutCancel(ctx), link: borrowed}
		began, err := db.transact(tx, from, begin, synced, fn)
		switch {
		case err == nil:
			db.Notify(tx.topics...)
			for _, action := range tx.afterCommit {
				action()
			}
			return nil
		case began || attempts == 1 || db.dialect.timeout == 0:
			return explainFull(err)
		}
	}
}

func (db *DB) transact(tx *Tx, from *pool, begin []string, synced bool, fn func(*Tx) error) (began bool, err error) {
	defer func() { from.giveBack(tx.link, began) }()
	if db.dialect.timeout > 0 {
		var cancel func()
		tx.ctx, cancel = context.WithTimeout(tx.ctx, db.dialect.timeout)
		defer cancel()
	}
	if synced {
		// This pragma acts when it is parsed, so it is not kept prepared.
		if _, err := tx.link.conn.ExecContext(tx.ctx, db.dialect.sync); err != nil {
			return false, err
		}
		// If this fails, later writes are only slower.
		defer func() { _, _ = tx.link.conn.ExecContext(tx.ctx, db.dialect.unsync) }()
	}
	committed := false
	defer func() {
		if !committed {
			// This fails if the error has rolled back already. It cannot be prepared in a failed transaction.
			_, _ = tx.link.conn.ExecContext(tx.ctx, `ROLLBACK`)
		}
	}()
	for _, statement := range begin {
		if err := tx.Exec(statement); err != nil {
			return false, err
		}
	}
	began, err = true, fn(tx)
	for i := 0; err == nil && i < len(tx.beforeCommit); i++ {
		err = tx.beforeCommit[i]()
	}
	if err == nil {
		err = tx.Exec(`COMMIT`)
	}
	committed = err == nil
	return began, err
}

func explainFull(err error) error {
	const diskFull = "53100"
	local, isLocal := errors.AsType[*sqlite.Error](err)
	remote, isRemote := errors.AsType[*pgconn.PgError](err)
	if isLocal && (local.Code() == sqlitecodes.SQLITE_FULL || local.Code() == sqlitecodes.SQLITE_IOERR_SHMSIZE) || isRemote && remote.Code == diskFull {
		return fmt.Errorf("%w; free some space there", ErrFull)
	}
	return err
}
