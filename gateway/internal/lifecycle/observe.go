package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/sessions"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/safetext"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// maxWarnings bounds what a supervisor can add to a record.
const maxWarnings = 64

// observe brings the record of a launched generation in line with what its supervisor and driver say.
func (w *worker) observe(read *store.Sandbox) error {
	if err := w.confirmAbsence(read.Run()); err != nil {
		return err
	}
	// In this order, an instance that has ended is seen together with its supervisor's last words.
	running, instance := w.driver.instances.mayRun(read.Run()), w.driver.instances.of(read.Run())
	view, err := w.Sessions.Look(w.ctx, read.Run())
	if err != nil {
		return err
	}
	reason, cause := w.failure(read, view, running, instance)
	if view.Status.GetConfinement() != nil {
		w.restarts = 0
	} else if !running && w.progress.interrupted && w.restarts < maxRestarts && view.Status.GetFailure() == "" {
		if err := w.closeStream(read); err != nil {
			return err
		}
		return w.startAgain(read)
	}
	news := view.Status != nil && !proto.Equal(view.Status, w.progress.recorded)
	// A sandbox serves on while its driver is away, but only the driver can say which limits it started with.
	ready := view.Ready() && running && (instance != nil || HasStarted(read)) && !view.Status.GetConfinement().GetMainNotLaunched()
	if !news && reason == "" && ready == (read.Status().GetPhase() == gatewayv1.Phase_PHASE_READY) {
		return nil
	}
	return w.advance(read, func(tx store.Tx, sandbox *store.Sandbox) error {
		if news {
			if err := policies.NoteStatus(tx, sandbox, view.Status); err != nil {
				return err
			}
			copyStatus(sandbox.Status(), view.Status, instance.GetWarnings())
			tx.AfterCommit(func() { w.progress.recorded = view.Status })
		}
		if (ready || view.Status.GetMainExit() != nil) && !HasStarted(sandbox) {
			sandbox.Status().Protection, sandbox.Status().MainStartTime = protection(view.Status.GetConfinement(), instance), timestamppb.Now()
			w.Journal.RecordOnCommit(tx, sandbox, journal.Lifecycle(auditv1.Lifecycle_ACTIVITY_START, false,
				fmt.Sprintf("generation %d started", sandbox.Run().Generation)))
		}
		switch {
		case view.Status.GetMainExit() != nil:
			w.mainEnded(tx, sandbox, view.Status.GetMainExit())
		case reason != "":
			w.fail(tx, sandbox, reason, cause)
		case ready:
			setPhase(sandbox, gatewayv1.Phase_PHASE_READY, "", "")
		case sandbox.Status().GetPhase() == gatewayv1.Phase_PHASE_READY:
			awaitSupervisor(sandbox)
		}
		return nil
	})
}

// HasStarted reports whether a sandbox's latest generation has ever been ready.
func HasStarted(sandbox *store.Sandbox) bool { return sandbox.Status().GetProtection() != nil }

// failure says why a generation cannot go on, if it cannot.
func (w *worker) failure(sandbox *store.Sandbox, view sessions.View, running bool, instance *driverv1.Instance) (reason, cause string) {
	switch {
	case view.Status.GetFailure() != "":
		return reasonFailed, view.Status.GetFailure()
	case !running:
		// The supervisor knows the cause better, and its last status may still be on the way.
		if !view.Connected() || w.passed(&w.progress.endedSince, w.Timing.Patience) {
			return reasonInstanceEnded, cmp.Or(instance.GetMessage(), "the sandbox's processes were ended from outside the gateway")
		}
	case view.Ready():
		w.progress.unreadySince = time.Time{}
	case !HasStarted(sandbox):
		if w.passed(&w.progress.unreadySince, w.Timing.Start) {
			return reasonTimedOut, fmt.Sprintf("the supervisor did not report the sandbox ready within %v", w.Timing.Start)
		}
	case w.passed(&w.progress.unreadySince, w.Timing.Reconnect):
		return reasonNotConnected, fmt.Sprintf("the supervisor did not come back within %v", w.Timing.Reconnect)
	}
	return "", ""
}

