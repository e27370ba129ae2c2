package policies

import (
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/safetext"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// maxLoadErrorBytes bounds what a supervisor can store with a revision.
const maxLoadErrorBytes = 4096

// NoteStatus moves revisions on to the states that a supervisor's report implies.
func NoteStatus(tx store.Tx, sandbox *store.Sandbox, report *sessionv1.Status) error {
	inForce := map[store.Scope]int64{}
	if version := report.GetPolicyVersion(); version > 0 {
		scope := sandbox.Scope()
		if report.GetPolicyGlobal() {
			scope = store.Global
		}
		inForce[scope] = version
		if err := settle(tx, scope, version, version); err != nil {
			return err
		}
		if err := tx.MarkLoaded(scope, version); err != nil {
			return err
		}
	}
	if report.GetConfigError() == "" {
		return nil
	}
	// An error about an older configuration is repeated for the current one if it still holds.
	if latest, err := ConfigRevision(tx, sandbox.Scope()); err != nil || latest != report.GetConfigRevision() {
		return err
	}
	revision, scope, err := Applicable(tx, sandbox)
	if err != nil {
		return err
	}
	if err := settle(tx, scope, revision.Info.GetVersion(), inForce[scope]); err != nil {
		return err
	}
	return tx.MarkFailed(scope, revision.Info.GetVersion(), safetext.Clip(report.GetConfigError(), maxLoadErrorBytes))
}

// settle retires a sandbox's revisions from before one that was dealt with. Admission
// retires global ones, so that no one sandbox's report can.
func settle(tx store.Tx, scope store.Scope, dealtWith, inForce int64) error {
	if scope == store.Global {
		return nil
	}
	return tx.Supersede(scope, dealtWith, inForce)
}
