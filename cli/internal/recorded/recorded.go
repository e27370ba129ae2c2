// Package recorded folds a sandbox's audit events into its distinct traffic, in bounded memory.
//
// The trail has no queries, headers or bodies, and no requests at all for a connection that was
// not inspected. Every string here is the workload's to choose: escape it on display.
package recorded

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/openshell/openshell/internal/learning"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// maxBytes bounds the flows and requests that are kept: some 200,000 of ordinary length.
	maxBytes = 64 << 20
	// entryBytes is what a flow or a request costs besides its text.
	entryBytes = 256
	// maxOpen bounds the connections whose requests can be traced to their ancestors.
	maxOpen = 1 << 14
	// maxListed bounds each small set, such as a flow's addresses.
	maxListed = 32
	// A supervisor cuts longer fields short, and puts a mark in place of a key's placeholder.
	clippedAt = 1024
	redacted  = "[CREDENTIAL]"
	// ongoing starts the message about a request that has yet to end.
	ongoing = "under way: "
)

// Traffic is what a trail shows. The zero Traffic is empty and ready for [Traffic.Add].
type Traffic struct {
	// Flows are in the order in which they were first seen.
	Flows []*Flow
	// From and Until are the times of the first and the last event of any kind.
	From, Until time.Time
	// Gaps are the trail's own notices of events that were trimmed, dropped or lost.
	Gaps []string
	// Overflow counts the events whose flow or request did not fit in memory.
	Overflow int

	size     int
	flows    map[string]*Flow
	requests map[requestKey]*Request
	open     map[connection]*Flow
}

// A Count says how often something was tried, and what came of it.
type Count struct {
	// Audited traffic passed only because its endpoint does not enforce. Failed traffic was allowed, but not carried.
	Allowed, Audited, Denied, Failed int
	// Cause is that of the last denial.
	Cause policy.Cause
	// Learned are the causes for which enforcing would have denied what learning allowed.
	Learned []policy.Cause
	// pending marks a count that the request's own event will repeat.
	pending bool
}

// Passed is how often the policy let it through.
func (c Count) Passed() int { return c.Allowed + c.Audited + c.Failed }

// A Flow is all the connections of one program, under the same ancestors, to one host and port.
type Flow struct {
	Program   string
	Ancestors []string
	// AllAncestors is false if the trail names only some of them, or none.
	AllAncestors bool
	Host         string
	Port         uint16
	// Count is of connections. It is zero if they were opened before the trail begins.
	Count
	// Listed are the patterns under `binaries` that let it through.
	Listed []string
	// Addresses were really dialled. There are none if it was denied or went through an outer proxy.
	Addresses []netip.Addr
	// Refused are addresses that the host resolved to, and that were the cause of a denial.
	Refused []netip.Addr
	// Unseen is set if it carried, or tried to carry, something that Requests does not have.
	Unseen bool
	// Relayed is set if such bytes really passed.
	Relayed  bool
	Requests []*Request
}

// Used reports whether the policy let any of the flow through.
func (f *Flow) Used() bool {
	return f.Passed() > 0 || f.Unseen || slices.ContainsFunc(f.Requests, func(r *Request) bool { return r.Passed() > 0 })
}

// Blind reports whether the flow may have carried something that Requests does not have.
// A connection that is still open has yet to say so.
func (f *Flow) Blind() bool { return f.Unseen || f.Passed() > 0 && len(f.Requests) == 0 }

// Inexact reports whether the program's path is not the real one, since it was cut short or was not UTF-8.
func (f *Flow) Inexact() bool { return inexact(f.Program) }

// Server returns the host and port.
func (f *Flow) Server() string { return net.JoinHostPort(f.Host, strconv.Itoa(int(f.Port))) }

// A Request is all of a flow's requests with one method and path.
type Request struct {
	// Path is canonical, unless the request was denied as malformed.
	Method, Path string
	Count
	// Upgraded is set if the server switched protocols, as for a WebSocket.
	Upgraded bool
}

// Inexact reports whether the path is not the real one, since it was cut short or held a key's placeholder.
func (r *Request) Inexact() bool { return inexact(r.Path) || strings.Contains(r.Path, redacted) }

func inexact(field string) bool {
	return len(field) > clippedAt-len("...")-len(ongoing+"OPTIONS ") && strings.HasSuffix(field, "...") || strings.Contains(field, "\uFFFD")
}

type requestKey struct {
	flow         *Flow
	method, path string
}

// A connection is as much as a request's event says of the one that carried it.
type connection struct {
	stream, program, host string
	pid                   int32
	port                  uint32
}

// Add takes the next event of one sandbox.
func (t *Traffic) Add(event *auditv1.Event) {
	notice := event.GetDiagnostic().GetTarget() == "audit"
	if notice || strings.HasPrefix(event.GetFinding().GetType(), "openshell.audit.") {
		t.Gaps = include(t.Gaps, safetext.Clip(event.GetMessage(), clippedAt))
	}
	if notice {
		return // its time is that of an event that is gone
	}
	at := event.GetTime().AsTime()
	if t.From.IsZero() || at.Before(t.From) {
		t.From = at
	}
	if at.After(t.Until) {
		t.Until = at
	}
	if http := event.GetHttp(); http != nil {
		t.addHTTP(event, http)
	} else if network := event.GetNetwork(); network != nil {
		t.addNetwork(event, network)
	}
}

func (t *Traffic) addHTTP(event *auditv1.Event, http *auditv1.Http) {
	flow := t.flowOf(event, http.GetFlow(), http.GetDecision(), http.GetTransfer())
	if request := t.requestOf(flow, http.GetMethod(), http.GetPath()); request != nil {
		request.count(http.GetDecision())
		request.Upgraded = request.Upgraded || http.GetTransfer().GetStatus() == 101
	}
}

