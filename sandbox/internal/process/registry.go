package process

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	"github.com/openshell/openshell/sandbox/internal/patience"
)

// An execution is a command with an id.
type execution struct {
	id, name           string
	fingerprint        [sha256.Size]byte
	terminal, detached bool
	console            *console
	// launched is closed once job is set. That stays nil if the command could not be started.
	launched chan struct{}
	job      *job

	// The registry's lock guards the rest.
	client  *client
	holder  string
	attempt uint64
	// awaited is set while a client is expected to come, or to come back.
	awaited bool
	// timer ends the wait for a client, or the time on the shelf.
	timer   *time.Timer
	shelved bool
	// size is the output that it holds on the shelf.
	size int
}

func (e *execution) status() *processv1.Status {
	c := e.console
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &processv1.Status{Id: e.id, Exit: c.exit, OutputStart: c.output.start(), OutputEnd: c.output.end, Attached: c.owner != nil, Detached: e.detached}
	if e.job != nil {
		s.Pid, s.HungUp = e.job.pid, e.job.hungUp.Load()
	}
	return s
}

// A registry holds the commands with ids: all that run or await a client, and the latest of the rest.
// Its lock is taken before a console's.
type registry struct {
	mu   sync.Mutex
	byID map[string]*execution
	// A stream of ordinary commands must not push out a detached one's result.
	ordinary, detached shelf
	// closed ends when the sandbox does.
	closed    context.Context
	setClosed func()
}

func newRegistry() *registry {
	r := &registry{byID: map[string]*execution{}, ordinary: shelf{maxBytes: maxOrdinaryBytes}, detached: shelf{maxBytes: maxDetachedBytes}}
	r.closed, r.setClosed = context.WithCancel(context.Background())
	return r
}

// startOnce returns the command that has e's id. If there is none, that is e, which start launches.
func (r *registry) startOnce(ctx context.Context, e *execution, start func() (*job, error)) (*execution, error) {
	e.launched, e.awaited, e.console = make(chan struct{}), !e.detached, newConsole(replayCapacity)
	e.console.ahead, e.console.reserved, e.console.inputClosed = replayCapacity, e.awaited, e.detached && !e.terminal
	e.console.settled = func(*processv1.Exit) { go r.locked(func() { r.shelveIfDone(e) }) }
	for {
		if added, err := r.add(e); err != nil {
			return nil, err
		} else if added {
			break
		}
		// The other start may yet fail, and leave the id free.
		if other, err := r.find(ctx, e.id); status.Code(err) != codes.NotFound {
			return other, err
		}
	}
	j, err := start()
	r.locked(func() {
		e.job = j
		close(e.launched)
		if err != nil {
			delete(r.byID, e.id)
		}
	})
	return e, err
}

func (r *registry) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *registry) add(e *execution) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byID[e.id] != nil {
		return false, nil
	}
	if len(r.byID)-len(r.ordinary.items)-len(r.detached.items) >= maxCommands {
		return false, errTooMany
	}
	r.byID[e.id] = e
	return true, nil
}

// find waits for a command that is being launched.
func (r *registry) find(ctx context.Context, id string) (*execution, error) {
	var e *execution
	for seen := e; ; seen = e {
		r.locked(func() { e = r.byID[id] })
		switch e {
		case nil:
			return nil, unknownID(id)
		case seen:
			return e, nil
		}
		select {
		case <-e.launched:
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
}

func unknownID(id string) error {
	return status.Errorf(codes.NotFound, "the sandbox knows no command with the id %.80q; it remembers the latest %d for an hour after their end, and none after a restart", id, maxShelved)
}

// attach makes a new client the only one.
func (r *registry) attach(e *execution, claim *processv1.Claim, request *processv1.Reattach) (*client, *processv1.Started, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, sameHolder := e.status(), claim.GetHolder() != "" && claim.GetHolder() == e.holder
	switch {
	case r.byID[e.id] != e:
		return nil, nil, unknownID(e.id)
	case sameHolder && claim.GetAttempt() <= e.attempt, !sameHolder && request.GetSameHolder():
		return nil, nil, errDisplaced
	case request.GetOffset() > now.GetOutputEnd():
		return nil, nil, status.Errorf(codes.OutOfRange, "the offset %d is beyond the command's %d bytes of output", request.GetOffset(), now.GetOutputEnd())
	}
	r.after(e, 0, nil)
	r.shelfOf(e).remove(e)
	started := &processv1.Started{Terminal: e.terminal, Detached: e.detached, HungUp: now.GetHungUp()}
	if claim.GetResumable() {
		started.Id = e.id
	}
	e.client = e.console.takeOver(request.GetOffset(), claim.GetResumable(), started)
	e.holder, e.attempt, e.awaited = claim.GetHolder(), claim.GetAttempt(), false
	return e.client, started, nil
}

// detach follows a client's leaving. If its stream broke, the command waits for it.
func (r *registry) detach(e *execution, k *client, broke bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.client != k {
		return
	}
	e.client = nil
	if e.awaited = broke && r.closed.Err() == nil; e.awaited {
		r.after(e, patience.Client, func() { r.abandon(e) })
	} else {
		r.abandon(e)
	}
}

func (r *registry) abandon(e *execution) {
	e.awaited = false
	if !e.detached && e.job != nil {
		e.job.hangUp()
	}
	e.console.release()
	r.shelveIfDone(e)
}

// after replaces a command's timer. The action runs under the lock; nil sets no timer.
func (r *registry) after(e *execution, wait time.Duration, action func()) {
	if e.timer != nil {
		e.timer.Stop()
		e.timer = nil
	}
	if action == nil {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		r.locked(func() {
			if e.timer == timer {
				action()
			}
		})
	})
	e.timer = timer
}

func (r *registry) shelfOf(e *execution) *shelf {
	if e.detached {
		return &r.detached
	}
	return &r.ordinary
}

func (r *registry) shelveIfDone(e *execution) {
	if e.shelved || e.awaited || e.client != nil || r.byID[e.id] != e || e.status().GetExit() == nil {
		return
	}
	r.after(e, patience.Result, func() { r.forget(e) })
	if oldest := r.shelfOf(e).add(e); oldest != nil {
		r.forget(oldest)
	}
}

func (r *registry) forget(e *execution) {
	r.after(e, 0, nil)
	r.shelfOf(e).remove(e)
	delete(r.byID, e.id)
}

// close lets no output wait any longer for a client that is away.
func (r *registry) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setClosed()
	for _, e := range r.byID {
		e.console.release()
	}
}
