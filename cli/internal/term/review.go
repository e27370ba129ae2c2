package term

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

const (
	// readTime is less than anyone needs to read a proposal. A key that comes sooner was meant for something else.
	readTime     = 500 * time.Millisecond
	decideWithin = time.Minute
)

// A review is the proposal on screen. Three rules keep an approval to what its reviewer saw:
//
//   - Only a key puts another proposal in its place. One that is decided or superseded stays, and says so.
//   - Every row of its grounds must have been on screen, as they are now.
//   - Nothing of them may have appeared within the last [readTime], and no other key been pressed.
type review struct {
	// card is nil if there has been nothing to show.
	card *card
	// outcome is set once it is no longer pending, or a decision is under way.
	outcome        line
	busy, approved bool
	// failure is why the last decision did not go through.
	failure error

	// grounds and background are the card's rows at this width. Those before seen have been on screen.
	grounds, background []line
	width               int
	offset, seen        int
	visible             bool
	steadySince         time.Time
}

// cards returns the queue of the scope, oldest first. The one on screen keeps its place.
func (m *model) cards() (cards []*card) {
	for uid, d := range m.queue.dockets {
		if m.scope == nil || uid == m.scope.GetUid() {
			cards = append(cards, d.cards...)
		}
	}
	if c := m.review.card; c != nil && m.queue.find(c) == nil {
		cards = append(cards, c)
	}
	slices.SortFunc(cards, func(a, b *card) int {
		return cmp.Or(a.GetCreateTime().AsTime().Compare(b.GetCreateTime().AsTime()), strings.Compare(a.GetId(), b.GetId()))
	})
	return cards
}

// queueRows does not depend on the queue's length, so that a new proposal moves nothing on screen.
func (m *model) queueRows() int { return max(1, m.bodyHeight()/5) }

func (m *model) cardRows() int { return m.bodyHeight() - m.queueRows() - 1 }

// settleReview runs after every message, so it knows all that the next frame shows.
func (m *model) settleReview() {
	r := &m.review
	if m.tab != reviewTab || m.helping || m.cramped() {
		if r.visible = false; m.tab != reviewTab && r.outcome != nil && !r.busy {
			*r = review{}
		}
		return
	}
	if r.card == nil {
		cards := m.cards()
		if len(cards) == 0 {
			return
		}
		r.card = cards[0]
	}
	now := r.card
	if r.outcome == nil {
		if now = m.queue.find(r.card); now == nil {
			now, r.outcome = r.card, line{say(caution, " No longer pending: it was decided, superseded or dropped elsewhere.")}
		}
	}
	if now != r.card || r.width != m.width {
		grounds := now.grounds(m.width)
		if !slices.EqualFunc(grounds, r.grounds, slices.Equal) {
			r.offset, r.seen = 0, 0
		}
		r.card, r.width, r.grounds, r.background = now, m.width, grounds, now.background(m.width)
	}
	r.offset = clamp(r.offset, len(r.grounds)+len(r.background)-m.cardRows())
	if through := min(r.offset+m.cardRows(), len(r.grounds)); r.offset <= r.seen && through > r.seen {
		r.seen, r.visible = through, false
	}
	if !r.visible {
		r.visible, r.steadySince = true, m.now()
	}
}

func (m *model) pressInReview(key string) tea.Cmd {
	r := &m.review
	if r.card == nil {
		return nil
	}
	switch key {
	case "a":
		return m.approve()
	case "r":
		m.askReason()
	case "space", "pgdown", "b", "pgup":
		r.offset += step(key, m.cardRows()-1)
	default:
		cards := m.cards()
		at := slices.IndexFunc(cards, r.card.is)
		to := clamp(at+step(key, 0), len(cards)-1)
		if key == "enter" {
			to = (at + 1) % len(cards)
		}
		if to != at {
			*r = review{card: cards[to]}
		} else if key == "enter" && r.outcome != nil && !r.busy {
			*r = review{}
		}
	}
	return nil
}

