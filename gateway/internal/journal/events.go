package journal

import (
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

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
