package journal

import (
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// RecordInWorkspace is [Journal.RecordOnCommit] for what belongs to a workspace, or to [store.AllWorkspaces], and to no sandbox.
// The transaction fails if the workspace has been deleted, so that the next of its name inherits nothing.
func (j *Journal) RecordInWorkspace(tx store.Tx, workspace string, event *auditv1.Event) {
	tx.BeforeCommit(func() error {
		if workspace != store.AllWorkspaces {
			if found, err := tx.Workspace(workspace); err != nil {
				return err
			} else if found == nil {
				return fault.MissingWorkspace(workspace)
			}
		}
		origin, err := j.origin(tx, nil, auditv1.Source_SOURCE_GATEWAY)
		if err != nil {
			return err
		}
		origin.Workspace = workspace
		return addFrom(tx, origin, event, maxOutboxBytes)
	})
}
