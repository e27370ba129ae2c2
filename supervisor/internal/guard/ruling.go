package guard

import (
	"strings"

	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	"github.com/openshell/openshell/supervisor/internal/keys"
)

// The codes of refusals that do not come from the policy engine.
const (
	CodeUnreachable       = "upstream_unreachable"
	CodeBusy              = "too_many_connections"
	CodeAuthorityMismatch = "request_authority_mismatch"
	CodeMalformed         = "malformed_request"
	CodeHeadersTooLarge   = "request_headers_too_large"
	CodeUninspected       = "uninspected_credentials"
	CodeUnrecordable      = "audit_unavailable"
	CodeTLS               = "tls_handshake_failed"
)

// OwnerEngine is the engine of what the sandbox's owner opened by a flag or a command, not by a rule.
const OwnerEngine = "owner"

// maxFieldBytes bounds each string of an event that a workload can choose.
const maxFieldBytes = 1024

// Flow is who wants to reach what, however the wish arrived.
type Flow struct {
	Caller
	Host string
	Port uint16
}

// Ruling is one verdict. The log line and the workload's error both derive from it.
type Ruling struct {
	Flow
	policy.Decision
	// Revision is nil if no policy had a say.
	Revision *Revision
	// Tally is nil until the traffic has begun.
	Tally *Tally
	// Method is empty in a ruling on the connection as a whole.
	Method, Path string
	TLS          bool
	// Endpoint governs the request, if any does.
	Endpoint *policy.Endpoint
	// Override is the method that was refused, if the request only asked for it by an override.
	Override string
}

// Denied says whether the traffic must not go on.
func (r Ruling) Denied() bool { return r.Verdict == policy.Deny }

// Refuse returns the ruling turned into a denial by one of the supervisor's own checks.
func (r Ruling) Refuse(engine, code, reason string) Ruling {
	r.Verdict, r.Engine, r.Code, r.Cause, r.Reason = policy.Deny, engine, code, policy.Cause(code), reason
	return r
}

// Fail returns the ruling for traffic that policy allowed but that could not be carried.
func (r Ruling) Fail(code string, cause error) Ruling {
	return r.Refuse(r.Engine, code, cause.Error())
}

func (r Ruling) failed() bool {
	return r.Code == CodeUnreachable || r.Code == CodeBusy || r.Code == CodeTLS
}

// Record writes a ruling to the log.
func (g *Guard) Record(r Ruling) {
	if r.Code == CodeUnrecordable {
		return // the journal has counted it
	}
	if r.Denied() && g.OnDenial != nil {
		// First, so that whoever can read the denial can have its draft.
		g.OnDenial(r.denial())
	}
	g.journal.Record(r.event(auditv1.Network_ACTIVITY_OPEN))
}

// RecordMessage writes a ruling on a WebSocket message to the log, with nothing of the message.
func (g *Guard) RecordMessage(r Ruling) {
	g.recordAs(r, auditv1.Network_ACTIVITY_OTHER, "WebSocket message on "+r.Path)
}

// grant is nil unless something allowed the traffic.
func (r Ruling) grant() *auditv1.Grant {
	switch {
	case r.Engine == OwnerEngine:
		return &auditv1.Grant{Origin: OwnerEngine}
	case r.Denied() && !r.failed() || r.Grant.Binary == "":
		return nil
	}
	from := r.Revision.Engine.Provenance(r.Grant)
	if policy.IsProviderRule(r.Rule) {
		from = policy.Provenance{Origin: policy.OriginProfile, Author: r.Revision.Attachers[r.Rule]}
	}
	return &auditv1.Grant{Binary: r.Grant.Binary, Host: r.Grant.Host, Request: r.Grant.Request, Origin: string(from.Origin), Author: from.Author}
}

func (r Ruling) event(activity auditv1.Network_Activity) *auditv1.Event {
	clip := func(s string) string { return safetext.Clip(s, maxFieldBytes) }
	flow := &auditv1.Flow{Executable: clip(r.Executable), Pid: r.PID, Host: clip(r.Host), Port: uint32(r.Port)}
	if r.Method == "" && activity == auditv1.Network_ACTIVITY_OPEN {
		r.noteAncestors(flow)
	}
	decision := &auditv1.Decision{
		Rule: r.Rule, Engine: r.Engine, Reason: clip(r.Reason), Cause: string(r.Cause), Grant: r.grant(),
	}
	if r.Revision != nil {
		decision.Revision, decision.Global = r.Revision.Version, r.Revision.Global
	}
	event := &auditv1.Event{Severity: auditv1.Severity_SEVERITY_INFO}
	switch {
	case r.failed():
		activity, event.Severity, event.Message = auditv1.Network_ACTIVITY_FAIL, auditv1.Severity_SEVERITY_LOW, r.Reason
	case r.Denied():
		decision.Verdict, event.Severity = auditv1.Verdict_VERDICT_DENIED, auditv1.Severity_SEVERITY_MEDIUM
	case r.Verdict == policy.Audit:
		decision.Verdict = auditv1.Verdict_VERDICT_AUDITED
	default:
		decision.Verdict = auditv1.Verdict_VERDICT_ALLOWED
	}
	if r.Method == "" || r.failed() {
		event.Detail = &auditv1.Event_Network{Network: &auditv1.Network{Activity: activity, Flow: flow, Decision: decision, Transfer: r.Tally.transfer()}}
	} else {
		event.Detail = &auditv1.Event_Http{Http: &auditv1.Http{
			Flow: flow, Decision: decision, Method: clip(keys.Redact(r.Method)), Path: clip(r.Path), Tls: r.TLS, Transfer: r.Tally.transfer(),
		}}
	}
	return event
}

// LoggablePath returns the path of a request target that may be malformed, without
// the query, a login or a placeholder.
func LoggablePath(target string) string {
	if end := strings.IndexAny(target, "?#"); end >= 0 {
		target = target[:end]
	}
	if _, rest, absolute := strings.Cut(target, "://"); absolute && !strings.HasPrefix(target, "/") {
		_, path, _ := strings.Cut(rest, "/")
		target = "/" + path
	}
	return keys.Redact(target)
}
