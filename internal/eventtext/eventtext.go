// Package eventtext renders events as the one-line shorthand of `openshell logs`.
//
// Any string in an event may come from a workload. None can break the line or act on
// a terminal, and names, hosts and paths stay one word each, so they cannot pose as
// another field. Only the free text that ends a line may hold spaces and brackets.
package eventtext

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/openshell/openshell/internal/safetext"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// The format's own limits, in bytes before escaping.
const (
	maxReason  = 256
	maxMessage = 120
)

var severityTags = map[auditv1.Severity]string{
	auditv1.Severity_SEVERITY_LOW:      "[LOW]",
	auditv1.Severity_SEVERITY_MEDIUM:   "[MED]",
	auditv1.Severity_SEVERITY_HIGH:     "[HIGH]",
	auditv1.Severity_SEVERITY_CRITICAL: "[CRIT]",
	auditv1.Severity_SEVERITY_FATAL:    "[FATAL]",
}

var actions = map[auditv1.Verdict]string{
	auditv1.Verdict_VERDICT_ALLOWED: "ALLOWED",
	auditv1.Verdict_VERDICT_AUDITED: "ALLOWED",
	auditv1.Verdict_VERDICT_DENIED:  "DENIED",
}

// Entry is an event in the parts of a log line. Its strings are already escaped.
type Entry struct {
	UnixMilli int64  `json:"time_ms"`
	Source    string `json:"source"`
	Level     string `json:"level"`
	Target    string `json:"target"`
	Message   string `json:"message"`
}

// Render accepts any event, however incomplete.
func Render(event *auditv1.Event) Entry {
	entry := Entry{UnixMilli: max(event.GetTime().AsTime().UnixMilli(), 0), Source: "sandbox", Level: "OCSF", Target: "ocsf"}
	if event.GetOrigin().GetSource() == auditv1.Source_SOURCE_GATEWAY {
		entry.Source = "gateway"
	}
	if diagnostic := event.GetDiagnostic(); diagnostic != nil {
		entry.Level = label(auditv1.Level_name, int32(diagnostic.GetLevel()), "INFO")
		entry.Target = word(diagnostic.GetTarget())
		entry.Message = text(event.GetMessage())
	} else {
		entry.Message = shorthand(event)
	}
	return entry
}

// String returns the line, without a line break.
func (e Entry) String() string {
	return fmt.Sprintf("[%d.%03d] [%s] [%-5s] [%s] %s", e.UnixMilli/1000, e.UnixMilli%1000, e.Source, e.Level, e.Target, e.Message)
}

func shorthand(event *auditv1.Event) string {
	severity := cmp.Or(severityTags[event.GetSeverity()], "[INFO]")
	switch detail := event.GetDetail().(type) {
	case *auditv1.Event_Network:
		return network(detail.Network, severity, event.GetMessage())
	case *auditv1.Event_Http:
		return request(detail.Http, severity, event.GetMessage())
	case *auditv1.Event_Process:
		process, exit := detail.Process, ""
		if process.GetActivity() == auditv1.Process_ACTIVITY_TERMINATE {
			exit = fmt.Sprintf("[exit:%d]", process.GetExitCode())
		}
		return join("PROC:"+label(auditv1.Process_Activity_name, int32(process.GetActivity()), "OTHER"), severity,
			fmt.Sprintf("%s(%d)", word(process.GetName()), process.GetPid()), exit)
	case *auditv1.Event_Finding:
		context := []string{"type:" + word(detail.Finding.GetType())}
		evidence := detail.Finding.GetEvidence()
		for _, key := range slices.Sorted(maps.Keys(evidence)) {
			context = append(context, word(key)+":"+word(evidence[key]))
		}
		return join("FINDING:CREATE", severity, title(event.GetMessage()), bracket(context...))
	case *auditv1.Event_Config:
		return change(detail.Config, severity, event.GetMessage())
	case *auditv1.Event_Lifecycle:
		outcome := "success"
		if detail.Lifecycle.GetFailed() {
			outcome = join("failure", bracket(tagged("reason", text(safetext.Clip(event.GetMessage(), maxReason)))))
		}
		return join("LIFECYCLE:"+label(auditv1.Lifecycle_Activity_name, int32(detail.Lifecycle.GetActivity()), "OTHER"), severity,
			text(detail.Lifecycle.GetApplication()), outcome)
	}
	return join("EVENT", severity, text(event.GetMessage()))
}

