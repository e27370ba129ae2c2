package lifecycle

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/sessions"
	"github.com/openshell/openshell/gateway/internal/store"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// drained asks the supervisor to leave, and reports whether it has or has had its time. It
// reports its last events before it closes its session, so the driver may then end it.
func (w *worker) drained(sandbox *store.Sandbox, view sessions.View) bool {
	var grace time.Duration
	// Starting means that a start overtook a stop.
	if phase := sandbox.Status().GetPhase(); phase == gatewayv1.Phase_PHASE_STOPPING || phase == gatewayv1.Phase_PHASE_STARTING {
		grace = w.Timing.StopGrace
	}
	p := &w.progress
	if !view.Connected() {
		left := p.told != "" || view.Status.GetFailure() != "" || !w.driver.instances.mayRun(sandbox.Run())
		return left || w.passed(&p.endingSince, w.Timing.Patience)
	}
	if p.told == "" || grace < p.grace {
		p.endingSince, p.grace, p.told = time.Now(), grace, ""
	}
	if p.told != view.ID {
		p.told = view.ID
		w.Sessions.Shutdown(w.ctx, view, p.grace)
	}
	return w.passed(&p.endingSince, p.grace+w.Timing.Patience)
}

// collect ends a generation's processes, and takes over the events that its supervisor could not deliver.
func (w *worker) collect(ctx context.Context, sandbox *store.Sandbox) error {
	if sandbox.Stage == store.Over {
		return nil
	}
	stream, err := w.driver.DrainSandbox(ctx, &driverv1.DrainSandboxRequest{Uid: w.uid, Generation: sandbox.Run().Generation})
	for batch := 0; err == nil; batch++ {
		var left *driverv1.DrainSandboxResponse
		if left, err = stream.Recv(); err == nil && batch >= w.progress.collected {
			if err = w.Journal.KeepLeftovers(ctx, sandbox.Run(), left.GetEvents()); err == nil {
				w.progress.collected++
			}
		}
	}
	// What a driver cannot hand over is recorded as a gap.
	if code := status.Code(err); errors.Is(err, io.EOF) || code == codes.Unimplemented || code == codes.NotFound || code == codes.Internal {
		return nil
	}
	return err
}

// noteGone is for the transaction that ends a generation. A workload may have run though it was never recorded as ready.
func (w *worker) noteGone(tx store.Tx, sandbox *store.Sandbox) error {
	if sandbox.Stage == store.Over {
		return nil
	}
	return w.Journal.NoteGone(tx, sandbox.Run(), HasStarted(sandbox))
}

// closeStream is for a generation that is replaced without a halt. The next start clears its spool.
func (w *worker) closeStream(sandbox *store.Sandbox) error {
	ctx, cancel := context.WithTimeout(w.ctx, driverTimeout)
	defer cancel()
	if err := w.collect(ctx, sandbox); err != nil {
		return err
	}
	return w.DB.Write(ctx, func(tx store.Tx) error { return w.noteGone(tx, sandbox) })
}

// halt has the driver end what is left of a generation.
func (w *worker) halt(sandbox *store.Sandbox) error {
	ctx, cancel := context.WithTimeout(w.ctx, driverTimeout)
	defer cancel()
	_, err := w.driver.StopSandbox(ctx, &driverv1.StopSandboxRequest{Uid: w.uid})
	if err == nil || status.Code(err) == codes.NotFound {
		err = w.collect(ctx, sandbox)
	}
	if err != nil {
		return w.cleanupFailed(sandbox, err)
	}
	return w.advance(sandbox, func(tx store.Tx, sandbox *store.Sandbox) error {
		if err := w.noteGone(tx, sandbox); err != nil {
			return err
		}
		sandbox.Stage = store.Over
		current := sandbox.Status()
		current.PolicyVersion, current.PolicyGlobal, current.DriverDetails = 0, false, nil
		stopping := current.GetPhase() == gatewayv1.Phase_PHASE_STOPPING
		if stopping {
			setPhase(sandbox, gatewayv1.Phase_PHASE_STOPPED, "", "")
		}
		// Only a stop gives grace, and a start may have overtaken it.
		if stopping || w.progress.grace > 0 {
			w.Journal.RecordOnCommit(tx, sandbox, journal.Lifecycle(auditv1.Lifecycle_ACTIVITY_STOP, false, "stopped"))
		}
		return w.Sessions.Forget(tx, sandbox.Run())
	})
}

// remove has the driver delete the sandbox. The record goes last, so an interrupted removal is repeated.
func (w *worker) remove(sandbox *store.Sandbox) error {
	ctx, cancel := context.WithTimeout(w.ctx, driverTimeout)
	defer cancel()
	err := w.collect(ctx, sandbox)
	if err == nil {
		_, err = w.driver.DeleteSandbox(ctx, &driverv1.DeleteSandboxRequest{Uid: w.uid})
	}
	message := "deleted"
	if err != nil {
		if !sandbox.Status().GetForced() || w.ctx.Err() != nil {
			return w.cleanupFailed(sandbox, err)
		}
		// Its supervisor, if it has one, ends the workload once it is disowned.
		message = "deleted by force, so its driver may still hold its files"
	}
	if why := sandbox.Status().GetMessage(); why != "" && sandbox.Status().GetReason() != reasonCleanupFailed {
		message += ": " + why
	}
	if err := w.DB.Write(w.ctx, func(tx store.Tx) error {
		if held, err := w.holds(tx); !held {
			return err
		}
		removed := journal.Lifecycle(auditv1.Lifecycle_ACTIVITY_REMOVE, false, message)
		return errors.Join(w.noteGone(tx, sandbox), w.Journal.RecordNow(tx, sandbox, removed), w.Sessions.Forget(tx, sandbox.Run()), tx.DeleteSandbox(sandbox))
	}); err != nil {
		return err
	}
	w.driver.instances.forget(w.uid)
	return nil
}

// cleanupFailed shows whoever waits for a stop or a delete why it takes long, and returns the cause.
func (w *worker) cleanupFailed(read *store.Sandbox, cause error) error {
	return errors.Join(cause, w.advance(read, func(_ store.Tx, sandbox *store.Sandbox) error {
		if phase := sandbox.Status().GetPhase(); phase == gatewayv1.Phase_PHASE_STOPPING || phase == gatewayv1.Phase_PHASE_DELETING {
			setPhase(sandbox, phase, reasonCleanupFailed, "that failed, and is being tried again: "+status.Convert(cause).Message()+
				". If its driver or engine is gone for good, `openshell sandbox delete --force` forgets it")
		}
		return nil
	}))
}
