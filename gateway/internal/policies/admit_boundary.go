package policies

import (
	"cmp"
	"context"
	"errors"
	"reflect"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// revokes reports whether a change must go through, whatever it leaves.
func (c Change) revokes() bool {
	return c.Withdraw != "" || c.Detach != "" || c.Lift || c.Expire != nil && !c.renews()
}

// renews reports whether a person gives an approval new terms. Those that follow from a withdrawal have no event.
func (c Change) renews() bool { return c.Expire != nil && c.Expire.Terms != nil && len(c.Events) > 0 }

// creates reports whether a change is the first of a sandbox, which has no generation yet.
func (c Change) creates() bool { return c.Sandbox != nil && c.Sandbox.Desired == "" }

// holdToBoundaries is the part of [Keeper.Admit] that judges what the rest has done. It reads
// the result from the transaction, so it needs to know little of the many kinds of change.
func (k *Keeper) holdToBoundaries(tx store.Tx, change Change, outcome *Outcome) error {
	if change.KeysOnly || change.Lift && (outcome.Unchanged || change.DryRun) {
		return nil
	}
	bounded, err := tx.IsBounded(ScopeOf(change.Sandbox).Workspace)
	if err == nil {
		err = holdLearning(tx, change, bounded, outcome)
	}
	if err != nil || !bounded {
		return err
	}
	if change.Sandbox == nil {
		return k.holdEverySandbox(tx, change, outcome)
	}
	own := prospect{sandbox: change.Sandbox, revision: outcome.Revision, scope: change.Sandbox.Scope()}
	if change.DryRun {
		own.unstored = &change
	}
	global, err := currentRevision(tx, store.Global)
	if err != nil {
		return err
	}
	if global == nil {
		return k.hold(tx, change, own, outcome)
	}
	// Its own policy applies once the global one is lifted, and a refusal now is kinder than a stop then.
	if change.creates() || len(change.Attach) > 0 {
		dormant, err := k.assess(tx, own, nil, proofTime)
		if err != nil {
			return err
		}
		if dormant.outside != nil {
			return refuse(change, change.Sandbox, dormant.outside, false)
		}
	}
	return k.hold(tx, change, prospect{sandbox: change.Sandbox, revision: global, scope: store.Global}, outcome)
}

// holdEverySandbox is for a change to the global policy.
func (k *Keeper) holdEverySandbox(tx store.Tx, change Change, outcome *Outcome) error {
	global := prospect{revision: outcome.Revision, scope: store.Global}
	if change.DryRun {
		global.unstored = &change
	}
	if !change.Lift {
		// This one stands for those that are yet to be created.
		global.sandbox = &store.Sandbox{Workspace: store.AllWorkspaces, Resource: &gatewayv1.Sandbox{Status: &gatewayv1.SandboxStatus{Home: cmp.Or(k.Home, usualHome)}}}
		s, err := k.assess(tx, global, nil, proofTime)
		if err != nil {
			return err
		}
		if s.outside != nil {
			return s.outside.refusal("set that global policy", "leave that out")
		}
	}
	sandboxes, err := sandboxesOf(tx, store.AllWorkspaces)
	if err != nil {
		return err
	}
	var awaiting error
	var told Outcome
	for _, sandbox := range sandboxes {
		p := global
		if p.sandbox = sandbox; change.Lift {
			if p, err = prospectOf(tx, sandbox); err != nil {
				return err
			}
		}
		if err := k.hold(tx, change, p, &told); errors.Is(err, store.ErrAwaiting) {
			awaiting = err
		} else if err != nil {
			return err
		}
	}
	if outcome.Warnings = append(outcome.Warnings, told.Warnings[:min(len(told.Warnings), maxNamed)]...); len(told.Warnings) > maxNamed {
		outcome.Warnings = append(outcome.Warnings, "`openshell boundary get --global` lists the other sandboxes that are outside a boundary")
	}
	return awaiting
}

// usualHome is every built-in driver's.
const usualHome = "/sandbox"

// sandboxesOf leaves out those that are being deleted.
func sandboxesOf(tx store.Tx, workspace string) (sandboxes []*store.Sandbox, err error) {
	err = tx.Sandboxes(workspace, "", "", func(sandbox *store.Sandbox) bool {
		if sandbox.Desired != store.Deleted {
			sandboxes = append(sandboxes, sandbox)
		}
		return true
	})
	return sandboxes, err
}

// hold refuses a change that takes a sandbox further outside its boundaries or, for a revocation, stops its traffic.
func (k *Keeper) hold(tx store.Tx, change Change, p prospect, outcome *Outcome) error {
	mark, err := tx.Outsider(p.sandbox.Scope())
	if err != nil {
		return err
	}
	patience := proofTime
	if change.revokes() {
		patience = revocationProofTime
	}
	s, err := k.assess(tx, p, mark, patience)
	switch {
	case err != nil:
		return err
	case change.creates() && s.outside != nil:
		return refuse(change, p.sandbox, s.outside, false)
	case change.renews() && s.outside != nil:
		// More time for what is outside widens too, though no state shows it.
		return s.outside.refusal("renew an approval of sandbox "+p.sandbox.Name, "first take that out of its policy")
	case s.widens != nil && !change.revokes():
		return refuse(change, p.sandbox, s.widens, mark != nil && !mark.Unsettled)
	case change.DryRun:
		return nil
	}
	if s.unsettled {
		tx.AskForSurvey()
	}
	if mark, err = k.mark(tx, p.sandbox, mark, s); mark != nil {
		outcome.Warnings = append(outcome.Warnings, warning(p.sandbox, mark))
	}
	return err
}

func refuse(change Change, sandbox *store.Sandbox, b *breach, outsideAlready bool) error {
	deed, remedy := "change the policy of sandbox "+sandbox.Name, "leave that out"
	if b.OfAddress {
		remedy = "leave that host out and approve its draft (`--ask`, `rule approve` or auto mode), as an approved name reaches only public addresses; " +
			"or give it public ranges as `allowed_ips` (the option allowed-ip=CIDR)"
	}
	switch {
	case change.creates():
		deed = "create the sandbox"
	case change.Sandbox == nil:
		deed = "apply that global policy to sandbox " + sandbox.Workspace + "/" + sandbox.Name
	case change.Approve != nil:
		deed, remedy = "add that rule to sandbox "+sandbox.Name, "reject it"
	case len(change.Attach) > 0:
		deed, remedy = "attach provider "+change.Attach[0]+" to sandbox "+sandbox.Name, "narrow the provider's profile"
	case change.Altered != "":
		deed, remedy = "change provider "+change.Altered+" of sandbox "+sandbox.Workspace+"/"+sandbox.Name, "leave that out, or detach the provider"
	}
	if outsideAlready {
		remedy = "the sandbox is outside already and can only be narrowed, so first bring it back in"
	}
	return b.refusal(deed, remedy)
}

// Foresee returns what [Keeper.Admit] would say to a dry run, if a boundary binds its sandbox.
func (k *Keeper) Foresee(ctx context.Context, db *store.DB, trial Change) error {
	return db.Read(ctx, func(tx store.Tx) error {
		bounded, err := tx.IsBounded(trial.Sandbox.Workspace)
		if bounded {
			_, err = k.Admit(tx, trial)
		}
		return err
	})
}

// withFilesOf returns the current policy as if it had the next one's file and Landlock sections.
// They are otherwise fixed, but a sandbox that is outside a boundary needs a way back in.
func withFilesOf(next, current *policy.Policy) (_ *policy.Policy, warnings []string) {
	loosened := *current
	loosened.Filesystem, loosened.Landlock = cmp.Or(next.Filesystem, current.Filesystem), cmp.Or(next.Landlock, current.Landlock)
	if !reflect.DeepEqual(&loosened, current) {
		warnings = []string{"filesystem_policy and landlock apply from the next start; stop and start the sandbox"}
	}
	return &loosened, warnings
}

// CheckStart refuses to start a sandbox that would start outside a boundary.
func (k *Keeper) CheckStart(tx store.Tx, sandbox *store.Sandbox) error {
	// Admission has proved all that an unmarked sandbox can start with.
	mark, err := tx.Outsider(sandbox.Scope())
	if err != nil || mark == nil {
		return err
	}
	ended := *sandbox
	ended.Stage = store.Over
	p, err := prospectOf(tx, &ended)
	if err != nil {
		return err
	}
	s, err := k.assess(tx, p, mark, proofTime)
	if err != nil {
		return err
	}
	if s.outside != nil {
		return s.outside.refusal("start sandbox "+sandbox.Name, "take that out with `openshell policy set` or `provider detach`, create another sandbox")
	}
	_, err = k.mark(tx, sandbox, mark, s)
	return err
}

// bindWorkload holds a start to the boundaries, and has the runtime check what their proofs took for granted.
func (k *Keeper) bindWorkload(tx store.Tx, sandbox *store.Sandbox) error {
	ceilings, err := k.ceilings(tx, sandbox)
	if err != nil || len(ceilings) == 0 {
		return err
	}
	for _, rule := range sandbox.Workload.GetFiles().GetPaths() {
		for _, ceiling := range ceilings {
			if folder := ceiling.FolderAround(rule.GetPath(), rule.GetWritable()); folder != "" {
				rule.Beneath = append(rule.Beneath, folder)
			}
		}
	}
	return k.CheckStart(tx, sandbox)
}
