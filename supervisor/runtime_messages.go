package supervisor

import (
	"context"
	"fmt"
	"net"

	"github.com/openshell/openshell/internal/safetext"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const maxProcessNameBytes = 1024

// Ready comes again after every reattachment, with nothing new.
func (s *supervisor) Ready(confinement *runtimev1.Confinement) {
	s.ready.Do(func() {
		s.recordConfig("BUILT", auditv1.Severity_SEVERITY_INFO, nil, fmt.Sprintf("Landlock ruleset built [abi:%d rules_applied:%d skipped:%d]",
			confinement.GetLandlockAbi(), len(confinement.GetApplied()), len(confinement.GetSkipped())))
		for _, skipped := range confinement.GetSkipped() {
			s.journal.Finding("landlock-path-skipped", fmt.Sprintf("File rule for %s was skipped", skipped.GetPath()),
				map[string]string{"path": skipped.GetPath(), "reason": skipped.GetReason()})
		}
		go func() {
			s.loaded.mu.Lock()
			defer s.loaded.mu.Unlock()
			s.loaded.runtimeReady = true
			s.updateGuides(context.Background())
			warnings := s.policyWarnings(context.Background())
			s.session.Update(func(status *sessionv1.Status) {
				status.Confinement, status.Warnings = confinement, s.withHold(warnings)
			})
		}()
	})
}

func (s *supervisor) Connect(ctx context.Context, attempt *runtimev1.ConnectAttempt) (func(net.Conn), runtimev1.ConnectVerdict_Outcome) {
	ctx, release := s.memory.Admit(ctx)
	if release == nil {
		return nil, runtimev1.ConnectVerdict_OUTCOME_BUSY
	}
	carry, outcome := s.proxy.Open(ctx, attempt)
	if carry == nil {
		release()
		return nil, outcome
	}
	return func(conn net.Conn) {
		defer release()
		carry(conn)
	}, outcome
}

func (s *supervisor) Resolve(query []byte) []byte {
	answer, err := s.names.Answer(query)
	if err != nil {
		s.namesFull.Do(func() { s.journal.Warn("dns", err.Error()) })
	}
	return answer
}

func (s *supervisor) ProcessChanged(change *runtimev1.ProcessChange) {
	process := &auditv1.Process{
		Activity: auditv1.Process_ACTIVITY_LAUNCH, Name: safetext.Clip(change.GetName(), maxProcessNameBytes), Pid: change.GetPid(),
	}
	if change.GetReattached() {
		process.Activity = auditv1.Process_ACTIVITY_OPEN
	}
	severity := auditv1.Severity_SEVERITY_INFO
	if exit := change.GetExit(); exit != nil {
		process.Activity, process.ExitCode = auditv1.Process_ACTIVITY_TERMINATE, exit.GetCode()
		if exit.GetTimedOut() {
			severity = auditv1.Severity_SEVERITY_CRITICAL
		}
	}
	s.journal.Record(&auditv1.Event{Severity: severity, Detail: &auditv1.Event_Process{Process: process}})
}

func (s *supervisor) MainExited(exit *processv1.Exit) {
	// A job that leaves politely when it is cut short has not completed. The driver will say what happened.
	if s.interrupted.Load() {
		return
	}
	s.session.Update(func(status *sessionv1.Status) { status.MainExit = exit })
}
