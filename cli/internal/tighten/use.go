package tighten

import (
	"cmp"
	"context"

	"github.com/openshell/openshell/cli/internal/recorded"
	"github.com/openshell/openshell/cli/internal/replay"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
)

// A level says how much of an endpoint is kept.
type level int

const (
	asUsed level = iota
	// forAll keeps its ports and its rule's binaries, so that its denies reach whom they did.
	forAll
	asWritten
)

// A use is what the traffic made of one endpoint. Every part that fits some traffic counts as
// used, though another may do as well: that other may expire, or hang on what is not on record.
type use struct {
	*replay.Endpoint
	ports map[uint16]bool
	// programs are those that its binaries matched. One that cannot be named is the pattern itself.
	programs map[string]bool
	// requests are by place in Allowed.
	requests map[int][]*recorded.Request
	// whole says why the trail cannot tell which of its allows were needed.
	whole string
	// approved is set if its host and port have a grant that was approved or that expires.
	// The gateway knows such a grant by its text, so any other text would be a user's own, for ever.
	approved bool

	level       level
	restoredFor string
}

func (u *use) kept() bool { return len(u.ports) > 0 || u.level > asUsed }

func (u *use) restore(why string) {
	if u.level++; len(u.ports) == 0 {
		u.level = asWritten
	}
	u.restoredFor = why
}

func (t *tightener) mark(ctx context.Context) {
	type server struct {
		host string
		port uint16
	}
	approved := map[server]bool{}
	for grant, from := range t.Provenance {
		if from.Origin != policy.OriginUser || !from.Expires.IsZero() {
			approved[server{grant.Host, grant.Port}] = true
		}
	}
	for _, grant := range t.Approved {
		approved[server{grant.Host, grant.Port}] = true
	}
	t.uses = map[*replay.Endpoint]*use{}
	for _, e := range t.index.All {
		u := &use{Endpoint: e, ports: map[uint16]bool{}, programs: map[string]bool{}, requests: map[int][]*recorded.Request{}}
		for _, port := range e.Ports {
			u.approved = u.approved || approved[server{e.Host, port}]
		}
		t.uses[e] = u
	}
	for _, flow := range t.Traffic.Flows {
		if flow.Used() {
			t.markFlow(ctx, flow)
		}
	}
}

func (t *tightener) markFlow(ctx context.Context, flow *recorded.Flow) {
	requests, admitted := t.views[0].gates.Passing(ctx, flow)
	if !admitted {
		t.outdated++
		return
	}
	for _, r := range flow.Requests {
		t.outdated += min(r.Passed(), 1)
	}
	t.outdated -= len(requests)
	programs := replay.Programs(flow)
	for _, e := range t.index.At(flow.Host, flow.Port) {
		u := t.uses[e]
		if e.Admits(programs) && u.markRequests(flow, requests) {
			u.ports[flow.Port] = true
			for _, binary := range e.Binaries {
				if program := binary.Nearest(programs); program == flow.Program && flow.Inexact() {
					u.programs[binary.Path] = true
				} else if program != "" {
					u.programs[program] = true
				}
			}
		} else if e.CredentialBinding != nil {
			u.level, u.restoredFor = asWritten, "it sends a provider's keys to a host that was used"
		}
	}
}

// markRequests reports whether the flow has a use for the endpoint.
func (u *use) markRequests(flow *recorded.Flow, requests []*recorded.Request) (used bool) {
	whole := func(why string) { used, u.whole = true, cmp.Or(u.whole, why) }
	switch {
	case !u.Protocol.Inspected():
		return true
	case proposal.IsLimit(u.Endpoint.Endpoint):
		return false // it grants nothing, so only the prover can ask for it
	case flow.Blind():
		whole("a connection failed or was not inspected, so its requests are not on record")
	case len(requests) == 0:
		used = true
	}
	for _, r := range requests {
		switch {
		case r.Inexact():
			whole("a request's exact path is not on record")
		case !u.Covers(r.Path):
		case u.Protocol != policy.REST:
			whole("the trail does not record " + string(u.Protocol) + " messages")
		default:
			// In audit mode it lets through what none of its allows fits.
			used = used || u.Enforcement != policy.Enforce
			for i, m := range u.Allowed {
				if m.Fits(r) {
					used, u.requests[i] = true, append(u.requests[i], r)
				}
			}
		}
	}
	return used
}
