package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/openshell/openshell/internal/sqlstore"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// DefaultWorkspace always exists.
const DefaultWorkspace = "default"

// AccessTopic is notified when a workspace loses a member or a token, or is deleted.
func AccessTopic(workspace string) string { return "access/" + workspace }

// Workspace never changes.
type Workspace struct {
	Name, UID string
	Labels    map[string]string
	Created   time.Time
}

const selectWorkspaces = `SELECT name, uid, labels, create_time FROM workspaces `

func scanWorkspace(row sqlstore.Scanner) (*Workspace, error) {
	w := &Workspace{}
	var labels string
	var created int64
	switch err := row.Scan(&w.Name, &w.UID, &labels, &created); {
	case errors.Is(err, sql.ErrNoRows):
		return nil, nil
	case err != nil:
		return nil, err
	}
	w.Created = time.Unix(0, created)
	return w, json.Unmarshal([]byte(labels), &w.Labels)
}

// Workspace returns nil if there is none.
func (tx Tx) Workspace(name string) (*Workspace, error) {
	return scanWorkspace(tx.sql.Row(selectWorkspaces+`WHERE name = $1`, name))
}

// Workspaces visits, while visit returns true, the workspaces that sort after a name: those of an account or, for "", all.
func (tx Tx) Workspaces(account, after string, visit func(*Workspace) bool) error {
	return tx.sql.Each(func(row sqlstore.Scanner) error {
		w, err := scanWorkspace(row)
		if err == nil && !visit(w) {
			return sqlstore.ErrEnough
		}
		return err
	}, selectWorkspaces+`WHERE name > $2 AND ($1 = '' OR name IN (SELECT workspace FROM members WHERE account = $1)) ORDER BY name`, account, after)
}

// AddWorkspace stores a new one.
func (tx Tx) AddWorkspace(w *Workspace) error {
	labels, err := json.Marshal(w.Labels)
	if err != nil {
		return err
	}
	return tx.sql.Exec(`INSERT INTO workspaces (name, uid, labels, create_time) VALUES ($1, $2, $3, $4)`, w.Name, w.UID, string(labels), w.Created.UnixNano())
}

// CompleteDefaultWorkspace gives it what a migration for both databases cannot.
func (tx Tx) CompleteDefaultWorkspace() error {
	return tx.sql.Exec(`UPDATE workspaces SET uid = $2, create_time = $3 WHERE name = $1 AND uid = ''`, DefaultWorkspace, uuid.NewString(), time.Now().UnixNano())
}

// Contents counts what keeps a workspace from being deleted.
func (tx Tx) Contents(workspace string) (sandboxes, providers, profiles int64, err error) {
	err = tx.sql.Row(`SELECT (SELECT COUNT(*) FROM sandboxes WHERE workspace = $1), (SELECT COUNT(*) FROM providers WHERE workspace = $1),
		(SELECT COUNT(*) FROM profiles WHERE workspace = $1)`, workspace).Scan(&sandboxes, &providers, &profiles)
	return sandboxes, providers, profiles, err
}

// DeleteWorkspace removes an empty workspace, and all that the next of its name must not inherit.
func (tx Tx) DeleteWorkspace(name string) error {
	for _, table := range []string{"members", "service_tokens", "boundaries"} {
		if err := tx.sql.Exec(`DELETE FROM `+table+` WHERE workspace = $1`, name); err != nil {
			return err
		}
	}
	if err := tx.DeleteQuota(name); err != nil {
		return err
	}
	tx.sql.Notify(AccessTopic(name))
	return tx.sql.Exec(`DELETE FROM workspaces WHERE name = $1`, name)
}

// Member gives an account, which is PROVIDER:SUBJECT, a role in a workspace.
type Member struct {
	Workspace, Account string
	Role               gatewayv1.WorkspaceRole
}

// RoleOf returns zero for an account that is no member.
func (tx Tx) RoleOf(workspace, account string) (role gatewayv1.WorkspaceRole, err error) {
	err = tx.sql.Row(`SELECT role FROM members WHERE workspace = $1 AND account = $2`, workspace, account).Scan(&role)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return role, err
}

// Members returns those of a workspace that sort after an account.
func (tx Tx) Members(workspace, after string, limit int) ([]Member, error) {
	return tx.members(`WHERE workspace = $1 AND account > $2 ORDER BY account LIMIT $3`, workspace, after, limit)
}

// Memberships returns those of an account.
func (tx Tx) Memberships(account string, limit int) ([]Member, error) {
	return tx.members(`WHERE account = $1 ORDER BY workspace LIMIT $2`, account, limit)
}

func (tx Tx) members(condition string, args ...any) (members []Member, err error) {
	err = tx.sql.Each(func(row sqlstore.Scanner) error {
		var m Member
		err := row.Scan(&m.Workspace, &m.Account, &m.Role)
		members = append(members, m)
		return err
	}, `SELECT workspace, account, role FROM members `+condition, args...)
	return members, err
}

// CountMembers counts those of one workspace.
func (tx Tx) CountMembers(workspace string) (count int, err error) {
	err = tx.sql.Row(`SELECT COUNT(*) FROM members WHERE workspace = $1`, workspace).Scan(&count)
	return count, err
}

// AddMember stores a new one.
func (tx Tx) AddMember(m Member) error {
	return tx.sql.Exec(`INSERT INTO members (workspace, account, role) VALUES ($1, $2, $3)`, m.Workspace, m.Account, int32(m.Role))
}

// RemoveMember leaves the member's tokens to the caller.
func (tx Tx) RemoveMember(workspace, account string) error {
	tx.sql.Notify(AccessTopic(workspace))
	return tx.sql.Exec(`DELETE FROM members WHERE workspace = $1 AND account = $2`, workspace, account)
}
