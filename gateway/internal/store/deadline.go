package store

import (
	"time"

	"github.com/openshell/openshell/internal/sqlstore"
)

// DeadlineTopic is notified when a deadline is set or goes, but not when one is put off.
const DeadlineTopic = "deadlines"

// DeadlineKind says which of a sandbox's times is up.
type DeadlineKind string

// The kinds.
const (
	TTL  DeadlineKind = "ttl"
	Idle DeadlineKind = "idle"
)

// Deadline is when something is to be done about a sandbox.
type Deadline struct {
	Scope
	Kind DeadlineKind
	Due  time.Time
}

// PutDeadline sets or replaces one.
func (tx Tx) PutDeadline(d Deadline) error {
	tx.sql.Notify(DeadlineTopic)
	return tx.sql.Exec(`INSERT INTO deadlines (workspace, scope, kind, due_time) VALUES ($1, $2, $3, $4)
		ON CONFLICT (workspace, scope, kind) DO UPDATE SET due_time = excluded.due_time`, d.Workspace, d.ID, d.Kind, d.Due.UnixNano())
}

// PutOffDeadline changes nothing unless there is an earlier one.
func (tx Tx) PutOffDeadline(d Deadline) error {
	return tx.sql.Exec(`UPDATE deadlines SET due_time = $4 WHERE workspace = $1 AND scope = $2 AND kind = $3 AND due_time < $4`,
		d.Workspace, d.ID, d.Kind, d.Due.UnixNano())
}

// DeleteDeadline removes one.
func (tx Tx) DeleteDeadline(d Deadline) error {
	return tx.sql.Exec(`DELETE FROM deadlines WHERE workspace = $1 AND scope = $2 AND kind = $3`, d.Workspace, d.ID, d.Kind)
}

func (tx Tx) deleteDeadlines(s *Sandbox) error {
	if spec := s.Resource.GetSpec(); spec.GetTtl() == nil && spec.GetIdleTimeout() == nil {
		return nil
	}
	tx.sql.Notify(DeadlineTopic)
	return tx.sql.Exec(`DELETE FROM deadlines WHERE workspace = $1 AND scope = $2`, s.Workspace, s.UID())
}

// FirstDeadlines returns the earliest, in order.
func (tx Tx) FirstDeadlines(limit int) (first []Deadline, err error) {
	err = tx.sql.Each(func(row sqlstore.Scanner) error {
		var d Deadline
		var nanos int64
		err := row.Scan(&d.Workspace, &d.ID, &d.Kind, &nanos)
		d.Due = time.Unix(0, nanos)
		first = append(first, d)
		return err
	}, `SELECT workspace, scope, kind, due_time FROM deadlines ORDER BY due_time LIMIT $1`, limit)
	return first, err
}
