package proposals

import (
	"context"
	"errors"
	"time"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
)

const (
	// maxAttempts bounds how often a review starts again because the policy changed under it.
	maxAttempts = 8
	// passTime bounds the proving in a pass over many proposals. Those it misses are unavailable until the next.
	passTime = 15 * time.Second
)

var errOutdated = fault.StaleVersion.New("the sandbox's policy keeps changing while the proposal is checked; try again")

// A review assesses one proposal afresh, stores the result and may act on it.
type review struct {
	uid, id string
	// proving bounds the prover alone, so that its failure can still be stored.
	proving context.Context
	// wanted says whether the proposal, as it is now, needs this review.
	wanted func(docket, *store.Proposal) (bool, error)
	// then, if it is set, runs in the transaction that stores the assessment, unless the proposal lapsed.
	then func(docket, *store.Proposal, *hearing) error
}

// run returns the proposal as the review left it.
func (d *Desk) run(ctx context.Context, r review) (p *store.Proposal, err error) {
	err = d.turns.inTurn(ctx, r.uid, func() (err error) {
		p, err = d.runInTurn(ctx, r)
		return err
	})
	return p, err
}

func (d *Desk) runForWorkload(ctx context.Context, r review) (p *store.Proposal, err error) {
	err = d.workloadTurns.inTurn(ctx, r.uid, func() (err error) {
		p, err = d.run(ctx, r)
		return err
	})
	return p, err
}

func (d *Desk) runInTurn(ctx context.Context, r review) (p *store.Proposal, err error) {
	transact := d.config.DB.Write
	if r.then != nil {
		transact = d.config.DB.WriteSynced
	}
	err = steadily(func() error {
		var h *hearing
		err := within(ctx, d.config.DB.Read, r.uid, func(k docket) (err error) {
			if p, err = k.find(r.id); err != nil {
				return err
			}
			if wanted, err := r.wanted(k, p); err != nil || !wanted {
				return err
			}
			heard, err := k.narrowed(p)
			if err == nil {
				h, err = d.prepare(k, heard, nil)
			}
			return err
		})
		if err != nil || h == nil {
			return err
		}
		d.prove(r.proving, h)
		return within(ctx, transact, r.uid, func(k docket) (err error) {
			if p, err = k.unchanged(p, h); err != nil {
				return err
			}
			if stands, err := k.record(p, h); err != nil || !stands || r.then == nil {
				return err
			}
			return r.then(k, p, h)
		})
	})
	return p, err
}

// steadily repeats an attempt while what it rested on changes.
func steadily(attempt func() error) (err error) {
	for range maxAttempts {
		if err = attempt(); !errors.Is(err, errOutdated) {
			break
		}
	}
	return err
}

// unchanged reads a proposal again, and fails unless the hearing still applies to it.
func (k docket) unchanged(heard *store.Proposal, h *hearing) (*store.Proposal, error) {
	revision, err := policies.ConfigRevision(k.Tx, k.scope)
	if err != nil {
		return nil, err
	}
	p, err := k.Proposal(k.scope, heard.GetId())
	if err == nil && (p == nil || p.GetState() != heard.GetState() || revision != h.GetConfigRevision()) {
		err = errOutdated
	}
	return p, err
}

// record stores a hearing's result, and reports whether the proposal still stands.
func (k docket) record(p *store.Proposal, h *hearing) (stands bool, err error) {
	switch {
	case h.covered != "" && p.GetState() == pending:
		p.Assessment = h.Assessment
		return false, k.close(p, rejected, store.Lapsed, "", h.covered)
	case h.covered == "" && hasOtherRule(p, h.rule):
		successor := successorOf(p)
		successor.Rule, successor.Rationale, successor.Assessment = h.rule.Document(), noteNarrowed(p.GetRationale()), h.Assessment
		return false, k.replace(p, successor)
	case grew(p.GetAssessment(), h.Assessment):
		successor := successorOf(p)
		successor.Assessment = h.Assessment
		return false, k.replace(p, successor)
	}
	p.Assessment = h.Assessment
	return true, k.PutProposal(k.scope, p)
}

// isStale is a [review.wanted] for a pending proposal whose assessment is of an older policy, or lacks a proof.
func isStale(k docket, p *store.Proposal) (bool, error) {
	outdated, err := isOutdated(k, p)
	return outdated || p.GetState() == pending && unproved(p.GetAssessment()), err
}

func isOutdated(k docket, p *store.Proposal) (bool, error) {
	revision, err := policies.ConfigRevision(k.Tx, k.scope)
	return p.GetState() == pending && p.GetAssessment().GetConfigRevision() != revision, err
}

// Refresh brings the assessments of a sandbox's pending proposals up to date, for a reviewer who is about to read them.
func (d *Desk) Refresh(ctx context.Context, uid string) error {
	return d.turns.inTurn(ctx, uid, func() error { return d.refresh(ctx, uid) })
}

func (d *Desk) refresh(ctx context.Context, uid string) error {
	var open []*store.Proposal
	err := within(ctx, d.config.DB.Read, uid, func(k docket) (err error) {
		open, err = k.Proposals(k.scope, store.Pending)
		return err
	})
	if err != nil {
		return err
	}
	proving, cancel := context.WithTimeout(ctx, passTime)
	defer cancel()
	// Those that the prover has failed on come last, or they would use up every pass.
	for _, failedBefore := range []bool{false, true} {
		for _, p := range open {
			if unproved(p.GetAssessment()) != failedBefore {
				continue
			}
			if _, err := d.runInTurn(ctx, review{uid: uid, id: p.GetId(), proving: proving, wanted: isStale}); !isMoot(err) {
				return err
			}
		}
	}
	return nil
}

// isMoot reports whether a pass can go on after a review that ended so.
func isMoot(err error) bool {
	return err == nil || fault.NoProposal.Is(err) || errors.Is(err, errOutdated)
}
