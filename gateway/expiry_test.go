package gateway

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/pgtest"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// approveUntil stands in for a review, which needs a prover.
func (w *world) approveUntil(name, host string, end time.Time) {
	parsed, _, err := policy.Parse("", []byte(allowing(host)))
	w.behindTheAPI(name, func(tx store.Tx, sandbox *store.Sandbox) error {
		keeper := policies.Keeper{Journal: w.gateway.journal}
		_, err := keeper.Admit(tx, policies.Change{
			Sandbox: sandbox, From: policy.Provenance{Origin: policy.OriginApproval, Author: "approver", Expires: end},
			Approve: map[string]policy.Rule{host[:1]: must(parsed, err).Rules["web"]},
		})
		return err
	})
}

func (w *world) expiredOnce(name string, s *scriptedSupervisor, version int64) {
	w.t.Helper()
	config := s.configured(func(c *sessionv1.Config) bool { return c.GetPolicyVersion() >= version })
	w.want([]bool{strings.Contains(config.GetPolicy(), "brief.example.com"), strings.Contains(config.GetPolicy(), "mine.example.com")}, "[false true]")
	labels, events := w.events(name, "")
	first := slices.Index(labels, policies.GrantExpired)
	if first < 0 || slices.Contains(labels[first+1:], policies.GrantExpired) {
		w.t.Fatalf("want one expiry among %v", labels)
	}
	revision := w.policy(name, 0).GetRevision()
	w.want([]any{revision.GetVersion(), revision.GetAuthor(), events[first].GetConfig().GetPolicyVersion()}, []any{version, "expiry", version})
}

func TestAnExpiryIsRecordedAfterAnOutage(t *testing.T) {
	w := newWorld(t)
	s := w.running("lab", nil, allowing("mine.example.com"))
	end := time.Now().Add(500 * time.Millisecond)
	w.approveUntil("lab", "long.example.com", end.Add(time.Hour))
	w.approveUntil("lab", "brief.example.com", end)
	w.down()
	<-time.After(time.Until(end))
	w.up()
	w.expiredOnce("lab", s, 4)

	change := w.set("lab", w.policy("lab", 3).GetBase())
	w.want(change.GetUnchanged(), true)
	w.wantText(change.GetWarnings(), "rule b had from an approval expired")
	approvals := w.policy("lab", 0).GetApprovals()
	w.want([]any{len(approvals), approvals[0].GetRule(), approvals[0].GetApprover(), approvals[0].GetExpireTime().AsTime().Sub(end)}, "[1 l approver 1h0m0s]")
}

func TestReplicasRecordAnExpiryOnce(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "")
	// A world makes its own test parallel.
	t.Run("both are up", func(t *testing.T) {
		p := newPair(t, server, never)
		s := p.a.running("lab", nil, allowing("mine.example.com"))
		p.b.approveUntil("lab", "brief.example.com", time.Now().Add(500*time.Millisecond))
		p.b.expiredOnce("lab", s, 3)
	})
}

func TestSetPolicyIfRevision(t *testing.T) {
	w := newWorld(t)
	w.running("lab", nil, "")
	set := func(name string, revision int64, host string, validateOnly bool) (*gatewayv1.PolicyChange, error) {
		return w.SetPolicy(w.ctx, &gatewayv1.SetPolicyRequest{Scope: scope(name), Policy: allowing(host), IfRevision: &revision, ValidateOnly: validateOnly})
	}
	w.wantText(must(set("lab", 1, "tried.example.com", true)).GetEffective(), "tried.example.com")
	var racers sync.WaitGroup
	var winners atomic.Int32
	for _, host := range []string{"a", "b", "c", "d"} {
		racers.Go(func() {
			if _, err := set("lab", 1, host+".example.com", false); err == nil {
				winners.Add(1)
			} else {
				w.wantError(err, codes.Aborted, "at revision 2, not 1", "--if-revision 2")
			}
		})
	}
	racers.Wait()
	w.want([]any{winners.Load(), w.policy("lab", 0).GetRevision().GetVersion()}, "[1 2]")
	_, err := set("global", 1, "a.example.com", false)
	w.wantError(err, codes.Aborted, "no global policy")
	w.want(must(set("global", 0, "a.example.com", false)).GetRevision().GetVersion(), 1)
}
