package ocsf

import (
	"cmp"
	"slices"
	"strings"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// The classes that events have, by class_uid.
const (
	Base           = 0
	Process        = 1007
	Finding        = 2004
	Authentication = 3002
	Network        = 4001
	HTTP           = 4002
	Config         = 5019
	Lifecycle      = 6002
	API            = 6003
)

// The types of the findings that say that events are missing.
const (
	EventsDropped = "openshell.audit.events_dropped"
	UncleanEnd    = "openshell.audit.unclean_end"
)

// A Class is an OCSF event class.
type Class struct {
	// Short is how its log lines begin, in lower case.
	Short, Name, Category string
}

// Classes are by class_uid.
var Classes = map[uint32]Class{
	Base:           {"event", "Base Event", "Uncategorized"},
	Process:        {"proc", "Process Activity", "System Activity"},
	Finding:        {"finding", "Detection Finding", "Findings"},
	Authentication: {"auth", "Authentication", "Identity & Access Management"},
	Network:        {"net", "Network Activity", "Network Activity"},
	HTTP:           {"http", "HTTP Activity", "Network Activity"},
	Config:         {"config", "Device Config State Change", "Discovery"},
	Lifecycle:      {"lifecycle", "Application Lifecycle", "Application Activity"},
	API:            {"api", "API Activity", "Application Activity"},
}

// ClassOf returns an event's class_uid.
func ClassOf(event *auditv1.Event) uint32 {
	switch detail := event.GetDetail().(type) {
	case *auditv1.Event_Network:
		return Network
	case *auditv1.Event_Http:
		return HTTP
	case *auditv1.Event_Process:
		return Process
	case *auditv1.Event_Finding:
		return Finding
	case *auditv1.Event_Config:
		return Config
	case *auditv1.Event_Lifecycle:
		return Lifecycle
	case *auditv1.Event_Access:
		if detail.Access.GetLogin() {
			return Authentication
		}
		return API
	}
	return Base
}

// DecisionOf is nil unless the event is about traffic.
func DecisionOf(event *auditv1.Event) *auditv1.Decision {
	return cmp.Or(event.GetNetwork().GetDecision(), event.GetHttp().GetDecision())
}

func flowOf(event *auditv1.Event) *auditv1.Flow {
	return cmp.Or(event.GetNetwork().GetFlow(), event.GetHttp().GetFlow())
}

// VerdictOf covers logins and calls too.
func VerdictOf(event *auditv1.Event) auditv1.Verdict {
	switch access := event.GetAccess(); {
	case access == nil:
		return DecisionOf(event).GetVerdict()
	case access.GetDenied():
		return auditv1.Verdict_VERDICT_DENIED
	}
	return auditv1.Verdict_VERDICT_ALLOWED
}

// HostsOf returns the destination in lower case, and the address that was dialled for it.
func HostsOf(event *auditv1.Event) []string {
	hosts := []string{
		strings.ToLower(cmp.Or(flowOf(event).GetHost(), event.GetFinding().GetEvidence()["host"])),
		cmp.Or(event.GetNetwork().GetTransfer(), event.GetHttp().GetTransfer()).GetIp(),
	}
	return slices.DeleteFunc(hosts, func(host string) bool { return host == "" })
}

// userOf returns who acted or, for what a sandbox did, who created it.
func userOf(origin *auditv1.Origin, event *auditv1.Event) string {
	if origin.GetSource() == auditv1.Source_SOURCE_SANDBOX {
		return origin.GetCreator()
	}
	return cmp.Or(event.GetConfig().GetActor(), event.GetLifecycle().GetActor(), event.GetAccess().GetSubject())
}

// ActorsOf returns the people and programs that an event names.
func ActorsOf(origin *auditv1.Origin, event *auditv1.Event) []string {
	actors := []string{userOf(origin, event), DecisionOf(event).GetGrant().GetAuthor(), cmp.Or(flowOf(event).GetExecutable(), event.GetProcess().GetName())}
	return slices.DeleteFunc(actors, func(actor string) bool { return actor == "" })
}

// IsGap reports whether the event says that others are missing.
func IsGap(event *auditv1.Event) bool {
	kind := event.GetFinding().GetType()
	return kind == EventsDropped || kind == UncleanEnd
}
