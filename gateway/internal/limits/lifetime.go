package limits

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const (
	shortestLifetime, longestLifetime = time.Second, 365 * 24 * time.Hour
	// catchUp is how long, after an outage, supervisors and clients have to show that a sandbox is in use.
	catchUp = time.Minute
	// longestSleep bounds the delay after a suspension of the machine, which timers do not count.
	longestSleep = time.Minute
	retryDelay   = time.Second
	// deadlinesAtOnce bounds one transaction.
	deadlinesAtOnce = 64
)

func checkLifetimes(spec *gatewayv1.SandboxSpec) error {
	check := func(flag string, d *durationpb.Duration) error {
		if d != nil && (!d.IsValid() || d.AsDuration() < shortestLifetime || d.AsDuration() > longestLifetime) {
			return fault.InvalidRequest.New("%s is out of range; give between a second and 365 days, or leave it out for none", flag)
		}
		return nil
	}
	if d := spec.GetAskTimeout(); d != nil && (!d.IsValid() || d.AsDuration() < shortestLifetime || d.AsDuration() > proposal.LongestWait) {
		return fault.InvalidRequest.New("--ask-timeout is out of range; give between a second and an hour")
	}
	return cmp.Or(check("--ttl", spec.GetTtl()), check("--idle-timeout", spec.GetIdleTimeout()))
}

func startClocks(tx store.Tx, sandbox *store.Sandbox) error {
	spec, now := sandbox.Resource.GetSpec(), time.Now()
	if ttl := spec.GetTtl(); ttl != nil && isNew(sandbox) {
		due := now.Add(ttl.AsDuration())
		sandbox.Resource.ExpireTime = timestamppb.New(due)
		if err := tx.PutDeadline(store.Deadline{Scope: sandbox.Scope(), Kind: store.TTL, Due: due}); err != nil {
			return err
		}
	}
	if timeout := spec.GetIdleTimeout(); timeout != nil {
		// The slack stands in for the uses that a replica believes it has stored already.
		return tx.PutDeadline(store.Deadline{Scope: sandbox.Scope(), Kind: store.Idle, Due: now.Add(timeout.AsDuration() + slack(timeout.AsDuration()))})
	}
	return nil
}

// keepDeadlines sleeps until the first deadline. While there is none, only a notice wakes it.
func (w *Warden) keepDeadlines(ctx context.Context) {
	changed, stop := w.config.DB.Listen(store.DeadlineTopic)
	defer stop()
	release := func() {}
	defer func() { release() }()
	for awakeSince, holding := time.Now(), false; ; {
		next, err := w.meetDeadlines(ctx, awakeSince)
		if err != nil && ctx.Err() == nil {
			w.config.Logger.Warn("cannot end the sandboxes whose time is up; retrying", "error", err)
			awakeSince, next = time.Now(), time.Now().Add(retryDelay)
		}
		var alarm <-chan time.Time
		if next.IsZero() {
			release()
			release, holding = func() {}, false
		} else {
			alarm = time.After(min(time.Until(next), longestSleep))
			if !holding && w.StayUp != nil {
				release, holding = w.StayUp(), true
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-alarm:
		}
	}
}

// meetDeadlines returns when to look again, or zero if there is no deadline.
func (w *Warden) meetDeadlines(ctx context.Context, awakeSince time.Time) (next time.Time, err error) {
	err = w.config.DB.Read(ctx, func(tx store.Tx) error {
		first, err := tx.FirstDeadlines(1)
		if len(first) > 0 {
			next = first[0].Due
		}
		return err
	})
	if err != nil || next.IsZero() || next.After(time.Now()) {
		return next, err
	}
	// They are read again, since another replica may have met them or seen a use.
	return next, w.config.DB.Write(ctx, func(tx store.Tx) error {
		first, err := tx.FirstDeadlines(deadlinesAtOnce)
		for _, deadline := range first {
			if err == nil && !deadline.Due.After(time.Now()) {
				err = w.meet(tx, deadline, awakeSince)
			}
		}
		return err
	})
}

// meet removes a deadline that is due, or puts it off.
func (w *Warden) meet(tx store.Tx, deadline store.Deadline, awakeSince time.Time) error {
	sandbox, err := tx.Sandbox(deadline.ID)
	if err != nil {
		return err
	}
	if sandbox == nil || sandbox.Desired == store.Deleted || deadline.Kind == store.Idle && sandbox.Desired == store.Stopped {
		return tx.DeleteDeadline(deadline)
	}
	spec := sandbox.Resource.GetSpec()
	state, desired, why := "EXPIRED", store.Deleted, fmt.Sprintf("its ttl of %s is over", spec.GetTtl().AsDuration())
	if deadline.Kind == store.Idle {
		timeout := spec.GetIdleTimeout().AsDuration()
		if deadline.Due = heardSince(sandbox, awakeSince).Add(min(timeout, catchUp)); deadline.Due.After(time.Now()) {
			return tx.PutOffDeadline(deadline)
		}
		state, why = "IDLE", fmt.Sprintf("it was idle for %s", timeout)
		// One that is not to be kept goes with its main process.
		if spec.GetLifetime() == gatewayv1.Lifetime_LIFETIME_UNSPECIFIED {
			desired, sandbox.Status().IdleGeneration = store.Stopped, sandbox.Status().GetGeneration()
		}
	}
	if err := w.config.End(tx, sandbox, desired, state, why); err != nil {
		return err
	}
	return tx.DeleteDeadline(deadline)
}

// heardSince is since when a use of the sandbox would have been noticed.
func heardSince(sandbox *store.Sandbox, awakeSince time.Time) time.Time {
	// A main process that keeps failing must not keep its sandbox for ever.
	if status := sandbox.Status(); status.GetRestartStreak() > 0 && (status.GetNextRestartTime() != nil || status.GetPhase() == gatewayv1.Phase_PHASE_READY) {
		return awakeSince
	}
	if sandbox.Status().GetPhase() != gatewayv1.Phase_PHASE_READY {
		return time.Now()
	}
	if ready := sandbox.Status().GetTransitionTime().AsTime(); ready.After(awakeSince) {
		return ready
	}
	return awakeSince
}
