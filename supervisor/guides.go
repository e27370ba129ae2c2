package supervisor

import (
	"context"

	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/supervisor/internal/advisor"
)

const advisorSetting = "agent_policy_proposals_enabled"

// firstGuides returns the guides that the workload starts with: many agents read them only then.
func (s *supervisor) firstGuides() map[string][]byte {
	s.loaded.mu.Lock()
	defer s.loaded.mu.Unlock()
	if s.loaded.guided = s.advisor.Enabled(); !s.loaded.guided {
		return nil
	}
	return advisor.Guides()
}

// updateGuides gives or takes the guides when the advisor is switched. The caller holds loaded.mu.
func (s *supervisor) updateGuides(ctx context.Context) {
	wanted := s.advisor.Enabled()
	if !s.loaded.runtimeReady || s.loaded.guided == wanted {
		return
	}
	request := &runtimev1.UpdateFilesRequest{Remove: []string{advisor.GuideDir}}
	if wanted {
		request.Write = advisor.Guides()
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if err := s.channel.UpdateFiles(ctx, request); err != nil {
		s.journal.Warn("advisor", "the guide files could not be changed; the next change of policy or settings tries again: "+err.Error())
		return
	}
	s.loaded.guided = wanted
}
