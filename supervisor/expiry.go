package supervisor

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
	"github.com/openshell/openshell/supervisor/internal/guard"
)

// expiryCheckEvery bounds how late a grant ends after a suspension or a step of the calendar, which timers do not notice.
const expiryCheckEvery = 250 * time.Millisecond

// watchGrants calls [supervisor.endGrants] once more of the policy's grants are over. It needs no gateway,
// and does nothing while none is to expire. The caller holds loaded.mu.
func (s *supervisor) watchGrants(ctx context.Context) {
	l := &s.loaded
	if l.watch != nil {
		l.watch.Stop()
	}
	over, next := l.clock.check(l.source)
	for len(over) > l.ended {
		s.endGrants(ctx, over)
		over, next = l.clock.check(l.source)
	}
	if next > 0 {
		l.watch = time.AfterFunc(min(next, expiryCheckEvery), func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			s.watchGrants(ctx)
		})
	}
}

// endGrants puts the policy in force again without those grants, which closes their connections. The caller holds loaded.mu.
func (s *supervisor) endGrants(ctx context.Context, over []*sessionv1.Grant) {
	l := &s.loaded
	next, engine, err := compile(l.source, s.hostAddress, over)
	switch l.ended = len(over); {
	case err != nil:
		failure, learned := safetext.Clip("after a grant expired: "+err.Error(), maxErrorBytes), l.learns()
		s.failClosed(ctx, l.version, failure)
		s.announceLearning(learned)
		s.session.Update(func(status *sessionv1.Status) {
			status.ConfigError, status.PolicyVersion, status.PolicyGlobal = failure, 0, false
		})
	case next.Hash() == l.policy.Hash():
		return
	default:
		l.policy, l.engine = next, engine
		s.guard.Load(ctx, guard.Revision{Version: l.version, Global: l.global, Engine: engine, Attachers: l.seen.GetAttachers()})
		s.recordConfig("GRANT_ENDED", auditv1.Severity_SEVERITY_INFO, &auditv1.Config{PolicyVersion: l.version, PolicyHash: l.source.GetPolicyHash()},
			"Approved access has expired, and is no longer in force")
	}
	s.sharePolicy()
}

// withSoonerEnds returns a retained configuration whose grants end no later than one that failed to load says.
// The gateway records their expiry at that time, so they must not outlive it.
func withSoonerEnds(retained, failed *sessionv1.Config) *sessionv1.Config {
	merged, places := proto.CloneOf(retained), map[policy.Grant]int{}
	for i, g := range merged.GetGrants() {
		places[grantOf(g)] = i
	}
	for _, g := range failed.GetGrants() {
		switch i, known := places[grantOf(g)]; {
		case g.GetExpireTime() == nil:
		case !known:
			merged.Grants = append(merged.Grants, g)
		case merged.GetGrants()[i].GetExpireTime() == nil || g.GetExpireTime().AsTime().Before(merged.GetGrants()[i].GetExpireTime().AsTime()):
			merged.Grants[i] = g
		}
	}
	return merged
}
