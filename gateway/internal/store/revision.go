package store

import (
	"database/sql"
	"errors"
	"time"

	"github.com/openshell/openshell/internal/sqlstore"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// Revision is one accepted policy.
type Revision struct {
	Info *gatewayv1.PolicyRevision
	// Policy is the base policy, in YAML.
	Policy string
}

const revisionColumns = `version, hash, state, load_error, author, create_time, load_time`

func scanRevision(row sqlstore.Scanner, more ...any) (*gatewayv1.PolicyRevision, error) {
	info := &gatewayv1.PolicyRevision{}
	var created, loaded int64
	err := row.Scan(append([]any{&info.Version, &info.Hash, &info.State, &info.LoadError, &info.Author, &created, &loaded}, more...)...)
	info.CreateTime, info.LoadTime = fromNanos(created), fromNanos(loaded)
	return info, err
}

// Revision returns nil if the scope has no such version.
func (tx Tx) Revision(scope Scope, version int64) (*Revision, error) {
	var text string
	info, err := scanRevision(tx.sql.Row(`SELECT `+revisionColumns+`, policy FROM revisions
		WHERE workspace = $1 AND scope = $2 AND version = $3`, scope.Workspace, scope.ID, version), &text)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &Revision{info, text}, nil
}

// Revisions lists at most limit revisions below a version, newest first.
func (tx Tx) Revisions(scope Scope, below int64, limit int) (list []*gatewayv1.PolicyRevision, err error) {
	err = tx.sql.Each(func(row sqlstore.Scanner) error {
		info, err := scanRevision(row)
		list = append(list, info)
		return err
	}, `SELECT `+revisionColumns+` FROM revisions WHERE workspace = $1 AND scope = $2 AND version < $3
		ORDER BY version DESC LIMIT $4`, scope.Workspace, scope.ID, below, limit)
	return list, err
}

// AddRevision stores a revision under the next version, which it fills in, and forgets all
// but the newest keep and any that is in force. Only admission may call it.
func (tx Tx) AddRevision(scope Scope, revision *Revision, keep int) error {
	info := revision.Info
	err := tx.sql.Row(`SELECT COALESCE(MAX(version), 0) + 1 FROM revisions WHERE workspace = $1 AND scope = $2`,
		scope.Workspace, scope.ID).Scan(&info.Version)
	if err != nil {
		return err
	}
	err = tx.sql.Exec(`INSERT INTO revisions (workspace, scope, `+revisionColumns+`, policy) VALUES ($1, $2, $3, $4, $5, '', $6, $7, $8, $9)`,
		scope.Workspace, scope.ID, info.GetVersion(), info.GetHash(), info.GetState(), info.GetAuthor(),
		toNanos(info.GetCreateTime()), toNanos(info.GetLoadTime()), revision.Policy)
	if err != nil || info.GetVersion() <= int64(keep) {
		return err
	}
	return tx.sql.Exec(`DELETE FROM revisions WHERE workspace = $1 AND scope = $2 AND version <= $3 AND state <> $4`,
		scope.Workspace, scope.ID, info.GetVersion()-int64(keep), loaded)
}

const (
	pending    = gatewayv1.RevisionState_REVISION_STATE_PENDING
	loaded     = gatewayv1.RevisionState_REVISION_STATE_LOADED
	failed     = gatewayv1.RevisionState_REVISION_STATE_FAILED
	superseded = gatewayv1.RevisionState_REVISION_STATE_SUPERSEDED
)

// MarkLoaded records that a revision is in force. That clears an earlier failure, except of
// a global revision, which may have failed in another sandbox.
func (tx Tx) MarkLoaded(scope Scope, version int64) error {
	tx.sql.Notify(SandboxTopic(scope.ID))
	return tx.sql.Exec(`UPDATE revisions SET state = $4, load_time = $5, load_error = ''
		WHERE workspace = $1 AND scope = $2 AND version = $3 AND (state = $6 OR state = $7 AND scope <> $8)`,
		scope.Workspace, scope.ID, version, loaded, time.Now().UnixNano(), pending, failed, Global.ID)
}

// MarkFailed records that a supervisor refused a revision.
func (tx Tx) MarkFailed(scope Scope, version int64, cause string) error {
	tx.sql.Notify(SandboxTopic(scope.ID))
	return tx.sql.Exec(`UPDATE revisions SET state = $4, load_error = $5 WHERE workspace = $1 AND scope = $2 AND version = $3`,
		scope.Workspace, scope.ID, version, failed, cause)
}

// Supersede retires the pending and loaded revisions below a version, except one. Failed ones stay failed.
func (tx Tx) Supersede(scope Scope, below, except int64) error {
	tx.sql.Notify(SandboxTopic(scope.ID))
	return tx.sql.Exec(`UPDATE revisions SET state = $5 WHERE workspace = $1 AND scope = $2 AND version < $3 AND version <> $4 AND state IN ($6, $7)`,
		scope.Workspace, scope.ID, below, except, superseded, pending, loaded)
}
