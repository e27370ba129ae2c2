package audit

import (
	"cmp"
	"slices"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

func denied(event *auditv1.Event) bool {
	decision := cmp.Or(event.GetNetwork().GetDecision(), event.GetHttp().GetDecision())
	return decision.GetVerdict() == auditv1.Verdict_VERDICT_DENIED
}

// admitsLoss reports whether a sender's event says that others were dropped.
func admitsLoss(event *auditv1.Event) bool {
	return event.GetFinding().GetType() == "openshell.audit.events_dropped"
}

func failed(event *auditv1.Event) bool {
	return event.GetNetwork().GetActivity() == auditv1.Network_ACTIVITY_FAIL
}

func matches(filter *auditv1.Filter, event *auditv1.Event) bool {
	level := cmp.Or(event.GetDiagnostic().GetLevel(), auditv1.Level_LEVEL_INFO)
	switch {
	case filter.GetSince() != nil && event.GetTime().AsTime().Before(filter.GetSince().AsTime()),
		len(filter.GetSources()) > 0 && !slices.Contains(filter.GetSources(), event.GetOrigin().GetSource()),
		filter.GetLevel() != auditv1.Level_LEVEL_UNSPECIFIED && level > filter.GetLevel(),
		filter.GetDeniedOnly() && !denied(event) && !admitsLoss(event) && (!filter.GetWithFailures() || !failed(event)):
		return false
	}
	return true
}