// hindrance says why the key would not approve it now, but for the time.
func (r *review) hindrance() string {
	switch {
	case r.outcome != nil:
		return "this one is not pending; enter shows the next"
	case r.card.obstacle() != "":
		return "it is blocked; r rejects it"
	case r.seen < len(r.grounds):
		return plural(len(r.grounds)-r.seen, "line has", "lines have") + " not been on screen; space shows more"
	}
	return ""
}

func (m *model) approve() tea.Cmd {
	r := &m.review
	hindrance := r.hindrance()
	if hindrance == "" && (!r.visible || m.now().Sub(r.steadySince) < readTime) {
		hindrance = "that came too soon; read it, then press a by itself"
	}
	if hindrance != "" {
		m.notice = line{say(caution, " Not approved: "+hindrance+".")}
		return nil
	}
	return m.decide(r.card, "Approving", func(ctx context.Context, s *openshell.Sandbox, id string) (*gatewayv1.ProposalChange, error) {
		return s.Approve(ctx, id)
	})
}

func (m *model) askReason() {
	c, label, verb := m.review.card, "Reason for the agent", "reject"
	if m.review.approved {
		label, verb = "Reason to withdraw it", "withdraw"
	} else if m.review.outcome != nil {
		m.notice = line{say(caution, " Not rejected: this one is not pending; enter shows the next.")}
		return
	}
	m.prompt = &prompt{label: label, verb: verb, submit: func(reason string) tea.Cmd {
		return m.decide(c, "Rejecting", func(ctx context.Context, s *openshell.Sandbox, id string) (*gatewayv1.ProposalChange, error) {
			return s.Reject(ctx, id, reason)
		})
	}}
}

type decidedMsg struct {
	card   *card
	change *gatewayv1.ProposalChange
	err    error
}

func (m *model) decide(c *card, doing string, call func(context.Context, *openshell.Sandbox, string) (*gatewayv1.ProposalChange, error)) tea.Cmd {
	r := &m.review
	r.outcome, r.busy, r.approved, r.failure = line{say(normal, " "+doing+"…")}, true, false, nil
	return func() tea.Msg {
		ctx, cancel := context.WithTimeout(m.ctx, decideWithin)
		defer cancel()
		change, err := call(ctx, m.Client.SandboxOf(c.sandbox), c.GetId())
		return decidedMsg{c, change, err}
	}
}

func (m *model) decided(msg decidedMsg) {
	superseded := errors.Is(msg.err, openshell.ErrSuperseded)
	settled := msg.change != nil || superseded
	m.queue.note(msg.card, settled)
	approved := msg.change.GetProposal().GetState() == openshell.Approved
	done, version := "Rejected", msg.change.GetRevision().GetVersion()
	if approved {
		if done = "Approved"; msg.change.GetProposal().GetExpireTime() != nil {
			done += " until " + msg.change.GetProposal().GetExpireTime().AsTime().Local().Format(time.DateTime)
		}
	} else if version != 0 {
		done = "Withdrawn"
	}
	var outcome line
	switch warnings := msg.change.GetWarnings(); {
	case superseded:
		outcome = line{say(danger, " Nothing was decided: its findings have changed. Its successor is in the queue.")}
	case !settled:
		outcome = line{say(danger, " Failed: "), say(normal, msg.err.Error())}
	case msg.err != nil:
		outcome = line{say(danger, " "+done+", but not known to be in force: "), say(normal, msg.err.Error())}
	case version == 0:
		outcome = line{say(good, " "+done+".")}
	case len(warnings) > 0:
		outcome = line{say(caution, fmt.Sprintf(" %s, as policy v%d: ", done, version)), say(normal, strings.Join(warnings, "; "))}
	default:
		outcome = line{say(good, fmt.Sprintf(" %s, and in force as policy v%d.", done, version))}
	}
	r := &m.review
	switch {
	case r.card == nil || !r.card.is(msg.card) || m.tab != reviewTab:
		m.notice = append(line{say(strong, " "+word(msg.card.destination)+":")}, outcome...)
		if r.card != nil && r.card.is(msg.card) {
			*r = review{}
		}
	case settled:
		r.outcome, r.busy, r.approved, m.notice = outcome, false, approved, nil
	default:
		r.outcome, r.busy, r.failure, m.notice = nil, false, msg.err, nil
	}
}

