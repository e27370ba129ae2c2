package supervisor

import (
	"context"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/internal/egress"
	"github.com/openshell/openshell/internal/proposal"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
	"github.com/openshell/openshell/supervisor/internal/advisor"
	"github.com/openshell/openshell/supervisor/internal/channel"
	"github.com/openshell/openshell/supervisor/internal/drafts"
	"github.com/openshell/openshell/supervisor/internal/guard"
	"github.com/openshell/openshell/supervisor/internal/journal"
	"github.com/openshell/openshell/supervisor/internal/keys"
	"github.com/openshell/openshell/supervisor/internal/session"
)

const ownAndApproved = `version: 1
network_policies:
  own: {binaries: [/bin/c], endpoints: [{host: own.example.com, port: 443}]}
  approved: {binaries: [/bin/c], endpoints: [{host: approved.example.com, port: 443}]}`

// unattended has no gateway and no runtime. Its lookups are made up, and nothing is dialled.
func unattended(link *session.Session) *supervisor {
	s := &supervisor{journal: journal.New(""), keys: &keys.Ring{}, session: link, drafts: drafts.NewTray(), channel: channel.New(channel.Config{})}
	s.advisor = advisor.New(link, s.journal)
	s.guard = guard.New(s.journal, egress.Resolver{Lookup: func(context.Context, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("192.88.99.1")}, nil
	}}, s.keys)
	boot := time.Now()
	s.loaded.clock.read = func() (time.Time, time.Duration) { return time.Now(), time.Since(boot) }
	return s
}

func (s *supervisor) admits(ctx context.Context, label string) bool {
	pass, _ := s.guard.Admit(ctx, guard.Flow{Caller: guard.Caller{Executable: "/bin/c"}, Host: label + ".example.com", Port: 443})
	if pass != nil {
		pass.Release()
	}
	return pass != nil
}

func TestARetainedPolicyLosesItsGrantsOnTime(t *testing.T) {
	link, err := session.New(&sessionv1.Bootstrap{GatewayAddress: "unix://" + t.TempDir() + "/absent"}, func(error) {})
	if err != nil {
		t.Fatal(err)
	}
	// A revision loads (=) or fails to (!), with that much life for the grant; time passes (+); and traffic is tried.
	for name, script := range map[string]string{
		"the failure says nothing of it": "=1m !never +59s both +1s own",
		"it was to be lengthened":        "=1m !1h +1m own =1h both",
		"it was to be shortened":         "=1h !1m !never +59s both +1s own !1h own",
		"it was to last":                 "=never !1m +59s both +1s own",
		"it had ended":                   "=1m +1m own !never own",
		"the gateway has disowned us":    "=1m disowned +1m none !never none",
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, ctx := unattended(link), t.Context()
				defer s.dropPolicy(ctx)
				for i, step := range strings.Fields(script) {
					length, _ := time.ParseDuration(step[1:])
					switch step[0] {
					case '=', '!':
						config := &sessionv1.Config{Revision: int64(i), Policy: map[byte]string{'=': ownAndApproved, '!': "version: 2"}[step[0]], RetainLastValid: true}
						if length > 0 {
							config.Grants = []*sessionv1.Grant{{
								Binary: "/bin/c", Host: "approved.example.com", Port: 443, Request: proposal.AnyTraffic, ExpireTime: timestamppb.New(time.Now().Add(length)),
							}}
						}
						s.Configure(ctx, config)
					case '+':
						time.Sleep(length)
						synctest.Wait()
					case 'd':
						s.dropPolicy(ctx)
					default:
						if own, approved := s.admits(ctx, "own"), s.admits(ctx, "approved"); own != (step != "none") || approved != (step == "both") {
							t.Fatalf("step %d: own is %t and approved is %t, want %s", i, own, approved, step)
						}
					}
				}
			})
		})
	}
}
