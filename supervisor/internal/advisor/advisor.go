// Package advisor serves http://policy.local, where an agent reads its policy and its
// denials, proposes rules and waits for the decision. It can grant nothing: every proposal
// goes to the gateway's review.
package advisor

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/openshell/openshell/internal/eventtext"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
	"github.com/openshell/openshell/supervisor/internal/journal"
)

const (
	// maxCalls bounds the requests under way, each of which may be a call to the gateway.
	maxCalls = 64

	defaultDenials = 10
	maxLineBytes   = 4096
)

// Gateway is where proposals go.
type Gateway interface {
	SubmitProposals(context.Context, *sessionv1.SubmitProposalsRequest) (*sessionv1.SubmitProposalsResponse, error)
	GetProposal(context.Context, *sessionv1.GetProposalRequest) (*gatewayv1.Proposal, error)
}

// State is what is in force in the sandbox.
type State struct {
	Enabled bool
	// Policy is nil while all traffic is denied.
	Policy  *policy.Policy
	Version int64
	Global  bool
}

// Advisor is off until it is configured. It is safe for concurrent use.
type Advisor struct {
	gateway Gateway
	journal *journal.Journal
	calls   *semaphore.Weighted
	// submitting lets one submission at a time load the gateway.
	submitting *semaphore.Weighted

	mu      sync.Mutex
	state   State
	changed chan struct{} // closed and replaced with the state
}

// New returns an advisor that reads denials from the journal, and records proposals in it.
func New(gateway Gateway, j *journal.Journal) *Advisor {
	return &Advisor{gateway: gateway, journal: j, calls: semaphore.NewWeighted(maxCalls), submitting: semaphore.NewWeighted(1), changed: make(chan struct{})}
}

// Configure must be called only once the gates apply the state's policy: an agent retries on this news.
func (a *Advisor) Configure(state State) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.state = state
	close(a.changed)
	a.changed = make(chan struct{})
}

func (a *Advisor) current() (State, <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state, a.changed
}

// Enabled reports whether the advisor is on.
func (a *Advisor) Enabled() bool {
	state, _ := a.current()
	return state.Enabled
}

// A reply is a status and a JSON body.
type reply struct {
	status int
	body   map[string]any
}

func failure(status int, code, format string, args ...any) reply {
	return reply{status, map[string]any{"error": code, "detail": fmt.Sprintf(format, args...)}}
}

var disabled = failure(http.StatusNotFound, "feature_disabled", "the advisor is off; a person can turn it on with "+
	"`openshell settings set SANDBOX --key agent_policy_proposals_enabled --value true`")

func (a *Advisor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := failure(http.StatusServiceUnavailable, "too_many_requests", "%d requests to the advisor are under way, which is the limit; let some end", maxCalls)
	if a.calls.TryAcquire(1) {
		defer a.calls.Release(1)
		answer = a.route(w, r)
	}
	var body strings.Builder
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(answer.body) // it holds only strings, numbers and lists of them
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(body.Len()))
	w.WriteHeader(answer.status)
	_, _ = w.Write([]byte(body.String()))
}

func (a *Advisor) route(w http.ResponseWriter, r *http.Request) reply {
	state, _ := a.current()
	if !state.Enabled {
		return disabled
	}
	route := r.Method + " " + r.URL.Path
	switch route {
	case "GET /v1/policy/current":
		if state.Policy == nil {
			return failure(http.StatusNotFound, "policy_unavailable", "no valid policy is loaded, so all traffic is denied until a person repairs it")
		}
		return reply{http.StatusOK, map[string]any{"format": "yaml", "policy_yaml": string(state.Policy.YAML())}}
	case "GET /v1/denials":
		return a.denials(number(r, "last", defaultDenials, journal.KeptDenials))
	case "POST /v1/proposals":
		return a.submit(w, r)
	}
	if rest, found := strings.CutPrefix(route, "GET /v1/proposals/"); found {
		id, waits := strings.CutSuffix(rest, "/wait")
		switch {
		case id == "" || strings.Contains(id, "/"):
		case waits:
			return a.await(r.Context(), id, number(r, "timeout", defaultWaitSeconds, maxWaitSeconds))
		default:
			return a.status(r.Context(), id)
		}
	}
	return failure(http.StatusNotFound, "not_found", "no route for %s; %s lists them", safetext.Clip(route, 200), guidePath)
}

// number reads a query parameter as a number from 1 to most. Anything else is the fallback.
func number(r *http.Request, name string, fallback, most int) int {
	n, err := strconv.Atoi(r.URL.Query().Get(name))
	if err != nil {
		return fallback
	}
	return min(max(n, 1), most)
}

func (a *Advisor) denials(last int) reply {
	events, lines := a.journal.Denials(), []string{}
	for _, event := range slices.Backward(events[max(len(events)-last, 0):]) {
		line := eventtext.Render(event).String()
		if len(line) > maxLineBytes {
			line = safetext.Clip(line, maxLineBytes) + "[truncated]"
		}
		lines = append(lines, line)
	}
	return reply{http.StatusOK, map[string]any{"denials": lines, "log_available": true}}
}