func (t *Traffic) addNetwork(event *auditv1.Event, network *auditv1.Network) {
	decision, activity := network.GetDecision(), network.GetActivity()
	denied := decision.GetVerdict() == auditv1.Verdict_VERDICT_DENIED
	if activity == auditv1.Network_ACTIVITY_OTHER || denied && activity != auditv1.Network_ACTIVITY_OPEN {
		return // a WebSocket's message, a wait for approval, or the end of what a new policy forbade
	}
	flow := t.flowOf(event, network.GetFlow(), decision, network.GetTransfer())
	if flow == nil {
		return
	}
	switch underWay, isRequest := strings.CutPrefix(event.GetMessage(), ongoing); {
	case activity == auditv1.Network_ACTIVITY_OPEN:
		flow.count(decision)
	case activity == auditv1.Network_ACTIVITY_FAIL:
		// If it was a request that failed, the event does not say which.
		flow.Failed, flow.Unseen = flow.Failed+1, true
	case activity == auditv1.Network_ACTIVITY_CLOSE:
		if engine := decision.GetEngine(); network.GetTransfer() != nil && (engine == policy.EngineOPA || engine == learning.ConnectionEngine) {
			flow.Unseen, flow.Relayed = true, true
		}
	case isRequest:
		// Its own event comes at its end, which may be to come. Until then it counts once.
		method, path, _ := strings.Cut(underWay, " ")
		if request := t.requestOf(flow, method, path); request != nil && request.Passed() == 0 {
			request.count(decision)
			request.pending = true
		}
	}
}

func (c *Count) count(decision *auditv1.Decision) {
	if c.pending && decision.GetVerdict() != auditv1.Verdict_VERDICT_DENIED {
		c.Allowed, c.Audited, c.pending = 0, 0, false
	}
	switch decision.GetVerdict() {
	case auditv1.Verdict_VERDICT_ALLOWED:
		if c.Allowed++; learning.Allowed(decision.GetEngine()) {
			c.Learned = include(c.Learned, policy.Cause(decision.GetCause()))
		}
	case auditv1.Verdict_VERDICT_AUDITED:
		c.Audited++
	default:
		c.Denied, c.Cause = c.Denied+1, policy.Cause(decision.GetCause())
	}
}

// flowOf returns nil if there is no room, and for a host port that the owner opened, of which no policy speaks.
func (t *Traffic) flowOf(event *auditv1.Event, f *auditv1.Flow, decision *auditv1.Decision, transfer *auditv1.Transfer) *Flow {
	if decision.GetEngine() == "owner" {
		return nil
	}
	conn := connection{event.GetOrigin().GetStream(), f.GetExecutable(), f.GetHost(), f.GetPid(), f.GetPort()}
	flow := t.open[conn]
	if flow == nil || f.GetAllAncestors() || len(f.GetAncestors()) > 0 {
		if flow = t.intern(f); flow == nil {
			return nil
		}
		if t.open == nil || len(t.open) == maxOpen {
			t.open = map[connection]*Flow{}
		}
		// A request after a refused connection is on an earlier one.
		if decision.GetVerdict() != auditv1.Verdict_VERDICT_DENIED {
			t.open[conn] = flow
		}
	}
	if listed := decision.GetGrant().GetBinary(); listed != "" {
		flow.Listed = include(flow.Listed, listed)
	}
	if addr, err := netip.ParseAddr(transfer.GetIp()); err == nil && !transfer.GetProxied() {
		flow.Addresses = include(flow.Addresses, addr)
	}
	if decision.GetCause() == string(policy.CauseForbiddenAddress) {
		// Only the reason names it, and before any other address.
		for word := range strings.FieldsSeq(decision.GetReason()) {
			if addr, err := netip.ParseAddr(strings.TrimSuffix(word, ",")); err == nil {
				flow.Refused = include(flow.Refused, addr)
				break
			}
		}
	}
	return flow
}

func (t *Traffic) intern(f *auditv1.Flow) *Flow {
	flow := &Flow{Program: f.GetExecutable(), Ancestors: f.GetAncestors(), AllAncestors: f.GetAllAncestors(), Host: f.GetHost(), Port: uint16(f.GetPort())}
	key := strings.Join(append([]string{flow.Server(), strconv.FormatBool(flow.AllAncestors), flow.Program}, flow.Ancestors...), "\x00")
	if known := t.flows[key]; known != nil {
		return known
	}
	if !t.reserve(2 * len(key)) {
		return nil
	}
	if t.flows == nil {
		t.flows, t.requests = map[string]*Flow{}, map[requestKey]*Request{}
	}
	t.flows[key], t.Flows = flow, append(t.Flows, flow)
	return flow
}

func (t *Traffic) requestOf(flow *Flow, method, path string) *Request {
	if flow == nil {
		return nil
	}
	key := requestKey{flow, method, path}
	if known := t.requests[key]; known != nil {
		return known
	}
	if !t.reserve(len(method) + len(path)) {
		flow.Unseen = true
		return nil
	}
	request := &Request{Method: method, Path: path}
	t.requests[key], flow.Requests = request, append(flow.Requests, request)
	return request
}

func (t *Traffic) reserve(text int) bool {
	if t.size+text+entryBytes > maxBytes {
		t.Overflow++
		return false
	}
	t.size += text + entryBytes
	return true
}

func include[T comparable](set []T, item T) []T {
	if len(set) < maxListed && !slices.Contains(set, item) {
		return append(set, item)
	}
	return set
}
