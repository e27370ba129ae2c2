package sqlstore

import (
	"context"
	"errors"
)

// Tx is one transaction, valid until the function that was given it returns.
// Statements are kept prepared, so their text must be fixed, with every value an argument.
type Tx struct {
	ctx          context.Context
	link         *link
	topics       []string
	localTopics  []string
	beforeCommit []func() error
	afterCommit  []func()
}

// Scanner reads the columns of one row.
type Scanner interface {
	Scan(columns ...any) error
}

// ErrEnough ends [Tx.Each] early, and without an error.
var ErrEnough = errors.New("enough rows")

// Exec runs a statement that returns no rows.
func (tx *Tx) Exec(statement string, args ...any) error {
	prepared, err := tx.link.prepared(tx.ctx, statement)
	if err == nil {
		_, err = prepared.ExecContext(tx.ctx, args...)
	}
	return err
}

// ExecAll runs one statement once for each list of arguments.
func (tx *Tx) ExecAll(statement string, rows [][]any) error {
	for _, args := range rows {
		if err := tx.Exec(statement, args...); err != nil {
			return err
		}
	}
	return nil
}

type failedRow struct{ err error }

func (r failedRow) Scan(...any) error { return r.err }

// Row runs a query, to be scanned at once. That gives [database/sql.ErrNoRows] if it found nothing.
func (tx *Tx) Row(query string, args ...any) Scanner {
	prepared, err := tx.link.prepared(tx.ctx, query)
	if err != nil {
		return failedRow{err}
	}
	return prepared.QueryRowContext(tx.ctx, args...)
}

// Each calls visit for each row of a query. It must not run statements of its own.
func (tx *Tx) Each(visit func(Scanner) error, query string, args ...any) error {
	prepared, err := tx.link.prepared(tx.ctx, query)
	if err != nil {
		return err
	}
	rows, err := prepared.QueryContext(tx.ctx, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); errors.Is(err, ErrEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return rows.Err()
}

// Notify wakes the topic's listeners if the transaction commits.
func (tx *Tx) Notify(topic string) { tx.topics = append(tx.topics, topic) }

// NotifyHere is Notify that is never broadcast.
func (tx *Tx) NotifyHere(topic string) { tx.localTopics = append(tx.localTopics, topic) }

// BeforeCommit makes action the transaction's last part, unless it fails sooner.
func (tx *Tx) BeforeCommit(action func() error) { tx.beforeCommit = append(tx.beforeCommit, action) }

// AfterCommit runs action if the transaction commits, once its connection is free again.
func (tx *Tx) AfterCommit(action func()) { tx.afterCommit = append(tx.afterCommit, action) }
