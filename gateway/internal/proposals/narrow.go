package proposals

import (
	"context"
	"errors"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// narrowedNote ends the rationale of a draft that a boundary has narrowed.
const narrowedNote = " Narrowed to what the boundary allows."

func noteNarrowed(rationale string) string {
	return strings.TrimSuffix(rationale, narrowedNote) + narrowedNote
}

// An arrival is a supervisor's draft as it is to be stored.
type arrival struct {
	*sessionv1.Draft
	rule      proposal.Rule
	rationale string
	// fingerprint is of the rule as it was sent, so that a rejection outlasts a change of boundary.
	fingerprint string
}

// readDrafts narrows drafts while no writer waits. If a boundary changes meanwhile, their assessment narrows them again.
func (d *Desk) readDrafts(ctx context.Context, uid string, drafts []*sessionv1.Draft) (arrivals []arrival, err error) {
	var boundaries []*policy.Policy
	err = within(ctx, d.config.DB.Read, uid, func(k docket) (err error) {
		boundaries, err = k.boundaries()
		return err
	})
	for _, draft := range drafts {
		rule, unreadable := readRule(draft.GetRule())
		if unreadable != nil {
			continue // it must not hold up the others for ever
		}
		a := arrival{draft, rule, safetext.Clip(draft.GetRationale(), maxNoteBytes), rule.Fingerprint()}
		if narrowed, changed := rule.Narrow(boundaries...); changed {
			a.rule, a.rationale = narrowed, noteNarrowed(a.rationale)
		}
		arrivals = append(arrivals, a)
	}
	return arrivals, err
}

// boundaries leaves out one that no longer parses. Admission refuses everything under it.
func (k docket) boundaries() (parsed []*policy.Policy, err error) {
	stored, err := k.Boundaries(k.sandbox.Workspace)
	for _, b := range stored {
		if p, _, unreadable := policy.Parse("boundary", []byte(b.Policy)); unreadable == nil {
			parsed = append(parsed, p)
		}
	}
	return parsed, err
}

// narrowed returns a copy of a draft with the rule that the boundaries leave of it, or else p itself.
func (k docket) narrowed(p *store.Proposal) (*store.Proposal, error) {
	rule, unreadable := ruleOf(p)
	if unreadable != nil || p.GetSource() != mechanistic {
		return p, nil //nolint:nilerr // its assessment says that it cannot be read
	}
	boundaries, err := k.boundaries()
	if rule, changed := rule.Narrow(boundaries...); changed {
		p = &store.Proposal{Proposal: proto.CloneOf(p.Proposal)}
		p.Rule = rule.Document()
	}
	return p, err
}

// isTooWide is a [review.wanted] for a pending draft from before a boundary.
func isTooWide(k docket, p *store.Proposal) (bool, error) {
	narrowed, err := k.narrowed(p)
	return p.GetState() == pending && narrowed != p, err
}

// narrowPending replaces the pending drafts that are too wide. The caller has the sandbox's turn.
func (d *Desk) narrowPending(ctx context.Context, uid string) error {
	var open []*store.Proposal
	err := within(ctx, d.config.DB.Read, uid, func(k docket) error {
		bounded, err := k.IsBounded(k.sandbox.Workspace)
		if bounded {
			open, err = k.Proposals(k.scope, store.Pending)
		}
		return err
	})
	proving, cancel := context.WithTimeout(ctx, passTime)
	defer cancel()
	for _, p := range open {
		if _, err := d.runInTurn(ctx, review{uid: uid, id: p.GetId(), proving: proving, wanted: isTooWide}); !isMoot(err) {
			return err
		}
	}
	return err
}

// hasOtherRule reports whether a proposal's rule can be read, and is not this one.
func hasOtherRule(p *store.Proposal, rule proposal.Rule) bool {
	own, err := ruleOf(p)
	return err == nil && own.Fingerprint() != rule.Fingerprint()
}

// successorOf returns a pending copy with a new id and no assessment, for [docket.replace].
func successorOf(p *store.Proposal) *store.Proposal {
	successor := &store.Proposal{Proposal: proto.CloneOf(p.Proposal), Standing: store.Pending, Fingerprint: p.Fingerprint, Host: p.Host, Subject: p.Subject}
	successor.Id, successor.State, successor.Assessment = uuid.NewString(), pending, nil
	successor.Decider, successor.DecideTime, successor.RejectionReason, successor.SupersededBy, successor.PolicyVersion = "", nil, "", "", 0
	successor.ExpireTime, successor.Expired = nil, false
	return successor
}

// replace stores the successor, which repeats of the denial count towards from now on.
func (k docket) replace(p, successor *store.Proposal) error {
	p.Fingerprint = ""
	return errors.Join(k.PutProposal(k.scope, successor), k.supersede(p, successor.GetId()))
}