func change(event *auditv1.Config, severity, message string) string {
	var context []string
	if auto := event.GetAutoApproval(); auto != nil {
		context = []string{"auto:true", "source:" + word(auto.GetSource()), "prover_delta:empty", "resolved_from:" + word(auto.GetResolvedFrom())}
	}
	if n := event.GetPolicyVersion(); n != 0 {
		context = append(context, fmt.Sprintf("version:v%d", n))
	}
	return join("CONFIG:"+word(strings.ToUpper(event.GetState())), severity, text(message), bracket(tagged("chunk", word(event.GetProposalId()))),
		bracket(append(context, tagged("hash", word(event.GetPolicyHash())))...))
}

func network(event *auditv1.Network, severity, message string) string {
	flow, decision := event.GetFlow(), event.GetDecision()
	// The verdict has had its line.
	if transfer := event.GetTransfer(); transfer != nil {
		return join("NET:"+label(auditv1.Network_Activity_name, int32(event.GetActivity()), "OTHER"), severity, caller(flow), authority(flow, 0), rule(decision),
			fmt.Sprintf("[sent:%d received:%d]", transfer.GetBytesSent(), transfer.GetBytesReceived()), bracket(tagged("msg", text(safetext.Clip(message, maxMessage)))))
	}
	// Without a verdict, as after a failed dial, only the message says what happened.
	note := ""
	if actions[decision.GetVerdict()] == "" {
		note = bracket(tagged("msg", text(safetext.Clip(cmp.Or(message, decision.GetReason()), maxMessage))))
	}
	return join("NET:"+label(auditv1.Network_Activity_name, int32(event.GetActivity()), "OTHER"), severity,
		actions[decision.GetVerdict()], caller(flow), authority(flow, 0), rule(decision), reason(decision, cmp.Or(decision.GetReason(), message)), note)
}

func request(event *auditv1.Http, severity, message string) string {
	flow, decision := event.GetFlow(), event.GetDecision()
	method := cmp.Or(word(event.GetMethod()), "UNKNOWN")
	why := cmp.Or(decision.GetReason(), message)
	if decision.GetEngine() == "l7" && !strings.HasPrefix(why, "L7_REQUEST ") {
		why = fmt.Sprintf("L7_REQUEST deny %s %s%s reason=%s", method, authority(flow, 0), word(event.GetPath()), why)
	}
	// The scheme is http inside TLS too: scripts match that form.
	url := "http://" + authority(flow, 80) + word(event.GetPath())
	return join("HTTP:"+method, severity, actions[decision.GetVerdict()], method, url, rule(decision), reason(decision, why))
}

func caller(flow *auditv1.Flow) string {
	if flow.GetExecutable() == "" {
		return ""
	}
	return fmt.Sprintf("%s(%d) ->", word(flow.GetExecutable()), flow.GetPid())
}

func authority(flow *auditv1.Flow, impliedPort uint32) string {
	host := word(flow.GetHost())
	if flow.GetPort() == 0 || flow.GetPort() == impliedPort {
		return bracketIPv6(flow.GetHost(), host)
	}
	return bracketIPv6(flow.GetHost(), host) + ":" + strconv.FormatUint(uint64(flow.GetPort()), 10)
}

// bracketIPv6 brackets only a real address: a host named "policy:x" must not become a tag.
func bracketIPv6(host, escaped string) string {
	if strings.Contains(host, ":") && net.ParseIP(host) != nil {
		return "[" + escaped + "]"
	}
	return escaped
}

func rule(decision *auditv1.Decision) string {
	if decision.GetEngine() == "" && decision.GetRule() == "" {
		return ""
	}
	return bracket("policy:"+cmp.Or(word(decision.GetRule()), "-"), "engine:"+cmp.Or(word(decision.GetEngine()), "-"))
}

func reason(decision *auditv1.Decision, why string) string {
	switch decision.GetVerdict() {
	case auditv1.Verdict_VERDICT_AUDITED:
		return "[audit:would_deny]"
	case auditv1.Verdict_VERDICT_DENIED:
		return bracket(tagged("reason", text(safetext.Clip(why, maxReason))))
	}
	return ""
}

// label returns an enum value's name without its prefix.
func label(names map[int32]string, value int32, fallback string) string {
	if _, name, ok := strings.Cut(names[value], "_"); ok && value != 0 {
		return name
	}
	return fallback
}
