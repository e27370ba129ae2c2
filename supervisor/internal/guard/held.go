package guard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/openshell/openshell/internal/egress"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	"github.com/openshell/openshell/supervisor/internal/drafts"
	"github.com/openshell/openshell/supervisor/internal/keys"
)

// refusalTime is how long a held connection stays after its denial, so that a client that is still
// shaking hands learns the reason.
const refusalTime = 5 * time.Second

// settledAlready stands in for the channel of a pass that was never held.
var settledAlready = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// holdConnection returns a pass that has no route, and denies every request, until a revision admits its flow.
func (g *Guard) holdConnection(ctx context.Context, denied Ruling, place *drafts.Place) *Pass {
	pass := newPass(ctx, g)
	pass.conn, pass.ruling = &gate.Connection{Decision: denied.Decision}, denied
	pass.expected, pass.settled = modeOf(place.Rule), make(chan struct{})
	g.recordWait(denied, place)
	go func() {
		defer close(pass.settled)
		flow := denied.Flow
		ruling := g.await(place, func() (context.Context, func()) { return pass.ctx, func() {} }, func() Ruling {
			_, ruling := g.revision().connect(context.WithoutCancel(ctx), flow)
			return ruling
		}, func() Ruling {
			if ruling, refused := g.Unrecordable(Ruling{Flow: flow}); refused {
				return ruling
			}
			return g.admit(pass.ctx, flow, pass.seat)
		})
		if !ruling.Denied() {
			g.Record(ruling)
			return
		}
		pass.mu.Lock()
		defer pass.mu.Unlock()
		pass.ruling = ruling
		time.AfterFunc(refusalTime, pass.revoke)
	}()
	return pass
}

// seat gives the pass its route, and has revisions judge it from now on. The caller holds the guard's mu.
func (p *Pass) seat(route *egress.Route, conn *gate.Connection, ruling Ruling) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Route, p.conn, p.ruling = route, conn, ruling
	p.guard.passes[p] = struct{}{}
}

// modeOf says how a flow would be carried under a draft.
func modeOf(rule proposal.Rule) gate.Mode {
	switch {
	case slices.ContainsFunc(rule.Endpoints, func(e policy.Endpoint) bool { return e.Protocol.Inspected() }):
		return gate.Inspected
	case slices.ContainsFunc(rule.Endpoints, func(e policy.Endpoint) bool { return e.TLS == policy.TLSSkip || e.Protocol == policy.TCP }):
		return gate.Opaque
	}
	return gate.Parsed
}

// Held reports whether the flow was let in only to wait for an answer. Nothing of such a pass
// may be carried, nor its Route read, before [Pass.Await] has admitted it.
func (p *Pass) Held() bool { return p.settled != settledAlready }

// Settled is closed once the flow is admitted or denied.
func (p *Pass) Settled() <-chan struct{} { return p.settled }

// Await returns the ruling on the flow once that is settled, or a denial if ctx ends first. The guard records it.
func (p *Pass) Await(ctx context.Context) Ruling {
	select {
	case <-p.settled:
	case <-ctx.Done():
	}
	return p.Ruling()
}

// A Hold is a request that waits for an answer.
type Hold struct {
	pass  *Pass
	place *drafts.Place
	// unread is its charge on the pass.
	unread int64
}

// Hold lets a request wait that [Pass.Begin] has denied, or returns nil if the denial is to be recorded as usual.
// Of its body, unread bytes may lie in a buffer that the connection's requests share; those that wait may take up room.
func (p *Pass) Hold(denied Ruling, unread, room int64) *Hold {
	if p.unread.Add(unread) <= room {
		if place := p.guard.Questions.Join(denied.denial()); place != nil {
			p.guard.recordWait(denied, place)
			return &Hold{p, place, unread}
		}
	}
	p.unread.Add(-unread)
	return nil
}

// Wait is [Pass.Begin] for the held request, except that it records a denial.
func (h *Hold) Wait(request Request, cancel context.CancelFunc, watch Watch) (exchange *Exchange, ruling Ruling) {
	p := h.pass
	defer p.unread.Add(-h.unread)
	request.Redact = keys.Redact
	ruling = p.guard.await(h.place, watch, func() Ruling {
		p.mu.Lock()
		defer p.mu.Unlock()
		ruling, _ := p.judge(request)
		return ruling
	}, func() (ruling Ruling) {
		if ruling, refused := p.guard.Unrecordable(p.Ruling()); refused {
			return ruling
		}
		exchange, ruling = p.Begin(request, cancel)
		return ruling
	})
	return exchange, ruling
}

// A Watch returns a context that ends when a waiting client leaves. The request's body is not read before stop.
type Watch func() (client context.Context, stop func())

// await returns the final ruling on held traffic, and records it if it is a denial. To see what a
// revision would do it calls preview, which has no effect; decide then judges the traffic in full.
func (g *Guard) await(place *drafts.Place, watch Watch, preview, decide func() Ruling) (ruling Ruling) {
	for {
		client, stop := watch()
		outcome := place.Wait(client, func() (proposal.Denial, int64) {
			if ruling = preview(); !ruling.Denied() {
				return proposal.Denial{}, 0
			}
			return ruling.denial(), ruling.Revision.Version
		})
		stop()
		if outcome.Refusal != "" {
			if !outcome.Drafted && g.OnDenial != nil {
				g.OnDenial(ruling.denial())
			}
			event := ruling.event(auditv1.Network_ACTIVITY_OPEN)
			event.Message = "denied after waiting: " + safetext.Clip(outcome.Refusal, maxFieldBytes)
			g.journal.Record(event)
			return ruling
		}
		if ruling = decide(); !ruling.Denied() {
			return ruling
		}
		// The revision may have put another question in the place of the first.
		if place = g.Questions.Join(ruling.denial()); place == nil {
			g.Record(ruling)
			return ruling
		}
		g.recordWait(ruling, place)
	}
}

// recordWait writes an event with no verdict, since that is still to come.
func (g *Guard) recordWait(denied Ruling, place *drafts.Place) {
	message := fmt.Sprintf("waits up to %v for approval", time.Until(place.Deadline).Round(time.Second))
	if denied.Method != "" {
		message += ": " + denied.Method + " " + denied.Path
	}
	denied.Method = ""
	event := denied.event(auditv1.Network_ACTIVITY_OTHER)
	event.Severity, event.Message = auditv1.Severity_SEVERITY_LOW, safetext.Clip(keys.Redact(message), maxFieldBytes)
	event.GetNetwork().Decision.Verdict = auditv1.Verdict_VERDICT_UNSPECIFIED
	g.journal.Record(event)
}

func (r Ruling) denial() proposal.Denial {
	return proposal.Denial{
		Cause: r.Cause, Binary: r.Executable, Host: r.Host, Port: r.Port, Method: cmp.Or(r.Override, r.Method), Path: r.Path, Endpoint: r.Endpoint,
	}
}
