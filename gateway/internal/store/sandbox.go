package store

import (
	"context"
	"database/sql"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/internal/sqlstore"
	"github.com/openshell/openshell/internal/token"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
)

// Desired is what a sandbox's user wants of it.
type Desired string

// The wishes.
const (
	Running Desired = "running"
	Stopped Desired = "stopped"
	Deleted Desired = "deleted"
)

// Stage is how far the current generation has got. Its tokens work in every stage but [Over].
type Stage string

// The stages, in order.
const (
	// Planned has its workload fixed, and waits for the driver.
	Planned Stage = "planned"
	// Launched has been started by the driver.
	Launched Stage = "launched"
	// Ending may still have processes, which must go.
	Ending Stage = "ending"
	// Over has none.
	Over Stage = "over"
)

// Sandbox is the record of one sandbox.
type Sandbox struct {
	// Resource is what callers see.
	Resource  *gatewayv1.Sandbox
	Workspace string
	// Name is the short name, unique in the workspace.
	Name      string
	RequestID string
	Desired   Desired
	Stage     Stage

	// These are fixed for a generation.
	Workload    *runtimev1.Workload
	User, Group string
}

// UID is never reused.
func (s *Sandbox) UID() string { return s.Resource.GetUid() }

// Status may be changed in place.
func (s *Sandbox) Status() *gatewayv1.SandboxStatus { return s.Resource.GetStatus() }

// Scope owns the sandbox's policy and settings.
func (s *Sandbox) Scope() Scope { return Scope{s.Workspace, s.UID()} }

// Run names the current generation.
func (s *Sandbox) Run() token.Subject {
	return token.Subject{Workspace: s.Workspace, SandboxUID: s.UID(), Generation: s.Status().GetGeneration()}
}

const selectSandboxes = `SELECT workspace, name, COALESCE(request_id, ''), desired, stage, run_as_user, run_as_group,
	resource, workload FROM sandboxes `

func scanSandbox(row sqlstore.Scanner) (*Sandbox, error) {
	s := &Sandbox{Resource: &gatewayv1.Sandbox{}, Workload: &runtimev1.Workload{}}
	var resource, workload []byte
	err := row.Scan(&s.Workspace, &s.Name, &s.RequestID, &s.Desired, &s.Stage, &s.User, &s.Group, &resource, &workload)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	if err == nil {
		err = errors.Join(proto.Unmarshal(resource, s.Resource), proto.Unmarshal(workload, s.Workload))
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// SandboxNamed returns nil if there is none, as do the other look-ups.
func (tx Tx) SandboxNamed(workspace, name string) (*Sandbox, error) {
	return scanSandbox(tx.sql.Row(selectSandboxes+`WHERE workspace = $1 AND name = $2`, workspace, name))
}

// SandboxMadeBy returns the sandbox that a request made.
func (tx Tx) SandboxMadeBy(workspace, requestID string) (*Sandbox, error) {
	return scanSandbox(tx.sql.Row(selectSandboxes+`WHERE workspace = $1 AND request_id = $2`, workspace, requestID))
}

// Sandbox returns the sandbox with that uid.
func (tx Tx) Sandbox(uid string) (*Sandbox, error) {
	return scanSandbox(tx.sql.Row(selectSandboxes+`WHERE uid = $1`, uid))
}

// Sandbox is [Tx.Sandbox] in a transaction of its own.
func (db *DB) Sandbox(ctx context.Context, uid string) (s *Sandbox, err error) {
	err = db.Read(ctx, func(tx Tx) error {
		s, err = tx.Sandbox(uid)
		return err
	})
	return s, err
}

// Sandboxes visits, while visit returns true, the sandboxes that sort after the given
// workspace and name, in one workspace or in [AllWorkspaces].
func (tx Tx) Sandboxes(workspace, afterWorkspace, afterName string, visit func(*Sandbox) bool) error {
	return tx.sql.Each(func(row sqlstore.Scanner) error {
		s, err := scanSandbox(row)
		if err == nil && !visit(s) {
			return sqlstore.ErrEnough
		}
		return err
	}, selectSandboxes+`WHERE $1 IN (workspace, $2) AND (workspace, name) > ($3, $4) ORDER BY workspace, name`,
		workspace, AllWorkspaces, afterWorkspace, afterName)
}

// AnyRunning reports whether some sandbox may have processes.
func (tx Tx) AnyRunning() (found bool, err error) {
	err = tx.sql.Row(`SELECT EXISTS (SELECT 1 FROM sandboxes WHERE stage <> $1)`, Over).Scan(&found)
	return found, err
}

// IsCurrent reports whether a run is its sandbox's latest, and not over.
func (db *DB) IsCurrent(ctx context.Context, run token.Subject) (name string, current bool, err error) {
	err = db.Read(ctx, func(tx Tx) error {
		return tx.sql.Row(`SELECT name FROM sandboxes WHERE uid = $1 AND workspace = $2 AND generation = $3 AND stage <> $4`,
			run.SandboxUID, run.Workspace, run.Generation, Over).Scan(&name)
	})
	if errors.Is(err, sql.ErrNoRows) {
		return "", false, nil
	}
	return name, err == nil, err
}

// PutSandbox stores a new or changed sandbox, with the next resource version.
func (tx Tx) PutSandbox(s *Sandbox) error {
	s.Resource.ResourceVersion++
	resource, err := proto.Marshal(s.Resource)
	if err != nil {
		return err
	}
	workload, err := proto.Marshal(s.Workload)
	if err != nil {
		return err
	}
	tx.sql.Notify(SandboxTopic(s.UID()))
	return tx.sql.Exec(`INSERT INTO sandboxes
		(uid, workspace, name, request_id, desired, stage, generation, run_as_user, run_as_group, resource, workload)
		VALUES ($1, $2, $3, NULLIF($4, ''), $5, $6, $7, $8, $9, $10, $11)
		ON CONFLICT (uid) DO UPDATE SET desired = excluded.desired, stage = excluded.stage, generation = excluded.generation,
			run_as_user = excluded.run_as_user, run_as_group = excluded.run_as_group,
			resource = excluded.resource, workload = excluded.workload`,
		s.UID(), s.Workspace, s.Name, s.RequestID, s.Desired, s.Stage, s.Status().GetGeneration(), s.User, s.Group, resource, workload)
}

// DeleteSandbox removes a sandbox and everything in its scope.
func (tx Tx) DeleteSandbox(s *Sandbox) error {
	if err := tx.deleteDeadlines(s); err != nil {
		return err
	}
	for _, table := range []string{"scopes", "revisions", "grants", "settings", "attachments", "proposals", "proposal_decisions", "objections", "reviewed_scopes", "services", "service_tickets", "outsiders"} {
		if err := tx.sql.Exec(`DELETE FROM `+table+` WHERE workspace = $1 AND scope = $2`, s.Workspace, s.UID()); err != nil {
			return err
		}
	}
	tx.sql.Notify(SandboxTopic(s.UID()))
	return tx.sql.Exec(`DELETE FROM sandboxes WHERE uid = $1`, s.UID())
}
