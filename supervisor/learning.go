package supervisor

import (
	"context"
	"slices"

	"github.com/openshell/openshell/internal/learning"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// learns reports whether the engine in force lets through what no rule covers. The caller holds mu.
func (l *loaded) learns() bool { return l.engine != nil && l.engine.Learns() }

// announceLearning records that learning has begun or ended, if it has. The caller holds loaded.mu.
func (s *supervisor) announceLearning(before bool) {
	switch now := s.loaded.learns(); {
	case now && !before:
		s.recordConfig(learning.Began, auditv1.Severity_SEVERITY_HIGH, nil, "Learning: traffic to public hosts is allowed without a rule")
	case before && !now:
		s.recordConfig(learning.Ended, auditv1.Severity_SEVERITY_MEDIUM, nil, "Learning has ended: only the rules allow traffic")
	}
}

// policyWarnings is what people should know of the policy in force. The caller holds loaded.mu.
func (s *supervisor) policyWarnings(ctx context.Context) []string {
	warnings := s.checkBinaries(ctx)
	if s.loaded.learns() {
		return slices.Insert(warnings, 0, learning.Warning)
	}
	return warnings
}
