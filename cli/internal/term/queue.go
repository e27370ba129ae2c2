package term

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

// The gateway lists proposals by sandbox, and each call counts against the workspace's rate. So
// a sandbox is asked at once only if it has had a denial, and the others take turns.
const (
	maxChecks        = 8
	maxRoutineChecks = 3
	recheckAfter     = 3 * time.Second
	recheckAsking    = time.Second
	// checkWithin leaves the prover its time.
	checkWithin = time.Minute
	// maxPerSandbox is how many of a sandbox's oldest proposals are held. The rest move up as those are decided.
	maxPerSandbox = 50
)

// A queue is the pending proposals of all sandboxes.
type queue struct {
	// dockets is by uid.
	dockets map[string]*docket
	denials denials
}

// A docket is one sandbox's part of the queue.
type docket struct {
	sandbox *gatewayv1.Sandbox
	docketMsg
	checked          time.Time
	checking, urgent bool
	loaded           bool
	// asks is set while it runs with --ask.
	asks bool
}

type docketMsg struct {
	uid      string
	cards    []*card
	more     bool
	warnings []string
	err      error
	// decisions counts those made here before the check began.
	decisions int
}

func (d *docket) tally() string {
	switch {
	case d == nil || !d.loaded:
		return "?"
	case d.more:
		return fmt.Sprint(len(d.cards), "+")
	case len(d.cards) == 0:
		return ""
	}
	return fmt.Sprint(len(d.cards))
}

// denials notes which sandboxes have had one.
type denials struct {
	mu   sync.Mutex
	uids map[string]bool
}

// follow may fail unseen, since every sandbox has its turn anyway.
func (d *denials) follow(ctx context.Context, source eventSource) {
	follow(ctx, source, &auditv1.Query{Last: 1, Filter: &auditv1.Filter{DeniedOnly: true}}, func(event *auditv1.Event, _ error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.uids != nil && len(d.uids) < maxSandboxes {
			d.uids[event.GetOrigin().GetSandboxUid()] = true
		}
	})
}

func (d *denials) take() (uids map[string]bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	uids, d.uids = d.uids, map[string]bool{}
	return uids
}

func (q *queue) keepOnly(sandboxes []*gatewayv1.Sandbox) {
	kept, denied := map[string]*docket{}, q.denials.take()
	for _, s := range sandboxes {
		d := cmp.Or(q.dockets[s.GetUid()], &docket{sandbox: s, urgent: true})
		d.urgent = d.urgent || denied[s.GetUid()]
		d.asks = s.GetSpec().GetAskTimeout() != nil && s.GetStatus().GetPhase() == gatewayv1.Phase_PHASE_READY
		kept[s.GetUid()] = d
	}
	q.dockets = kept
}

func (m *model) checkDockets() tea.Cmd {
	if m.fleet.err != nil {
		return nil
	}
	all := slices.SortedFunc(maps.Values(m.queue.dockets), func(a, b *docket) int { return a.checked.Compare(b.checked) })
	free, routine := maxChecks, maxRoutineChecks
	for _, d := range all {
		if d.checking {
			free--
		}
	}
	var checks []tea.Cmd
	for _, d := range all {
		uid := d.sandbox.GetUid()
		// Traffic that waits has had no denial yet, and will not wait for long.
		pressing := d.urgent || d.asks && m.now().Sub(d.checked) >= recheckAsking ||
			uid == m.scope.GetUid() || m.review.visible && uid == m.review.card.sandbox.GetUid()
		if d.checking || len(checks) >= free || !pressing && (routine == 0 || m.now().Sub(d.checked) < recheckAfter) {
			continue
		}
		if !pressing {
			routine--
		}
		d.checking, d.urgent, d.checked = true, false, m.now()
		sandbox, known, decisions := d.sandbox, d.cards, d.decisions
		checks = append(checks, func() tea.Msg {
			msg := check(m.ctx, m.Client, sandbox, known)
			msg.decisions = decisions
			return msg
		})
	}
	return tea.Batch(checks...)
}

// check fetches the policy only if some proposal has not been compared with it as it is now.
func check(ctx context.Context, client *openshell.Client, sandbox *gatewayv1.Sandbox, known []*card) docketMsg {
	ctx, cancel := context.WithTimeout(ctx, checkWithin)
	defer cancel()
	listed, err := client.Proposals.ListProposals(ctx, &gatewayv1.ListProposalsRequest{Parent: sandbox.GetName(), State: openshell.Pending, PageSize: maxPerSandbox, Peek: true})
	msg := docketMsg{uid: sandbox.GetUid(), more: listed.GetNextPageToken() != "", warnings: listed.GetWarnings(), err: err}
	current := sync.OnceValues(func() (*today, error) { return fetchToday(ctx, client.SandboxOf(sandbox)) })
	for _, p := range listed.GetProposals() {
		c := &card{Proposal: p, sandbox: sandbox}
		if i := slices.IndexFunc(known, c.sameGround); i >= 0 {
			c.comparison = known[i].comparison
		} else if policy, err := current(); err == nil {
			c.comparison = policy.compare(p)
		} else {
			msg.err = err
			break
		}
		msg.cards = append(msg.cards, c)
	}
	return msg
}

func (q *queue) take(msg docketMsg) {
	d := q.dockets[msg.uid]
	if d == nil {
		return
	}
	switch d.checking = false; {
	case msg.decisions != d.decisions: // it may show as pending what has just been decided
		d.urgent = true
	case msg.err != nil:
		d.err = msg.err
	default:
		d.docketMsg, d.loaded = msg, true
	}
}

func (q *queue) count() (n int) {
	for _, d := range q.dockets {
		n += len(d.cards)
	}
	return n
}

// awaited counts the proposals that traffic waits for.
func (q *queue) awaited(now time.Time) (n int) {
	for _, d := range q.dockets {
		for _, c := range d.cards {
			if c.waitEnd().After(now) {
				n++
			}
		}
	}
	return n
}

// find returns the proposal as it is now, or nil if it is no longer pending.
func (q *queue) find(c *card) *card {
	if d := q.dockets[c.sandbox.GetUid()]; d != nil {
		if i := slices.IndexFunc(d.cards, c.is); i >= 0 {
			return d.cards[i]
		}
	}
	return nil
}

// note takes in a decision, or a try at one.
func (q *queue) note(c *card, settled bool) {
	if d := q.dockets[c.sandbox.GetUid()]; d != nil {
		d.urgent, d.decisions = true, d.decisions+1
		if settled {
			d.cards = slices.DeleteFunc(slices.Clone(d.cards), c.is) // a check may be reading them
		}
	}
}
