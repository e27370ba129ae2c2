package store

import "github.com/openshell/openshell/internal/sqlstore"

// keptObjections bounds a scope's. Only people add to them.
const keptObjections = 4096

// An Objection is a destination that a person has spoken against. Its host may be a wildcard.
type Objection struct {
	Host string
	Port uint16
}

// AddObjections stores them, and forgets the oldest beyond the bound.
func (tx Tx) AddObjections(scope Scope, objections []Objection) error {
	if len(objections) == 0 {
		return nil
	}
	var position int64
	if err := tx.sql.Row(`SELECT COALESCE(MAX(position), 0) FROM objections WHERE workspace = $1 AND scope = $2`, scope.Workspace, scope.ID).Scan(&position); err != nil {
		return err
	}
	for _, o := range objections {
		position++
		if err := tx.sql.Exec(`INSERT INTO objections (workspace, scope, position, host, port) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (workspace, scope, host, port) DO UPDATE SET position = excluded.position`, scope.Workspace, scope.ID, position, o.Host, o.Port); err != nil {
			return err
		}
	}
	return tx.sql.Exec(`DELETE FROM objections WHERE workspace = $1 AND scope = $2 AND position NOT IN
		(SELECT position FROM objections WHERE workspace = $1 AND scope = $2 ORDER BY position DESC LIMIT $3)`, scope.Workspace, scope.ID, keptObjections)
}

// Objections returns a scope's, oldest first.
func (tx Tx) Objections(scope Scope) (found []Objection, err error) {
	err = tx.sql.Each(func(row sqlstore.Scanner) error {
		var o Objection
		err := row.Scan(&o.Host, &o.Port)
		found = append(found, o)
		return err
	}, `SELECT host, port FROM objections WHERE workspace = $1 AND scope = $2 ORDER BY position`, scope.Workspace, scope.ID)
	return found, err
}
