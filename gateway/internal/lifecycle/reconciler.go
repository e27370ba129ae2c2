// Package lifecycle makes sandboxes be what their records say.
//
// Callers only record wishes. One worker for each sandbox compares the record with what the
// driver and the supervisor report, takes one step, and sleeps until any of the three changes.
// Every step may be repeated, so a gateway that is killed carries on where it was. Nothing
// is ever started again unless a person asks. Among replicas, a sandbox's worker is in the one
// that has claimed it.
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
	"github.com/openshell/openshell/gateway/internal/replicas"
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
	// Replica is nil in a gateway that has its database to itself.
	Replica *replicas.Member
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
	// term is what new workers run in. It has ended while this replica is unsure of its place.
	term    context.Context
	workers map[string]bool
}

// Start takes up the stored sandboxes, or a replica's share of them.
func Start(ctx context.Context, config Config) (*Reconciler, error) {
	r := &Reconciler{Config: config, drivers: map[string]*followed{}, clients: map[string]int{}, workers: map[string]bool{}}
	r.ctx, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	// Until the first snapshot is in, the caller may give up.
	defer context.AfterFunc(ctx, r.stop)()
	if builtIn := r.Drivers.BuiltIn; builtIn.DriverServiceClient != nil {
		driver := r.driverNamed(builtIn.Name)
		watch, err := r.watchDriver(driver)
		if err != nil {
			r.Close()
			return nil, fmt.Errorf("list the driver's sandboxes: %w", err)
		}
		r.follow(driver, watch)
	}
	if r.Replica != nil {
		r.running.Go(func() { r.Replica.InEachTerm(r.ctx, r.keepShare) })
		return r, nil
	}
	if err := r.takeAll(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// takeAll is for a gateway that is alone. When it returns, no sandbox claims to be ready without a supervisor.
func (r *Reconciler) takeAll(ctx context.Context) error {
	r.term = r.ctx
	var all []*store.Sandbox
	err := r.DB.Write(ctx, func(tx store.Tx) error {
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
		return err
	}
	for _, sandbox := range all {
		r.startWorker(sandbox.UID(), true)
	}
	return nil
}

// Adopt has this gateway reconcile a sandbox that the transaction stores.
func (r *Reconciler) Adopt(tx store.Tx, uid string) {
	if r.Replica != nil {
		tx.BeforeCommit(func() error { return tx.Claim(r.Replica.ID, uid) })
	}
	tx.AfterCommit(func() { r.startWorker(uid, false) })
}

// startWorker does nothing if the sandbox has one. An inherited sandbox had another before.
func (r *Reconciler) startWorker(uid string, inherited bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.workers[uid] || r.term == nil || r.term.Err() != nil {
		return
	}
	r.workers[uid] = true
	w := &worker{Reconciler: r, ctx: r.term, uid: uid, inherited: inherited, release: r.Idle.Hold(), unattendedSince: time.Now()}
	r.running.Go(func() {
		w.run()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.workers, uid)
	})
}

// Close stops reconciling and leaves every sandbox as it is.
func (r *Reconciler) Close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.running.Wait()
}

// change edits the current record, if there still is one.
func (r *Reconciler) change(ctx context.Context, uid string, edit func(store.Tx, *store.Sandbox) error) error {
	return r.DB.Write(ctx, func(tx store.Tx) error {
		sandbox, err := tx.Sandbox(uid)
		if sandbox == nil {
			return err
		}
		return Edit(tx, sandbox, func() error { return edit(tx, sandbox) })
	})
}
