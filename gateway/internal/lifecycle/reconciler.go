// Package lifecycle makes sandboxes be what their records say.
//
// Callers only record wishes. One worker for each sandbox compares the record with what the
// driver and the supervisor report, takes one step, and sleeps until any of the three changes.
// Every step may be repeated, so a gateway that is killed carries on where it was. Nothing
// is ever started again unless a person asks.
package lifecycle

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/openshell/openshell/gateway/internal/drivers"
	"github.com/openshell/openshell/gateway/internal/idle"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/keyring"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/sessions"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// Timing holds every bound on waiting.
type Timing struct {
	// Start is how long a new generation has to become ready.
	Start time.Duration
	// Reconnect is how long a supervisor that was ready may stay away.
	Reconnect time.Duration
	// Patience is how long anything waits for a supervisor that should answer at once.
	Patience time.Duration
	// StopGrace is how long processes have between SIGTERM and SIGKILL on a stop.
	StopGrace time.Duration
	// Client is how long a throwaway sandbox waits for its client to attach, or to read why it failed.
	Client time.Duration
}

// DefaultTiming is what a gateway uses.
func DefaultTiming() Timing {
	return Timing{Start: time.Minute, Reconnect: 5 * time.Minute, Patience: 5 * time.Second, StopGrace: 10 * time.Second, Client: time.Minute}
}

// Config is what a reconciler needs.
type Config struct {
	DB       *store.DB
	Drivers  *drivers.Set
	Sessions *sessions.Hub
	Policies *policies.Keeper
	Journal  *journal.Journal
	Idle     *idle.Tracker
	Keyring  *keyring.Keyring
	// OuterProxy is handed to each supervisor at its start.
	OuterProxy *sessionv1.OuterProxy
	Timing     Timing
	Logger     *slog.Logger
}

// Reconciler owns the workers.
type Reconciler struct {
	Config
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	drivers map[string]*followed
	clients map[string]int // calls attached to each sandbox's main process
}

// Start takes up the stored sandboxes. When it returns, none claims to be ready without a supervisor.
func Start(ctx context.Context, config Config) (*Reconciler, error) {
	r := &Reconciler{Config: config, drivers: map[string]*followed{}, clients: map[string]int{}}
	r.ctx, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	// Until the first snapshot is in, the caller may give up.
	defer context.AfterFunc(ctx, r.stop)()
	builtIn := r.driverNamed(r.Drivers.BuiltIn.Name)
	watch, err := r.watchDriver(builtIn)
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("list the driver's sandboxes: %w", err)
	}
	var all []*store.Sandbox
	err = r.DB.Write(ctx, func(tx store.Tx) error {
		err := tx.Sandboxes(store.AllWorkspaces, "", "", func(s *store.Sandbox) bool {
			all = append(all, s)
			return true
		})
		for _, sandbox := range all {
			if err == nil && sandbox.Status().GetPhase() == gatewayv1.Phase_PHASE_READY {
				awaitSupervisor(sandbox)
				err = tx.PutSandbox(sandbox)
			}
		}
		return err
	})
	if err != nil {
		r.Close()
		return nil, err
	}
	r.follow(builtIn, watch)
	for _, sandbox := range all {
		r.adopt(sandbox.UID(), progress{run: sandbox.Run(), interrupted: sandbox.Stage == store.Planned})
	}
	return r, nil
}

// Adopt starts the worker of a sandbox that has just been stored.
func (r *Reconciler) Adopt(uid string) { r.adopt(uid, progress{}) }

func (r *Reconciler) adopt(uid string, known progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() == nil {
		w := &worker{Reconciler: r, uid: uid, progress: known, release: r.Idle.Hold(), unattendedSince: time.Now()}
		r.running.Go(w.run)
	}
}

// Close stops reconciling and leaves every sandbox as it is.
func (r *Reconciler) Close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.running.Wait()
}

// Attend notes a client of a sandbox's main process. When the client leaves for good, a
// sandbox that lives only for its client is deleted; a later client only looks on.
func (r *Reconciler) Attend(uid string) (leave func(forGood bool)) {
	first := r.countClient(uid, +1) == 1
	return func(forGood bool) {
		defer r.countClient(uid, -1)
		if !first || !forGood || r.ctx.Err() != nil {
			return
		}
		err := r.change(uid, func(_ store.Tx, sandbox *store.Sandbox) error {
			if sandbox.Resource.GetSpec().GetLifetime() == gatewayv1.Lifetime_LIFETIME_CLIENT {
				Delete(sandbox, "its client has gone")
			}
			return nil
		})
		if err != nil && r.ctx.Err() == nil {
			r.Logger.Error("cannot delete a sandbox whose client has gone", "uid", uid, "error", err)
		}
	}
}

func (r *Reconciler) countClient(uid string, change int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := r.clients[uid] + change
	if r.clients[uid] = count; count == 0 {
		delete(r.clients, uid)
	}
	if change != 0 {
		r.DB.Notify(store.SandboxTopic(uid))
	}
	return count
}

// change edits the current record, if there still is one.
func (r *Reconciler) change(uid string, edit func(store.Tx, *store.Sandbox) error) error {
	return r.DB.Write(r.ctx, func(tx store.Tx) error {
		sandbox, err := tx.Sandbox(uid)
		if sandbox == nil {
			return err
		}
		return Edit(tx, sandbox, func() error { return edit(tx, sandbox) })
	})
}
