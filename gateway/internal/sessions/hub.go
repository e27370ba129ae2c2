// Package sessions serves supervisors: it delivers their configuration, takes their status
// and events, and opens relays through them. What it knows is in memory, and comes back by
// itself after a restart, because supervisors reconnect and repeat their status.
package sessions

import (
	"sync"
	"time"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/keyring"
	"github.com/openshell/openshell/gateway/internal/limits"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/proposals"
	"github.com/openshell/openshell/gateway/internal/providers"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// Config is what a hub needs.
type Config struct {
	DB        *store.DB
	Policies  *policies.Keeper
	Providers *providers.Keeper
	Proposals *proposals.Desk
	Journal   *journal.Journal
	Keyring   *keyring.Keyring
	Warden    *limits.Warden
	// PollInterval is zero when changes are pushed.
	PollInterval time.Duration
}

// Hub implements [sessionv1.SessionServiceServer].
type Hub struct {
	sessionv1.UnimplementedSessionServiceServer
	config Config

	mu    sync.Mutex
	views map[token.Subject]View
}

// View is what is known of one run's supervisor. Changes are announced on [store.SandboxTopic].
type View struct {
	// Session is nil while it is not connected.
	Session *Session
	// Status is the last that it sent, and outlives the session. It must not be changed.
	Status *sessionv1.Status
}

// Ready reports whether processes can be started, under a configuration no older than the session.
func (v View) Ready() bool {
	return v.Session != nil && v.Status.GetConfinement() != nil && v.Status.GetConfigRevision() >= v.Session.firstRevision
}

// NewHub returns a hub with no sessions.
func NewHub(config Config) *Hub {
	return &Hub{config: config, views: map[token.Subject]View{}}
}

// View returns what is known of a run.
func (h *Hub) View(run token.Subject) View {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.views[run]
}

// Forget drops a run whose record says that it is over, and tells its supervisor if there still is one.
func (h *Hub) Forget(run token.Subject) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if session := h.views[run].Session; session != nil {
		session.end(authz.RunOver(run))
	}
	delete(h.views, run)
}

func (h *Hub) join(session *Session) {
	h.mu.Lock()
	defer h.mu.Unlock()
	view := h.views[session.run]
	if view.Session != nil {
		view.Session.end(fault.SessionReplaced.New("a newer session has replaced this one"))
	}
	view.Session = session
	h.views[session.run] = view
	h.config.DB.Notify(store.SandboxTopic(session.run.SandboxUID))
}

// update changes a run's view, unless the session has been replaced or forgotten.
func (h *Hub) update(session *Session, change func(*View)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if view := h.views[session.run]; view.Session == session {
		change(&view)
		h.views[session.run] = view
		h.config.DB.Notify(store.SandboxTopic(session.run.SandboxUID))
	}
}
