package store

import (
	"slices"
	"strings"
	"time"

	"github.com/openshell/openshell/internal/sqlstore"
)

// SurveyTopic is notified when an [Outsider] awaits the prover.
const SurveyTopic = "survey"

// Boundary is the ceiling of a workspace or, for [AllWorkspaces], of the gateway.
type Boundary struct {
	Workspace, Policy, Hash, Author string
	Updated                         time.Time
}

// Boundaries returns those that bind a workspace, the gateway's first.
func (tx Tx) Boundaries(workspace string) (found []Boundary, err error) {
	err = tx.sql.Each(func(row sqlstore.Scanner) error {
		var b Boundary
		var updated int64
		err := row.Scan(&b.Workspace, &b.Policy, &b.Hash, &b.Author, &updated)
		b.Updated = time.Unix(0, updated)
		found = append(found, b)
		return err
	}, `SELECT workspace, policy, hash, author, update_time FROM boundaries WHERE workspace IN ($1, $2) ORDER BY workspace <> $2`, workspace, AllWorkspaces)
	return found, err
}

// IsBounded reports whether a boundary binds a workspace or, for [AllWorkspaces], any of them.
func (tx Tx) IsBounded(workspace string) (bounded bool, err error) {
	err = tx.sql.Row(`SELECT EXISTS (SELECT 1 FROM boundaries WHERE workspace = $2 OR $1 IN (workspace, $2))`, workspace, AllWorkspaces).Scan(&bounded)
	return bounded, err
}

// PutBoundary sets or replaces one. Only admission may call it.
func (tx Tx) PutBoundary(b Boundary) error {
	return tx.sql.Exec(`INSERT INTO boundaries (workspace, policy, hash, author, update_time) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (workspace) DO UPDATE SET policy = excluded.policy, hash = excluded.hash, author = excluded.author, update_time = excluded.update_time`,
		b.Workspace, b.Policy, b.Hash, b.Author, b.Updated.UnixNano())
}

// DeleteBoundary removes one. Only admission may call it.
func (tx Tx) DeleteBoundary(workspace string) error {
	return tx.sql.Exec(`DELETE FROM boundaries WHERE workspace = $1`, workspace)
}

// Allowance is all that a sandbox may do, or that a ceiling lets it.
type Allowance struct {
	// Policy is a policy file that names its working directory, if that is open.
	Policy string
	// ApprovedHosts are the names that it has only from approvals, and that so reach only public addresses.
	ApprovedHosts []string
}

// Equal needs no prover.
func (a Allowance) Equal(b Allowance) bool {
	return a.Policy == b.Policy && slices.Equal(a.ApprovedHosts, b.ApprovedHosts)
}

// Outsider marks a sandbox that is not proved to be within the boundaries that bind it.
type Outsider struct {
	Scope
	// Held is what it may go on doing, and Lasting what is left of that once its approvals have expired. Both may be empty.
	Held, Lasting Allowance
	Reason        string
	// Stopped denies all its traffic.
	Stopped bool
	// Unsettled says that the prover is to be asked again.
	Unsettled bool
}

// Outsider returns nil for a sandbox that is within its boundaries, or has none.
func (tx Tx) Outsider(scope Scope) (found *Outsider, err error) {
	err = tx.sql.Each(func(row sqlstore.Scanner) error {
		found = &Outsider{Scope: scope}
		var heldHosts, lastingHosts string
		err := row.Scan(&found.Held.Policy, &heldHosts, &found.Lasting.Policy, &lastingHosts, &found.Reason, &found.Stopped, &found.Unsettled)
		found.Held.ApprovedHosts, found.Lasting.ApprovedHosts = strings.Fields(heldHosts), strings.Fields(lastingHosts)
		return err
	}, `SELECT held, held_hosts, lasting, lasting_hosts, reason, stopped, unsettled FROM outsiders WHERE workspace = $1 AND scope = $2`, scope.Workspace, scope.ID)
	return found, err
}

// Outsiders visits those of a workspace, or of [AllWorkspaces], in the order of their sandboxes' names. It leaves out what they hold.
func (tx Tx) Outsiders(workspace string, visit func(sandboxName string, o Outsider)) error {
	return tx.sql.Each(func(row sqlstore.Scanner) error {
		var o Outsider
		var name string
		err := row.Scan(&o.Workspace, &o.ID, &name, &o.Reason, &o.Stopped, &o.Unsettled)
		if err == nil {
			visit(name, o)
		}
		return err
	}, `SELECT o.workspace, o.scope, s.name, o.reason, o.stopped, o.unsettled FROM outsiders o JOIN sandboxes s ON s.uid = o.scope
		WHERE $1 IN (o.workspace, $2) AND s.desired <> $3 ORDER BY o.workspace, s.name`, workspace, AllWorkspaces, Deleted)
}

// PutOutsider stores or replaces a mark.
func (tx Tx) PutOutsider(o *Outsider) error {
	return tx.sql.Exec(`INSERT INTO outsiders (workspace, scope, held, held_hosts, lasting, lasting_hosts, reason, stopped, unsettled)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
		ON CONFLICT (workspace, scope) DO UPDATE
		SET held = excluded.held, held_hosts = excluded.held_hosts, lasting = excluded.lasting, lasting_hosts = excluded.lasting_hosts,
			reason = excluded.reason, stopped = excluded.stopped, unsettled = excluded.unsettled`,
		o.Workspace, o.ID, o.Held.Policy, strings.Join(o.Held.ApprovedHosts, " "), o.Lasting.Policy, strings.Join(o.Lasting.ApprovedHosts, " "),
		o.Reason, o.Stopped, o.Unsettled)
}

// DeleteOutsider removes a mark.
func (tx Tx) DeleteOutsider(scope Scope) error {
	return tx.sql.Exec(`DELETE FROM outsiders WHERE workspace = $1 AND scope = $2`, scope.Workspace, scope.ID)
}

// AskForSurvey notifies [SurveyTopic] if the transaction commits.
func (tx Tx) AskForSurvey() { tx.sql.Notify(SurveyTopic) }
