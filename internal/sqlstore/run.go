package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
)

// dialect is what the two databases differ in.
type dialect struct {
	// read, write and apart begin a transaction.
	read, write, apart []string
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

// WriteApart is Write for statements that are each right by themselves. On PostgreSQL it waits for no other write's turn.
func (db *DB) WriteApart(ctx context.Context, fn func(*Tx) error) error {
	return db.run(ctx, cmp.Or(db.apart, db.writer), db.dialect.apart, false, fn)
}

// WriteUrgent is WriteApart on a connection that is kept for a heartbeat, which no load may delay.
func (db *DB) WriteUrgent(ctx context.Context, fn func(*Tx) error) error {
	return db.run(ctx, cmp.Or(db.urgent, db.writer), db.dialect.apart, false, fn)
}

func (db *DB) run(ctx context.Context, from *pool, begin []string, synced bool, fn func(*Tx) error) error {
	// A server that has restarted leaves every idle connection dead.
	for attempts := cap(from.slots) + 1; ; attempts-- {
		borrowed, err := from.borrow(ctx)
		if err != nil {
			if db.server != nil && ctx.Err() == nil && !errors.Is(err, errClosed) {
				err = outage{err}
			}
			return explain(err)
		}
		// Transactions are short. Once begun they finish, whatever becomes of the caller.
		tx := &Tx{ctx: context.WithoutCancel(ctx), link: borrowed}
		began, err := db.transact(tx, from, begin, synced, fn)
		switch {
		case err == nil:
			db.Notify(tx.topics...)
			db.Notify(tx.localTopics...)
			for _, action := range tx.afterCommit {
				action()
			}
			return nil
		case began && errors.Is(err, ErrUnavailable):
			// It may have committed, and this process takes no notice of its own broadcasts.
			db.Notify(tx.topics...)
			db.Notify(tx.localTopics...)
			return err
		case began || attempts == 1 || db.server == nil || errors.Is(err, context.DeadlineExceeded):
			return explain(err)
		}
	}
}

func (db *DB) transact(tx *Tx, from *pool, begin []string, synced bool, fn func(*Tx) error) (began bool, err error) {
	lost := false
	defer func() { from.giveBack(tx.link, began && !lost) }()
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
		if committed {
			return
		}
		// SQLite refuses this if the error has rolled back already, and PostgreSQL only if the connection
		// is gone. It cannot be prepared in a failed transaction.
		if _, failed := tx.link.conn.ExecContext(tx.ctx, `ROLLBACK`); failed != nil && db.server != nil {
			lost, err = true, outage{cmp.Or(err, failed)}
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
	if err == nil && db.server != nil {
		err = db.beforeServerCommit(tx)
	}
	if err == nil {
		err = tx.Exec(`COMMIT`)
	}
	committed = err == nil
	return began, err
}

func (db *DB) beforeServerCommit(tx *Tx) error {
	// PostgreSQL takes the COMMIT of a failed transaction for a ROLLBACK, and reports no error.
	err := tx.link.conn.Raw(func(conn any) error {
		if conn.(*stdlib.Conn).Conn().PgConn().TxStatus() == 'E' {
			return errors.New("a statement of the transaction has failed")
		}
		return nil
	})
	if err != nil || db.broadcast == nil {
		return err
	}
	return db.broadcast.send(tx)
}
