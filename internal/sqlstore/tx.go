package sqlstore

import (
	"context"
	"database/sql"
	"errors"
)

// Tx is one transaction, valid until the function that was given it returns.
type Tx struct {
	ctx         context.Context
	tx          *sql.Tx
	topics      []string
	afterCommit []func()
}

// Scanner reads the columns of one row.
type Scanner interface {
	Scan(columns ...any) error
}

// ErrEnough ends [Tx.Each] early, and without an error.
var ErrEnough = errors.New("enough rows")

// Exec runs a statement that returns no rows.
func (tx *Tx) Exec(statement string, args ...any) error {
	_, err := tx.tx.ExecContext(tx.ctx, statement, args...)
	return err
}

// ExecAll runs one statement once for each list of arguments.
func (tx *Tx) ExecAll(statement string, rows [][]any) error {
	if len(rows) == 0 {
		return nil
	}
	prepared, err := tx.tx.PrepareContext(tx.ctx, statement)
	if err != nil {
		return err
	}
	defer prepared.Close()
	for _, args := range rows {
		if _, err := prepared.ExecContext(tx.ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

// Row runs a query. Scanning gives [sql.ErrNoRows] if it found nothing.
func (tx *Tx) Row(query string, args ...any) Scanner {
	return tx.tx.QueryRowContext(tx.ctx, query, args...)
}

// Each calls visit for each row of a query. It must not run statements of its own.
func (tx *Tx) Each(visit func(Scanner) error, query string, args ...any) error {
	rows, err := tx.tx.QueryContext(tx.ctx, query, args...)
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

// AfterCommit runs action if the transaction commits, once its connection is free again.
func (tx *Tx) AfterCommit(action func()) { tx.afterCommit = append(tx.afterCommit, action) }
