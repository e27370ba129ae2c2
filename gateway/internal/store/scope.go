package store

import (
	"database/sql"
	"errors"

	"github.com/openshell/openshell/internal/sqlstore"
)

// AllWorkspaces stands for every workspace at once. No workspace can have this name.
const AllWorkspaces = "-"

// Scope owns a policy and settings: one sandbox, or [Global].
type Scope struct{ Workspace, ID string }

// Global is the scope that overrides every sandbox's.
var Global = Scope{AllWorkspaces, "global"}

// ConfigTopic is notified when the scope's policy or settings change.
func (s Scope) ConfigTopic() string { return "config/" + s.ID }

// ScopeState is zero for a scope that was never changed.
type ScopeState struct {
	// PolicyVersion is the current revision, or zero if there is no policy.
	PolicyVersion int64
	// ConfigRevision grows with every change.
	ConfigRevision int64
	// Traceparent is that of the approval that made the latest change, if one did.
	Traceparent string
}

// ScopeState returns the scope's counters.
func (tx Tx) ScopeState(scope Scope) (ScopeState, error) {
	var state ScopeState
	err := tx.sql.Row(`SELECT policy_version, config_revision, traceparent FROM scopes WHERE workspace = $1 AND scope = $2`,
		scope.Workspace, scope.ID).Scan(&state.PolicyVersion, &state.ConfigRevision, &state.Traceparent)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return state, err
}

// Touch records that something changed that the scope's supervisors must be told.
func (tx Tx) Touch(scope Scope) error {
	tx.sql.Notify(scope.ConfigTopic())
	return tx.sql.Exec(`INSERT INTO scopes (workspace, scope, policy_version, config_revision) VALUES ($1, $2, 0, 1)
		ON CONFLICT (workspace, scope) DO UPDATE SET config_revision = scopes.config_revision + 1, traceparent = ''`, scope.Workspace, scope.ID)
}

// SetTraceparent ties the scope's latest change to a trace.
func (tx Tx) SetTraceparent(scope Scope, traceparent string) error {
	return tx.sql.Exec(`UPDATE scopes SET traceparent = $3 WHERE workspace = $1 AND scope = $2`, scope.Workspace, scope.ID, traceparent)
}

// SetPolicyVersion makes a revision the scope's current one. Only admission may call it.
func (tx Tx) SetPolicyVersion(scope Scope, version int64) error {
	if err := tx.Touch(scope); err != nil {
		return err
	}
	return tx.sql.Exec(`UPDATE scopes SET policy_version = $3 WHERE workspace = $1 AND scope = $2`, scope.Workspace, scope.ID, version)
}

// Settings returns the values that are set in the scope itself.
func (tx Tx) Settings(scope Scope) (map[string]string, error) {
	values := map[string]string{}
	return values, tx.sql.Each(func(row sqlstore.Scanner) error {
		var name, value string
		err := row.Scan(&name, &value)
		values[name] = value
		return err
	}, `SELECT name, value FROM settings WHERE workspace = $1 AND scope = $2`, scope.Workspace, scope.ID)
}

// PutSetting sets a value, or removes it if value is nil.
func (tx Tx) PutSetting(scope Scope, name string, value *string) error {
	if err := tx.Touch(scope); err != nil {
		return err
	}
	if value == nil {
		return tx.sql.Exec(`DELETE FROM settings WHERE workspace = $1 AND scope = $2 AND name = $3`, scope.Workspace, scope.ID, name)
	}
	return tx.sql.Exec(`INSERT INTO settings (workspace, scope, name, value) VALUES ($1, $2, $3, $4)
		ON CONFLICT (workspace, scope, name) DO UPDATE SET value = excluded.value`, scope.Workspace, scope.ID, name, *value)
}
