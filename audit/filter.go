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

func matches(filter *auditv1.Filter, event *auditv1.Event) bool {
	level := cmp.Or(event.GetDiagnostic().GetLevel(), auditv1.Level_LEVEL_INFO)
	switch {
	case filter.GetSince() != nil && event.GetTime().AsTime().Before(filter.GetSince().AsTime()),
		len(filter.GetSources()) > 0 && !slices.Contains(filter.GetSources(), event.GetOrigin().GetSource()),
		filter.GetLevel() != auditv1.Level_LEVEL_UNSPECIFIED && level > filter.GetLevel(),
		filter.GetDeniedOnly() && !denied(event):
		return false
	}
	return true
}
