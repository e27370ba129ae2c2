package limits

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// maxUses bounds the sandboxes that are remembered. One that is forgotten costs a read and a write.
	maxUses = 16384
	// maxSlack bounds how much later than asked a sandbox is found idle.
	maxSlack     = time.Minute
	storeTimeout = 5 * time.Second
)

// uses spares the database: a use puts the deadline off by some slack more than it must, so later ones need not.
type uses struct {
	mu    sync.Mutex
	known map[string]use
}

type use struct {
	// timeout is zero for a sandbox without one.
	timeout time.Duration
	// covered is until when the stored deadline allows for a use.
	covered time.Time
}

func slack(timeout time.Duration) time.Duration { return min(timeout/4, maxSlack) }

// InUse keeps a sandbox from counting as idle until release is called.
func (w *Warden) InUse(run token.Subject) (release func()) {
	again := w.noteUse(run)
	if again.IsZero() {
		return func() {}
	}
	released, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for !again.IsZero() {
			select {
			case <-released:
				return
			case <-time.After(time.Until(again)):
				again = w.noteUse(run)
			}
		}
	}()
	return sync.OnceFunc(func() {
		close(released)
		<-ended
	})
}

// NoteEvents sees what a supervisor reports, for signs of use.
func (w *Warden) NoteEvents(run token.Subject, events []*auditv1.Event) {
	if slices.ContainsFunc(events, func(e *auditv1.Event) bool { return e.GetNetwork() != nil || e.GetHttp() != nil }) {
		w.noteUse(run)
	}
}

// noteUse returns when a use that lasts must be noted again, which is never without an idle timeout.
func (w *Warden) noteUse(run token.Subject) (again time.Time) {
	w.uses.mu.Lock()
	u, known := w.uses.known[run.SandboxUID]
	w.uses.mu.Unlock()
	if known && (u.timeout == 0 || time.Now().Before(u.covered)) {
		return u.covered
	}
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	var err error
	if !known {
		var sandbox *store.Sandbox
		if sandbox, err = w.config.DB.Sandbox(ctx, run.SandboxUID); sandbox != nil {
			u.timeout = sandbox.Resource.GetSpec().GetIdleTimeout().AsDuration()
		}
	}
	if u.timeout > 0 {
		u.covered = time.Now().Add(slack(u.timeout))
		err = w.config.DB.Write(ctx, func(tx store.Tx) error {
			return tx.PutOffDeadline(store.Deadline{Scope: store.Scope{Workspace: run.Workspace, ID: run.SandboxUID}, Kind: store.Idle, Due: u.covered.Add(u.timeout)})
		})
	}
	if err != nil {
		w.config.Logger.Warn("cannot note that a sandbox is in use", "uid", run.SandboxUID, "error", err)
		return time.Now().Add(retryDelay)
	}
	w.uses.mu.Lock()
	defer w.uses.mu.Unlock()
	if !known {
		makeRoom(w.uses.known, maxUses)
	}
	w.uses.known[run.SandboxUID] = u
	return u.covered
}
