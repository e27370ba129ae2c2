package proposals

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// unmarkTime bounds the write that follows the end of a question. If it fails, the mark runs out by itself.
const unmarkTime = 5 * time.Second

// Ask stores a draft that traffic waits for, and returns once waiting longer has no point.
// Meanwhile the proposal says so, but only if it needs a person and one could approve it.
func (d *Desk) Ask(ctx context.Context, scope store.Scope, question *sessionv1.Question) (*sessionv1.Answer, error) {
	w := &wait{Desk: d, uid: scope.ID, end: time.Now().Add(min(question.GetWait().AsDuration(), proposal.LongestWait))}
	changed, stop := d.config.DB.Listen(scope.ProposalTopic(), scope.ConfigTopic(), store.Global.ConfigTopic())
	defer stop()
	ids, err := d.takeDrafts(ctx, w.uid, []*sessionv1.Draft{question.GetDraft()})
	if err != nil || len(ids) == 0 {
		return &sessionv1.Answer{Refusal: "there is no room for its draft"}, err
	}
	w.id = ids[0]
	defer w.unmark(ctx)
	timeUp := time.After(time.Until(w.end))
	// A proof that failed is tried once more for each question, not at every change.
	for wanted := isStale; ; wanted = isOutdated {
		if answer, err := w.look(ctx, wanted); answer != nil || err != nil {
			return answer, err
		}
		select {
		case <-changed:
		case <-timeUp:
			return &sessionv1.Answer{Refusal: "nobody answered in time"}, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// A wait follows one question from proposal to proposal.
type wait struct {
	*Desk
	uid, id string
	end     time.Time
}

// look returns nil while the question is open.
func (w *wait) look(ctx context.Context, wanted func(docket, *store.Proposal) (bool, error)) (*sessionv1.Answer, error) {
	p, err := w.runForWorkload(ctx, review{uid: w.uid, id: w.id, proving: ctx, wanted: wanted})
	switch {
	case fault.NoProposal.Is(err):
		return &sessionv1.Answer{Refusal: "its draft was cleared"}, nil
	case err != nil:
		return nil, err
	case p.GetSupersededBy() != "":
		w.id = p.GetSupersededBy()
		return w.look(ctx, wanted)
	case p.GetState() == approved, p.Standing == store.Lapsed:
		answer := &sessionv1.Answer{}
		return answer, within(ctx, w.config.DB.Read, w.uid, func(k docket) error {
			counters, err := k.ScopeState(k.scope)
			answer.PolicyVersion = counters.PolicyVersion
			return err
		})
	case p.GetState() == rejected:
		return &sessionv1.Answer{Refusal: "its draft was rejected"}, nil
	case obstacle(p.GetAssessment()) != "":
		return &sessionv1.Answer{Refusal: proposal.Unapprovable + obstacle(p.GetAssessment())}, nil
	case !p.GetWaitEndTime().AsTime().Before(w.end):
		return nil, nil
	}
	return nil, w.change(ctx, func(p *store.Proposal) bool {
		later := p.GetWaitEndTime().AsTime().Before(w.end)
		p.WaitEndTime = timestamppb.New(w.end)
		return later
	})
}

// unmark leaves another question's mark alone. If that one ends first, those that remain put theirs back.
func (w *wait) unmark(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unmarkTime)
	defer cancel()
	_ = w.change(ctx, func(p *store.Proposal) bool {
		ours := p.GetWaitEndTime().AsTime().Equal(w.end)
		p.WaitEndTime = nil
		return ours
	})
}

// change stores the proposal if it is still there, and edit says to.
func (w *wait) change(ctx context.Context, edit func(*store.Proposal) bool) error {
	return within(ctx, w.config.DB.Write, w.uid, func(k docket) error {
		p, err := k.Proposal(k.scope, w.id)
		if err != nil || p == nil || !edit(p) {
			return err
		}
		return k.PutProposal(k.scope, p)
	})
}

// isAwaited reports whether traffic waits for a proposal. A gateway that was killed leaves its marks behind.
func isAwaited(p *store.Proposal) bool {
	return p.GetState() == pending && p.GetWaitEndTime().AsTime().After(time.Now())
}
