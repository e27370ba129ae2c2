package policies

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/store"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// keptRevisions is how far back one can roll.
const keptRevisions = 200

func addRevision(tx store.Tx, sandbox *store.Sandbox, outcome *Outcome) error {
	scope, info := ScopeOf(sandbox), outcome.Revision.Info
	info.State, info.CreateTime = gatewayv1.RevisionState_REVISION_STATE_PENDING, timestamppb.Now()
	// Older revisions are retired by a supervisor's report, unless no report is to come.
	retire := sandbox == nil || sandbox.Desired == store.Stopped
	if sandbox == nil {
		running, err := tx.AnyRunning()
		if err != nil {
			return err
		}
		if running {
			outcome.Warnings = append(outcome.Warnings, "running sandboxes keep their filesystem_policy, landlock and process sections; "+
				"those of the global policy apply to sandboxes started from now on")
		} else {
			info.State, info.LoadTime = gatewayv1.RevisionState_REVISION_STATE_LOADED, info.GetCreateTime()
		}
	}
	if err := tx.AddRevision(scope, outcome.Revision, keptRevisions); err != nil {
		return err
	}
	if retire {
		if err := tx.Supersede(scope, info.GetVersion(), 0); err != nil {
			return err
		}
	}
	return tx.SetPolicyVersion(scope, info.GetVersion())
}

func (k *Keeper) announceRevision(tx store.Tx, change Change, revision *gatewayv1.PolicyRevision, changes []string) error {
	if len(change.Events) == 1 {
		change.Events[0].GetConfig().Changes = changes
	}
	for _, event := range change.Events {
		event.GetConfig().PolicyVersion, event.GetConfig().PolicyHash = revision.GetVersion(), revision.GetHash()
		k.Journal.RecordOnCommit(tx, change.Sandbox, event)
	}
	state, message := "SUBMITTED", "policy set"
	switch {
	case len(change.Events) == 1:
		return nil
	case change.Document == nil:
		state, message = "MERGED", "policy updated"
	case change.Sandbox == nil:
		message = "global policy set"
	}
	event := journal.Config(state, change.From.Author, revision, message+" by "+change.From.Author)
	event.GetConfig().Changes = changes
	return k.Announce(tx, change.Sandbox, event)
}

// Announce records a change in the log of its sandbox. A global one, for a nil sandbox, goes
// in the gateway's log and in that of every sandbox, since it changes what each may do.
func (k *Keeper) Announce(tx store.Tx, sandbox *store.Sandbox, event *auditv1.Event) error {
	k.Journal.RecordOnCommit(tx, sandbox, event)
	if sandbox != nil {
		return nil
	}
	return tx.Sandboxes(store.AllWorkspaces, "", "", func(each *store.Sandbox) bool {
		k.Journal.RecordOnCommit(tx, each, event)
		return true
	})
}
