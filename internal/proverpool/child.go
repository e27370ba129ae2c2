package proverpool

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const defaultIdleLimit = 5 * time.Minute

// Child says how to run a prover for one gateway.
type Child struct {
	// Program returns the path of openshell-prover. It is asked at each start, so one that is installed later is found.
	Program func() (string, error)
	// Socket is a path in an owner-only folder.
	Socket string
	// Stderr takes its log.
	Stderr io.Writer
	// IdleLimit is optional. After so long without a call the prover is ended, to free its memory.
	IdleLimit time.Duration
}

// Spawn returns a pool of one prover, which a call starts if it is not running.
// It never outlives this process.
func Spawn(child Child, logger *slog.Logger) *Pool {
	child.IdleLimit = cmp.Or(child.IdleLimit, defaultIdleLimit)
	return &Pool{&keeper{Child: child}, logger}
}

// keeper has at most one process at a time.
type keeper struct {
	Child

	mu      sync.Mutex
	current *process
	calls   int
	idle    *time.Timer
	closed  bool
}

func (k *keeper) attempt(ctx context.Context, c *call) error {
	p, err := k.acquire()
	if err != nil {
		return err
	}
	defer k.release()
	if err := p.awaitReady(ctx); err != nil {
		return err
	}
	// The end of the process closes its connection, which cancels the call.
	err = c.invoke(ctx, p.conn)
	if code := status.Code(err); code != codes.Unavailable && (code != codes.Canceled || ctx.Err() != nil) {
		return err
	}
	// It has crashed, or is frozen or stopping.
	p.end()
	return status.Error(codes.Unavailable, p.cmd.ProcessState.String())
}

func (k *keeper) acquire() (*process, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed {
		return nil, status.Error(codes.Canceled, "the gateway is stopping; try again")
	}
	if k.current == nil || k.current.hasEnded() {
		p, err := start(k.Child)
		if err != nil {
			return nil, status.Error(codes.FailedPrecondition, err.Error())
		}
		k.current = p
	}
	k.calls++
	k.stopTimer()
	return k.current, nil
}

func (k *keeper) release() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.calls--; k.calls > 0 || k.closed {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(k.IdleLimit, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		// A call may have come while this waited for the lock.
		if k.idle == timer {
			k.current.end()
		}
	})
	k.idle = timer
}

func (k *keeper) stopTimer() {
	if k.idle != nil {
		k.idle.Stop()
		k.idle = nil
	}
}

func (k *keeper) explain(cause string) string {
	return fmt.Sprintf("openshell-prover keeps ending during this check (%s); see the gateway's log, and check that the machine has memory to spare", cause)
}

func (k *keeper) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.closed = true
	k.stopTimer()
	if k.current != nil {
		k.current.end()
	}
}
