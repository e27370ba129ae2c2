// Package sessions serves supervisors: it delivers their configuration, takes their status
// and events, and opens relays through them. Any replica can reach any supervisor, through the one
// that holds its session. Nothing here needs to outlast a restart, because supervisors reconnect
// and repeat their status.
package sessions

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/keyring"
	"github.com/openshell/openshell/gateway/internal/limits"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/proposals"
	"github.com/openshell/openshell/gateway/internal/providers"
	"github.com/openshell/openshell/gateway/internal/replicas"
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
	// Replica is nil in a gateway that has its database to itself.
	Replica *replicas.Member
	// PollInterval is zero when changes are pushed.
	PollInterval time.Duration
	Logger       *slog.Logger
}

// Hub implements [sessionv1.SessionServiceServer].
type Hub struct {
	sessionv1.UnimplementedSessionServiceServer
	config Config
	// self is this replica's id.
	self  string
	board board
	// open ends with Close, and leaving with it.
	open    context.Context
	close   func()
	leaving sync.WaitGroup

	mu sync.Mutex
	// held has this replica's sessions, by id.
	held map[string]*session
	// offers has the relays that it has asked for and no supervisor has answered, by id.
	offers map[string]*Relay
	// relays counts those, and the ones in use, by sandbox.
	relays map[string]int
}

// View is what is known of one run's supervisor. Changes are announced on [store.SandboxTopic].
type View struct {
	store.Session
	run token.Subject
}

// Connected reports whether it has a session.
func (v View) Connected() bool { return v.ID != "" }

// Ready reports whether processes can be started, under a configuration no older than the session.
func (v View) Ready() bool {
	return v.Connected() && v.Status.GetConfinement() != nil && v.Status.GetConfigRevision() >= v.FirstRevision
}

// NewHub returns a hub with no sessions.
func NewHub(config Config) *Hub {
	h := &Hub{config: config, held: map[string]*session{}, offers: map[string]*Relay{}, relays: map[string]int{}}
	h.open, h.close = context.WithCancel(context.Background())
	if config.Replica == nil {
		h.self, h.board = "only", &memoryBoard{db: config.DB, sessions: map[token.Subject]store.Session{}}
	} else {
		h.self, h.board = config.Replica.ID, sharedBoard{config.DB}
	}
	return h
}

// Close follows the end of every call.
func (h *Hub) Close() {
	h.close()
	h.leaving.Wait()
}

// View returns what is known of a run.
func (h *Hub) View(tx store.Tx, run token.Subject) (View, error) {
	found, err := h.board.read(tx, run)
	return View{found, run}, err
}

// Look is View in a transaction of its own.
func (h *Hub) Look(ctx context.Context, run token.Subject) (View, error) {
	found, err := h.board.look(ctx, run)
	return View{found, run}, err
}

// Forget is for the transaction that ends a run. Its supervisor is told, if there still is one.
func (h *Hub) Forget(tx store.Tx, run token.Subject) error { return h.board.forget(tx, run) }