func (w *worker) mainEnded(tx store.Tx, sandbox *store.Sandbox, exit *processv1.Exit) {
	code, notLaunched := exit.GetCode(), exit.GetLaunchError() != ""
	phase, reason := gatewayv1.Phase_PHASE_COMPLETED, reasonCompleted
	if code != 0 {
		phase, reason = gatewayv1.Phase_PHASE_ERROR, reasonMainFailed
	}
	desired := store.Stopped
	// A throwaway that failed with nobody attached stays a while, like any that did not start, to say why.
	unheard := notLaunched && !sandbox.Workload.GetAwaitClient()
	if sandbox.Resource.GetSpec().GetLifetime() != gatewayv1.Lifetime_LIFETIME_UNSPECIFIED && !unheard {
		phase, desired = gatewayv1.Phase_PHASE_DELETING, store.Deleted
	}
	message := fmt.Sprintf("the main process exited with status %d", code)
	if notLaunched {
		message = "the main process could not be launched: " + safetext.Clip(exit.GetLaunchError(), maxMessageBytes)
	}
	finish(sandbox, desired)
	if desired == store.Stopped && !notLaunched {
		if when := planRestart(sandbox, code, time.Now()); when != "" {
			sandbox.Desired, message = store.Running, message+when
		}
	}
	setPhase(sandbox, phase, reason, message)
	sandbox.Status().ExitCode, sandbox.Status().NotLaunched = &code, notLaunched
	w.Journal.RecordOnCommit(tx, sandbox, journal.Lifecycle(auditv1.Lifecycle_ACTIVITY_STOP, code != 0, message))
}

func copyStatus(to *gatewayv1.SandboxStatus, from *sessionv1.Status, fromDriver []string) {
	to.PolicyVersion, to.PolicyGlobal, to.Warnings = from.GetPolicyVersion(), from.GetPolicyGlobal(), nil
	warnings := slices.Concat(fromDriver, from.GetWarnings())
	if cause := from.GetConfigError(); cause != "" {
		effect := "the previous one stays in force"
		if from.GetPolicyVersion() == 0 {
			effect = "all traffic is denied"
		}
		warnings = append([]string{fmt.Sprintf("the latest policy did not load, so %s: %s", effect, cause)}, warnings...)
	}
	if cause := from.GetCredentialsError(); cause != "" {
		warnings = append([]string{"the sandbox could not fetch its keys: " + cause}, warnings...)
	}
	for _, warning := range warnings[:min(len(warnings), maxWarnings)] {
		to.Warnings = append(to.Warnings, safetext.Clip(warning, maxMessageBytes))
	}
}

func protection(confinement *runtimev1.Confinement, instance *driverv1.Instance) *gatewayv1.Protection {
	limits := instance.GetLimits()
	p := &gatewayv1.Protection{
		LandlockAbi: confinement.GetLandlockAbi(),
		Skipped:     map[string]string{},
		Limits:      &gatewayv1.Limits{CpuMillis: limits.GetCpuMillis(), MemoryBytes: limits.GetMemoryBytes(), Processes: limits.GetProcesses()},
	}
	for _, rule := range confinement.GetApplied() {
		if rule.GetWritable() {
			p.ReadWrite = append(p.ReadWrite, rule.GetPath())
		} else {
			p.ReadOnly = append(p.ReadOnly, rule.GetPath())
		}
	}
	for _, skipped := range confinement.GetSkipped() {
		p.Skipped[skipped.GetPath()] = safetext.Clip(skipped.GetReason(), maxMessageBytes)
	}
	evidence := slices.Concat(instance.GetFenceEvidence(), confinement.GetFenceEvidence())
	for _, line := range evidence[:min(len(evidence), maxWarnings)] {
		p.FenceEvidence = append(p.FenceEvidence, safetext.Clip(line, maxMessageBytes))
	}
	return p
}
