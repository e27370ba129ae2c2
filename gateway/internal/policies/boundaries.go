package policies

import (
	"errors"
	"slices"
	"time"

	"github.com/openshell/openshell/gateway/internal/boundary"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/settings"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// OwnBoundary returns the boundary of a workspace itself, or of [store.AllWorkspaces]. It is nil if there is none.
func OwnBoundary(tx store.Tx, workspace string) (*store.Boundary, error) {
	binding, err := tx.Boundaries(workspace)
	if i := slices.IndexFunc(binding, func(b store.Boundary) bool { return b.Workspace == workspace }); i >= 0 {
		return &binding[i], err
	}
	return nil, err
}

// SetBoundary binds from this transaction on. Each sandbox under it is marked with what it may do now,
// which needs no proof, and can only be narrowed until [Keeper.Survey] or a change finds it within.
func (k *Keeper) SetBoundary(tx store.Tx, workspace, document, author string) (warnings []string, err error) {
	next, diagnostics, err := policy.Parse("boundary", []byte(document))
	if err == nil {
		next = next.WithStartupDefaults()
		err = next.Unenforceable()
	}
	if err != nil {
		return nil, fault.InvalidPolicy.New("%v", err)
	}
	if err := checkSize(next); err != nil {
		return nil, err
	}
	for _, diagnostic := range diagnostics {
		warnings = append(warnings, diagnostic.String())
	}
	stored := store.Boundary{Workspace: workspace, Policy: string(next.YAML()), Hash: next.Hash(), Author: author, Updated: time.Now()}
	more, err := k.tryBoundary(tx, stored)
	if err != nil {
		return nil, err
	}
	warnings = append(warnings, more...)
	old, err := OwnBoundary(tx, workspace)
	if err != nil || old != nil && old.Hash == stored.Hash {
		return warnings, err
	}
	if err := tx.PutBoundary(stored); err != nil {
		return nil, err
	}
	var before []byte
	if old != nil {
		if parsed, _, unreadable := policy.Parse("boundary", []byte(old.Policy)); unreadable == nil {
			before = parsed.JSON()
		}
	}
	event := journal.Config("BOUNDARY_SET", author, &gatewayv1.PolicyRevision{Hash: stored.Hash}, boundary.Name(workspace)+" set by "+author)
	event.GetConfig().Changes = journal.Changes(before, next.JSON())
	k.Journal.RecordInWorkspace(tx, workspace, event)
	sandboxes, err := sandboxesOf(tx, workspace)
	if err != nil {
		return nil, err
	}
	ended, err := endLearning(tx, sandboxes)
	for i := 0; i < len(sandboxes) && err == nil; i++ {
		err = k.markForSurvey(tx, sandboxes[i])
	}
	return append(warnings, ended...), err
}

// tryBoundary refuses one that the prover cannot work with, since it would refuse every change.
func (k *Keeper) tryBoundary(tx store.Tx, b store.Boundary) (warnings []string, err error) {
	in := inquiry{tx: tx, prover: k.Prover, workspace: b.Workspace, patience: proofTime}
	own := store.Allowance{Policy: b.Policy}
	if verdict, known := in.compare(own, own); known && verdict.Result != boundary.Within {
		return nil, fault.BoundaryUndecided.New("the boundary was not set, since nothing could be proved to be within it: %s", verdict.Detail)
	}
	if verdict, _ := in.compare(store.Allowance{Policy: string(policy.Default().YAML())}, own); verdict.Result == boundary.Exceeds || verdict.Result == boundary.Undecidable {
		warnings = append(warnings, "the default policy is not within this boundary, so each new sandbox needs a policy of its own: "+verdict.Phrase())
	}
	gateway, err := OwnBoundary(tx, store.AllWorkspaces)
	if gateway != nil && b.Workspace != store.AllWorkspaces {
		if verdict, _ := in.compare(own, store.Allowance{Policy: gateway.Policy}); verdict.Result == boundary.Exceeds {
			warnings = append(warnings, "the gateway's boundary binds too, so no sandbox can "+verdict.Detail)
		}
	}
	return warnings, errors.Join(err, in.err)
}

func (k *Keeper) markForSurvey(tx store.Tx, sandbox *store.Sandbox) error {
	mark, err := tx.Outsider(sandbox.Scope())
	if err != nil {
		return err
	}
	// One that has a mark keeps what that lets it do: a new boundary must not launder what a revocation left.
	if mark == nil {
		mark = &store.Outsider{Scope: sandbox.Scope(), Reason: notCompared}
		p, err := prospectOf(tx, sandbox)
		if err != nil {
			return err
		}
		if o, err := k.outlookOf(tx, p); err == nil {
			mark.Held, mark.Lasting = o.states[0].Allowance, o.lasting.Allowance
		} else if !fault.IsShown(err) {
			return err
		}
	}
	mark.Unsettled = true
	tx.AskForSurvey()
	// The touch tells its supervisor, and outdates the assessments of its proposals.
	return errors.Join(tx.Touch(sandbox.Scope()), tx.PutOutsider(mark))
}

// DeleteBoundary needs no prover.
func (k *Keeper) DeleteBoundary(tx store.Tx, workspace, author string) (deleted bool, warnings []string, err error) {
	old, err := OwnBoundary(tx, workspace)
	if err != nil || old == nil {
		return false, nil, err
	}
	if err := tx.DeleteBoundary(workspace); err != nil {
		return false, nil, err
	}
	k.Journal.RecordInWorkspace(tx, workspace,
		journal.Config("BOUNDARY_REMOVED", author, &gatewayv1.PolicyRevision{Hash: old.Hash}, boundary.Name(workspace)+" deleted by "+author))
	sandboxes, err := sandboxesOf(tx, workspace)
	var automatic []string
	for i := 0; i < len(sandboxes) && err == nil; i++ {
		var unchecked bool
		if unchecked, err = k.release(tx, sandboxes[i]); unchecked {
			automatic = append(automatic, sandboxes[i].Workspace+"/"+sandboxes[i].Name)
		}
	}
	if automatic != nil {
		warnings = []string{"auto mode is on, and can now open any public host, in these sandboxes: " + enumerate(automatic)}
	}
	return true, warnings, err
}

// release follows the deletion of one of a sandbox's boundaries. It reports whether auto mode is left with none.
func (k *Keeper) release(tx store.Tx, sandbox *store.Sandbox) (automatic bool, err error) {
	mark, markErr := tx.Outsider(sandbox.Scope())
	bounded, boundedErr := tx.IsBounded(sandbox.Workspace)
	switch err := errors.Join(markErr, boundedErr, tx.Touch(sandbox.Scope())); {
	case err != nil || bounded && mark == nil:
		return false, err
	case bounded:
		return false, k.markForSurvey(tx, sandbox)
	}
	if _, err := k.mark(tx, sandbox, mark, standing{}); err != nil {
		return false, err
	}
	mode, err := settings.Lookup(tx, sandbox.Scope(), settings.ApprovalMode)
	return mode.GetValue() == "auto", err
}
