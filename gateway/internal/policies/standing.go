package policies

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/openshell/openshell/gateway/internal/boundary"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
)

// How long one proof may take. A revocation waits less, since it goes through without one.
const proofTime, revocationProofTime = 30 * time.Second, 10 * time.Second

// A breach is one way in which a sandbox is not proved to be within one boundary.
type breach struct {
	boundary.Verdict
	// workspace owns the boundary.
	workspace string
	// when is the state's.
	when string
}

func (b *breach) String() string {
	if b.Result == boundary.Exceeds {
		return fmt.Sprintf("%sit can %s, which %s does not allow", b.when, b.Detail, boundary.Name(b.workspace))
	}
	return fmt.Sprintf("%sit is not proved to be within %s: %s", b.when, boundary.Name(b.workspace), b.Detail)
}

// refusal is the error for a deed, such as "create sandbox x", that the breach stands in the way of.
func (b *breach) refusal(deed, remedy string) error {
	switch b.Result {
	case boundary.Exceeds:
		show := "openshell boundary get"
		if b.workspace == store.AllWorkspaces {
			show += " --global"
		}
		return fault.OutsideBoundary.New("cannot %s: %sit could %s, which %s does not allow; %s, or have the boundary widened (`%s` shows it)",
			deed, b.when, b.Detail, boundary.Name(b.workspace), remedy, show)
	case boundary.Unanswered:
		return fault.BoundaryUndecided.New("cannot %s: %v; try again once the prover answers", deed, b)
	}
	return fault.BoundaryUndecided.New("cannot %s: %v", deed, b)
}

// A standing is how a sandbox relates to its boundaries. With no breach it is within them all.
type standing struct {
	// now and lasting are its outlook's, or empty if the stored policy no longer parses.
	now, lasting store.Allowance
	// outside is a breach by its policy or spec, and lingering one by what it started with.
	outside, lingering *breach
	// widens is a breach by a state that is not within what it holds either.
	widens *breach
	// unsettled says that the prover left some question unanswered.
	unsettled bool
}

// ceilings returns the boundaries that bind a sandbox.
func (k *Keeper) ceilings(tx store.Tx, sandbox *store.Sandbox) (ceilings []boundary.Ceiling, err error) {
	stored, err := tx.Boundaries(sandbox.Workspace)
	for _, b := range stored {
		ceiling, err := boundary.CeilingFor(b, sandbox, cmp.Or(sandbox.Status().GetHome(), k.Home))
		if err != nil {
			return nil, err
		}
		ceilings = append(ceilings, ceiling)
	}
	return ceilings, err
}

// assess proves each state of a prospect. The mark is nil for a sandbox that has been within its boundaries so far.
func (k *Keeper) assess(tx store.Tx, p prospect, mark *store.Outsider, patience time.Duration) (s standing, err error) {
	ceilings, err := k.ceilings(tx, p.sandbox)
	if err == nil && len(ceilings) == 0 {
		return s, nil
	}
	var o outlook
	if err == nil {
		o, err = k.outlookOf(tx, p)
	}
	// What can no longer be read is not within, and must not hold up a revocation.
	if fault.IsShown(err) {
		s.outside = &breach{Verdict: boundary.Verdict{Result: boundary.Undecidable, Detail: err.Error()}, workspace: p.sandbox.Workspace}
		if len(ceilings) > 0 {
			s.outside.workspace = ceilings[0].Workspace
		}
		s.widens = s.outside
		return s, nil
	} else if err != nil {
		return s, err
	}
	s.now, s.lasting = o.states[0].Allowance, o.lasting.Allowance
	if ports := p.sandbox.Resource.GetSpec().GetHostPorts(); len(ports) > 0 {
		s.outside = &breach{Verdict: boundary.Verdict{Result: boundary.Exceeds, Detail: fmt.Sprintf("reach port %d of the host", ports[0])}, workspace: ceilings[0].Workspace}
	}
	in := inquiry{tx: tx, prover: k.Prover, workspace: p.sandbox.Workspace, patience: patience}
	mark = cmp.Or(mark, &store.Outsider{})
	for _, state := range o.states {
		found := in.breach(state, ceilings)
		if s.outside = cmp.Or(s.outside, found); found != nil && !in.holds(mark.Held, state) {
			s.widens = cmp.Or(s.widens, found)
		}
	}
	// What it holds only until an approval expires, no change may make its own.
	if s.outside != nil && s.widens == nil && !in.holds(mark.Lasting, o.lasting) {
		s.widens = in.breach(o.lasting, ceilings)
	}
	for _, state := range k.lingering(p) {
		s.lingering = in.breach(state, ceilings)
	}
	s.unsettled = in.unsettled
	return s, in.err
}

// An inquiry goes on after [store.ErrAwaiting], so that one pause fetches all its proofs.
type inquiry struct {
	tx        store.Tx
	prover    *boundary.Prover
	workspace string
	patience  time.Duration

	unsettled bool
	err       error
}

func (in *inquiry) compare(inner, outer store.Allowance) (_ boundary.Verdict, known bool) {
	verdict, err := in.prover.Compare(in.tx, boundary.Question{Inner: inner, Outer: outer, Workspace: in.workspace, Patience: in.patience})
	if err != nil && (in.err == nil || errors.Is(in.err, store.ErrAwaiting)) {
		in.err = err
	}
	in.unsettled = in.unsettled || err == nil && verdict.Result == boundary.Unanswered
	return verdict, err == nil
}

// breach prefers a witness to the lack of a verdict.
func (in *inquiry) breach(s state, ceilings []boundary.Ceiling) (found *breach) {
	for _, ceiling := range ceilings {
		if verdict, known := in.compare(s.Allowance, ceiling.Allowance()); known && verdict.Result != boundary.Within && (found == nil || verdict.Result > found.Result) {
			found = &breach{verdict, ceiling.Workspace, s.when}
		}
	}
	return found
}

// holds reports whether a state allows no more than what a marked sandbox holds.
func (in *inquiry) holds(held store.Allowance, s state) bool {
	if held.Policy == "" {
		return false
	}
	if held.Equal(s.Allowance) {
		return true
	}
	verdict, _ := in.compare(s.Allowance, held)
	return verdict.Result == boundary.Within
}
