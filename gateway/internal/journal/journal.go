// Package journal takes events to the audit service: the gateway's own, and supervisors'.
package journal

import (
	"context"
	"log/slog"
	"strconv"
	"time"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// appendTimeout bounds how long a change waits for its event to be stored.
const appendTimeout = 5 * time.Second

// Journal is safe for concurrent use.
type Journal struct {
	Audit  auditv1.AuditServiceClient
	Logger *slog.Logger
}

// Record stores one of the gateway's own events, about a sandbox or, if that is nil, the
// gateway as a whole. The change has been made by now, so a failure is only logged.
func (j Journal) Record(about *store.Sandbox, event *auditv1.Event) {
	origin := &auditv1.Origin{Workspace: store.AllWorkspaces, Source: auditv1.Source_SOURCE_GATEWAY}
	if about != nil {
		origin.Workspace, origin.SandboxUid, origin.SandboxName = about.Workspace, about.UID(), about.Name
	}
	ctx, cancel := context.WithTimeout(context.Background(), appendTimeout)
	defer cancel()
	if err := j.append(ctx, origin, []*auditv1.Event{event}); err != nil {
		j.Logger.Error("cannot store an event", "sandbox", origin.GetSandboxName(), "event", event.GetMessage(), "error", err)
	}
}

// RecordOnCommit is [Journal.Record] for an event that is true only if the transaction commits.
func (j Journal) RecordOnCommit(tx store.Tx, about *store.Sandbox, event *auditv1.Event) {
	tx.AfterCommit(func() { j.Record(about, event) })
}

// Report stores a supervisor's events under the origin that its token proves.
func (j Journal) Report(ctx context.Context, run token.Subject, sandboxName string, events []*auditv1.Event) error {
	return j.append(ctx, &auditv1.Origin{
		Workspace: run.Workspace, SandboxUid: run.SandboxUID, SandboxName: sandboxName,
		Source: auditv1.Source_SOURCE_SANDBOX, Stream: strconv.FormatInt(run.Generation, 10),
	}, events)
}

func (j Journal) append(ctx context.Context, origin *auditv1.Origin, events []*auditv1.Event) error {
	for _, event := range events {
		tidy(event)
	}
	_, err := j.Audit.AppendEvents(ctx, &auditv1.AppendEventsRequest{Origin: origin, Events: events})
	return fault.Passed("EVENTS_REFUSED", err)
}

// Lifecycle makes an event about a sandbox's life.
func Lifecycle(activity auditv1.Lifecycle_Activity, failed bool, message string) *auditv1.Event {
	severity := auditv1.Severity_SEVERITY_INFO
	if failed {
		severity = auditv1.Severity_SEVERITY_LOW
	}
	return &auditv1.Event{Severity: severity, Message: message, Detail: &auditv1.Event_Lifecycle{
		Lifecycle: &auditv1.Lifecycle{Activity: activity, Application: "sandbox", Failed: failed},
	}}
}

// Config makes an event about a change of policy or settings. The revision is the one that applies afterwards.
func Config(state, actor string, revision *gatewayv1.PolicyRevision, message string) *auditv1.Event {
	return &auditv1.Event{Severity: auditv1.Severity_SEVERITY_INFO, Message: message, Detail: &auditv1.Event_Config{
		Config: &auditv1.Config{State: state, Actor: actor, PolicyVersion: revision.GetVersion(), PolicyHash: revision.GetHash()},
	}}
}