func (m *model) reviewPage() page {
	r, cards := &m.review, m.cards()
	p := page{title: m.scopeName(), keys: []string{"s", "sandbox", "tab", "next tab"}, status: m.queueTrouble()}
	if r.card == nil {
		p.body = []line{nil, {say(normal, "  Nothing waits for review.")}, {say(faint, "  A denial, or an agent's proposal, shows up here.")}}
		return p
	}
	at := slices.IndexFunc(cards, r.card.is)
	p.aside = fmt.Sprint(at+1, " of ", len(cards))
	from, to := window(at, len(cards), m.queueRows())
	p.body = make([]line, m.queueRows())
	for i := from; i < to; i++ {
		p.body[i-from] = m.listRow(m.queueRow(cards[i]), i == at)
	}
	rows := slices.Concat(r.grounds, r.background)
	if r.failure != nil {
		p.status = line{say(danger, " Failed: "), say(normal, r.failure.Error())}
	}
	aside := fmt.Sprintf("%.8s", r.card.GetId())
	if len(rows) > m.cardRows() {
		aside += fmt.Sprintf(", lines %d-%d of %d", r.offset+1, r.offset+m.cardRows(), len(rows))
	}
	p.body = append(p.body, m.divider(shortName(r.card.sandbox)+" asks for "+word(r.card.destination), aside))
	p.body = append(p.body, rows[min(r.offset, len(rows)):]...)

	p.keys = []string{"a", "approve", "r", "reject", "j/k", "move", "space/b", "scroll", "s", "sandbox"}
	switch hindrance := r.hindrance(); {
	case r.approved:
		p.status, p.keys = r.outcome, []string{"enter", "next", "r", "withdraw", "j/k", "move"}
	case r.outcome != nil:
		p.status, p.keys = r.outcome, []string{"enter", "next", "j/k", "move"}
	case hindrance != "" && r.failure == nil:
		p.status, p.keys = line{say(caution, " Cannot approve: "+hindrance+".")}, p.keys[2:]
	case r.failure == nil && r.card.kinds() != "":
		verdict := r.card.verdict()
		p.status = line{say(verdict.tone, " "+verdict.text+": "+r.card.kinds())}
	}
	return p
}

func (m *model) queueRow(c *card) line {
	verdict := c.verdict()
	if m.queue.find(c) == nil {
		verdict = say(faint, "not pending")
	}
	destination := line{say(normal, word(c.destination))}
	if left := m.waitLeft(c); left != "" {
		destination = line{say(caution, "waits "+left+" "), destination[0]}
	}
	const verdictWidth = 24
	nameWidth := min(20, m.width/5)
	return slices.Concat(line{say(normal, shortName(c.sandbox))}.fit(nameWidth-1).pad(nameWidth),
		destination.fit(m.width-nameWidth-verdictWidth-3).pad(m.width-nameWidth-verdictWidth-2), line{verdict})
}

// waitLeft says how much longer traffic waits for a proposal, if any does.
func (m *model) waitLeft(c *card) string {
	left := m.queue.find(c).waitEnd().Sub(m.now())
	if left <= 0 {
		return ""
	}
	return (left + time.Second - 1).Truncate(time.Second).String()
}

// queueTrouble says why the queue may lack something.
func (m *model) queueTrouble() line {
	unasked := 0
	for _, s := range m.fleet.all {
		switch d := m.queue.dockets[s.GetUid()]; {
		case m.scope != nil && s.GetUid() != m.scope.GetUid():
		case d.err != nil:
			return line{say(danger, " Cannot list the proposals of "+shortName(s)+": "), say(normal, d.err.Error())}
		case len(d.warnings) > 0:
			return line{say(caution, " "+shortName(s)+": "+d.warnings[0])}
		case !d.loaded:
			unasked++
		}
	}
	if unasked > 0 {
		return line{say(faint, " Still asking about "+plural(unasked, "sandbox", "sandboxes"))}
	}
	return nil
}
