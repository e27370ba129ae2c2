package policies

import (
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
)

// holdLearning keeps learning, which no proof sees, apart from boundaries and global policies.
func holdLearning(tx store.Tx, change Change, bounded bool, outcome *Outcome) error {
	switch {
	case change.creates() && change.Sandbox.Resource.GetSpec().GetLearn():
		return refuseLearning(tx, bounded)
	case change.Sandbox != nil || change.Lift || change.DryRun:
		return nil
	}
	sandboxes, err := sandboxesOf(tx, store.AllWorkspaces)
	if err != nil {
		return err
	}
	ended, err := endLearning(tx, sandboxes)
	outcome.Warnings = append(outcome.Warnings, ended...)
	return err
}

func refuseLearning(tx store.Tx, bounded bool) error {
	if bounded {
		return fault.OutsideBoundary.New("learning opens every public host, so it is refused under a boundary; learn on a gateway that has none, such as your own")
	}
	global, err := tx.ScopeState(store.Global)
	if err == nil && global.PolicyVersion != 0 {
		err = fault.ManagedGlobally.New("learning opens every public host, so it is refused under a global policy; first run `openshell policy delete --global`")
	}
	return err
}

// endLearning is for good: whoever later deletes the boundary or the global policy does not mean to open every host.
func endLearning(tx store.Tx, sandboxes []*store.Sandbox) (warnings []string, err error) {
	var ended []string
	for _, sandbox := range sandboxes {
		if spec := sandbox.Resource.GetSpec(); spec.GetLearn() {
			spec.Learn, ended = false, append(ended, sandbox.Workspace+"/"+sandbox.Name)
			if err := tx.PutSandbox(sandbox); err != nil {
				return nil, err
			}
		}
	}
	if ended != nil {
		warnings = []string{"learning has ended for good, so only their rules allow traffic now, in these sandboxes: " + enumerate(ended)}
	}
	return warnings, nil
}
