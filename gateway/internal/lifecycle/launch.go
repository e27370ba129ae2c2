package lifecycle

import (
	"context"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/store"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// maxRestarts keeps a driver that dies at every start from being tried for ever.
const maxRestarts = 3

// roomPatience, in multiples of [Timing.Start], lets an autoscaler add a node.
const roomPatience = 4

func (w *worker) planNext(tx store.Tx, sandbox *store.Sandbox) error {
	// The driver is ahead if the database was restored from a backup.
	sandbox.Status().Generation = max(sandbox.Status().GetGeneration(), w.driver.instances.generation(w.uid))
	noteRestart(sandbox)
	err := plan(tx, w.Policies, sandbox)
	if fault.StoredPolicy.Is(err) || fault.IsAboutBoundary(err) {
		w.fail(tx, sandbox, reasonConfiguration, err.Error())
		return nil
	}
	return err
}

func (w *worker) launch(sandbox *store.Sandbox) error {
	request, err := w.startRequest(sandbox)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(w.ctx, driverTimeout)
	defer cancel()
	instance, startErr := w.driver.StartSandbox(ctx, request)
	if w.ctx.Err() != nil {
		return w.ctx.Err()
	}
	if pause, waiting := roomAwaited(startErr); waiting {
		if !w.passed(&w.progress.waitingSince, roomPatience*w.Timing.Start) {
			w.alarm = time.Now().Add(pause)
			return w.advance(sandbox, func(_ store.Tx, sandbox *store.Sandbox) error {
				setPhase(sandbox, sandbox.Status().GetPhase(), reasonAwaitingRoom, status.Convert(startErr).Message())
				return nil
			})
		}
	} else if status.Code(startErr) == codes.Unavailable && !w.passed(&w.progress.unreadySince, w.Timing.Start) {
		w.progress.interrupted = true
		return startErr
	}
	if startErr == nil {
		w.driver.instances.noteStart(instance)
		// The supervisor's time to report begins now.
		w.progress.unreadySince = time.Time{}
	}
	return w.advance(sandbox, func(tx store.Tx, sandbox *store.Sandbox) error {
		if startErr != nil {
			w.fail(tx, sandbox, reasonStartFailed, status.Convert(startErr).Message())
		} else {
			sandbox.Stage, sandbox.Status().DriverDetails = store.Launched, instance.GetDetails()
			if current := sandbox.Status(); current.GetReason() == reasonAwaitingRoom {
				setPhase(sandbox, current.GetPhase(), "", "")
			}
		}
		return nil
	})
}

// roomAwaited recognises a driver that is well, and waits for a node or a volume. It returns when to ask again.
func roomAwaited(err error) (pause time.Duration, waiting bool) {
	answer := status.Convert(err)
	for _, detail := range answer.Details() {
		if retry, ok := detail.(*errdetails.RetryInfo); ok && answer.Code() == codes.Unavailable {
			return min(max(retry.GetRetryDelay().AsDuration(), firstRetry), slowestRetry), true
		}
	}
	return 0, false
}

// startAgain follows a start that the death of a driver or gateway cut short before anything
// ran. It takes a new generation, since a driver never starts one twice.
func (w *worker) startAgain(read *store.Sandbox) error {
	return w.advance(read, func(tx store.Tx, sandbox *store.Sandbox) error {
		sandbox.Stage = store.Planned
		sandbox.Status().Generation++
		tx.AfterCommit(func() { w.restarts++ })
		return w.Sessions.Forget(tx, read.Run())
	})
}

func (w *worker) startRequest(sandbox *store.Sandbox) (*driverv1.StartSandboxRequest, error) {
	run := sandbox.Run()
	runtime, supervisor, err := w.Keyring.Bootstraps(w.ctx, run)
	if err != nil {
		return nil, err
	}
	supervisor.SandboxName, supervisor.OuterProxy = sandbox.Name, w.OuterProxy
	return &driverv1.StartSandboxRequest{Spec: DriverSpec(sandbox), Generation: run.Generation, Runtime: runtime, Supervisor: supervisor}, nil
}

// fail ends a generation for a cause other than its main process.
func (w *worker) fail(tx store.Tx, sandbox *store.Sandbox, reason, message string) {
	finish(sandbox, store.Stopped)
	setPhase(sandbox, gatewayv1.Phase_PHASE_ERROR, reason, message)
	w.Journal.RecordOnCommit(tx, sandbox, journal.Lifecycle(auditv1.Lifecycle_ACTIVITY_STOP, true, message))
}
