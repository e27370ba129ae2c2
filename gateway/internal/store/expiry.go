package store

import (
	"time"

	"github.com/openshell/openshell/internal/sqlstore"
)

// ExpiryTopic is notified when some scope's next expiry may have come nearer.
const ExpiryTopic = "expiries"

// Expiry is when a scope's grants are next to be looked at.
type Expiry struct {
	Scope
	Due time.Time
}

// ExpireNoLaterThan brings a scope's next expiry forward to that time, unless it is zero.
func (tx Tx) ExpireNoLaterThan(scope Scope, due time.Time) error {
	if due.IsZero() {
		return nil
	}
	tx.sql.Notify(ExpiryTopic)
	return tx.sql.Exec(`UPDATE scopes SET next_expiry = $3 WHERE workspace = $1 AND scope = $2 AND (next_expiry = 0 OR next_expiry > $3)`,
		scope.Workspace, scope.ID, due.UnixNano())
}

// TakeExpiry clears a scope's next expiry if it is due, and reports whether it was.
func (tx Tx) TakeExpiry(scope Scope, now time.Time) (due bool, err error) {
	err = tx.sql.Each(func(sqlstore.Scanner) error {
		due = true
		return nil
	}, `UPDATE scopes SET next_expiry = 0 WHERE workspace = $1 AND scope = $2 AND next_expiry <> 0 AND next_expiry <= $3 RETURNING scope`,
		scope.Workspace, scope.ID, now.UnixNano())
	return due, err
}

// FirstExpiries returns the earliest, in order.
func (tx Tx) FirstExpiries(limit int) (first []Expiry, err error) {
	err = tx.sql.Each(func(row sqlstore.Scanner) error {
		var e Expiry
		var nanos int64
		err := row.Scan(&e.Workspace, &e.ID, &nanos)
		e.Due = time.Unix(0, nanos)
		first = append(first, e)
		return err
	}, `SELECT workspace, scope, next_expiry FROM scopes WHERE next_expiry <> 0 ORDER BY next_expiry LIMIT $1`, limit)
	return first, err
}
