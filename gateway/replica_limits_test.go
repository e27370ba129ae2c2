package gateway

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/openshell/openshell/internal/pgtest"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func TestReplicasShareQuotasAndDeadlines(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "")

	t.Run("concurrent creates do not overshoot", func(t *testing.T) {
		p := newPair(t, server, never, forTenants(Tenants{Sandboxes: 5}))
		race := func(prefix string) int32 {
			var creates sync.WaitGroup
			var made atomic.Int32
			for i := range 16 {
				creates.Go(func() {
					spec := &gatewayv1.SandboxSpec{Limits: &gatewayv1.Limits{CpuMillis: 100}}
					if err := []*world{p.a, p.b}[i%2].tryCreate(fmt.Sprint(prefix, i), spec, ""); err == nil {
						made.Add(1)
					} else {
						p.a.wantError(err, codes.ResourceExhausted)
					}
				})
			}
			creates.Wait()
			return made.Load()
		}
		p.a.want(race("first"), 5)
		must(p.a.setQuota(parent, &gatewayv1.Allowance{Sandboxes: new(int64(0)), CpuMillis: new(int64(850))}))
		p.a.want(race("second"), 3)
	})
	t.Run("a new rate reaches the other", func(t *testing.T) {
		p := newPair(t, server, never)
		member := p.b.member(parent, "ann", asUser)
		_, err := member.quota(parent)
		must(p.a.setQuota(parent, &gatewayv1.Allowance{CallsPerSecond: new(int64(1))}))
		for err == nil {
			_, err = member.quota(parent)
		}
		p.a.want(status.Code(err), codes.ResourceExhausted)
	})
	t.Run("a deadline is met once, and an exec through the other is a use", func(t *testing.T) {
		p := newPair(t, server, never)
		s := p.a.running("attended", &gatewayv1.SandboxSpec{IdleTimeout: shortIdleTimeout}, "")
		stream := p.b.exec(p.b.ctx, "attended", startFrame)
		must(stream.Recv())
		uid := p.b.create("brief", &gatewayv1.SandboxSpec{Ttl: durationpb.New(3 * time.Second)}, "").GetUid()
		p.a.vanishes("brief")
		p.b.wantOneEvent("brief", uid, "EXPIRED")
		p.a.want(p.a.get("attended").GetStatus().GetPhase(), ready)
		p.b.finish(stream)
		p.a.reaches("attended", stopped)
		p.a.wantOneEvent("attended", s.uid(), "IDLE")
	})
}
