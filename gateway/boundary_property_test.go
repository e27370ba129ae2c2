package gateway

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/gateway/internal/settings"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// someEndpoints overlap, so that removing one can widen another.
var someEndpoints = []string{
	readsA, writesA, sparesA, getsX, "host: a.example.com, port: 443",
	toB, `host: "*.example.com", port: 443`, toEvil,
}

// deeds are what a policy lets through, among a fixed few.
type deeds map[string]bool

// trafficOf asks the gates that a supervisor runs, some time from now, so that the prover is not its own judge. Nothing is resolved or dialled.
func trafficOf(w *world, config *sessionv1.Config, after time.Duration) deeds {
	options := gate.Options{Provenance: map[policy.Grant]policy.Provenance{}}
	over := map[policy.Grant]bool{}
	for _, g := range config.GetGrants() {
		grant := policy.Grant{Binary: g.GetBinary(), Host: g.GetHost(), Port: uint16(g.GetPort()), Request: g.GetRequest()}
		options.Provenance[grant] = policy.Provenance{Origin: policy.Origin(g.GetOrigin())}
		over[grant] = g.GetExpireTime() != nil && time.Until(g.GetExpireTime().AsTime()) < after
	}
	left := proposal.WithoutExpired(must(policy.ParseEffective("policy", []byte(config.GetPolicy()))), func(g policy.Grant) bool { return over[g] })
	engine, passed := must(gate.New(left, options)), deeds{}
	for _, host := range []string{"a.example.com", "b.example.com", "c.example.com", "evil.example.net"} {
		c := engine.Connect(w.ctx, gate.Flow{Binary: "/bin/x", Host: host, Port: 443})
		for _, address := range []string{"93.184.216.34", "10.1.2.3"} {
			for _, request := range []string{"GET /x", "GET /y", "POST /x", "DELETE /x"} {
				method, target, _ := strings.Cut(request, " ")
				if c.Vet([]netip.Addr{netip.MustParseAddr(address)}).Verdict == policy.Allow && c.Request(gate.Request{Method: method, Target: target}).Verdict != policy.Deny {
					passed[fmt.Sprint(request, " on ", host, " at ", address)] = true
				}
			}
		}
	}
	return passed
}

// A wanderer does things at random, and remembers what it has to hold the gateway to.
type wanderer struct {
	*world
	*rand.Rand
	ceilings map[string]deeds
	// could is what each sandbox could do when its traffic last ran, and couldForGood what of that was not to expire.
	could, couldForGood map[string]deeds
	names               []string
	// seen counts the kinds of outcome, to show that the walk is not idle.
	seen map[string]int
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func (w *wanderer) somePolicy(most int) string {
	endpoints := make([]string, w.IntN(most+1))
	for i := range endpoints {
		endpoints[i] = pick(w.Rand, someEndpoints)
	}
	return permitting(endpoints...)
}

func (w *wanderer) setBoundary(scope string) error {
	document := pick(w.Rand, []string{ceiling, ceiling, permitting(`host: "*.example.com", port: 443`), w.somePolicy(4)})
	_, err := w.bind(scope, document)
	if err == nil {
		w.ceilings[scope] = trafficOf(w.world, &sessionv1.Config{Policy: document}, 0)
	}
	return err
}

// decide acts on one of the sandbox's proposals, if it has any.
func (w *wanderer) decide(name string, act func(*gatewayv1.Proposal) error) error {
	if all := w.proposalsOf(name); len(all) > 0 {
		return act(pick(w.Rand, all))
	}
	return nil
}

func (w *wanderer) steps(name string) map[string]func() error {
	ignore := func(_ any, err error) error { return err }
	return map[string]func() error{
		"create": func() error {
			request := &gatewayv1.CreateSandboxRequest{SandboxId: fmt.Sprint("box", len(w.names)), Policy: w.somePolicy(2), Providers: []string{"key"}[:w.IntN(2)]}
			if len(w.names) == 4 {
				return nil
			}
			err := w.tryRequest(request)
			if err == nil {
				w.names = append(w.names, request.GetSandboxId())
			}
			return err
		},
		"set": func() error { return w.tryPolicy(named(name), w.somePolicy(3)) },
		"roll back": func() error {
			config, _ := w.told(name)
			old, err := w.GetPolicy(w.ctx, &gatewayv1.GetPolicyRequest{Scope: named(name), Version: 1 + w.Int64N(config.GetPolicyVersion())})
			if err != nil {
				return err
			}
			return w.tryPolicy(named(name), old.GetBase())
		},
		"add": func() error {
			return w.tryUpdate(name, &gatewayv1.UpdatePolicyRequest{AddEndpoints: []string{pick(w.Rand, []string{"a", "b", "c"}) + ".example.com:443"}, Binaries: []string{"/bin/x"}})
		},
		"remove": func() error {
			return w.tryUpdate(name, &gatewayv1.UpdatePolicyRequest{RemoveRules: []string{fmt.Sprint("r", w.IntN(2))}})
		},
		"attach":  func() error { return w.tryAttach(name) },
		"detach":  func() error { return w.tryDetach(name) },
		"profile": func() error { return ignore(w.tryProfile(pick(w.Rand, someEndpoints))) },
		"draft": func() error {
			return w.draft(w.driver.supervisor(w.get(name).GetUid()), pick(w.Rand, []string{getsX, toB, toEvil, "host: c.example.com, port: 443"}))
		},
		"approve": func() error {
			return w.decide(name, func(p *gatewayv1.Proposal) error { return w.tryApprove(name, p) })
		},
		"approve for a while": func() error {
			return w.decide(name, func(p *gatewayv1.Proposal) error {
				return w.tryApproveFor(name, p, time.Duration(1+w.IntN(2))*time.Hour)
			})
		},
		"approve all": func() error {
			return ignore(w.desk().ApproveAllProposals(w.ctx, &gatewayv1.ApproveAllProposalsRequest{Parent: named(name), IncludeFlagged: true}))
		},
		"reject": func() error {
			return w.decide(name, func(p *gatewayv1.Proposal) error {
				return ignore(w.desk().RejectProposal(w.ctx, &gatewayv1.RejectProposalRequest{Name: proposalName(name, p)}))
			})
		},
		"mode": func() error {
			return ignore(w.SetSetting(w.ctx, &gatewayv1.SetSettingRequest{Scope: named(name), Key: settings.ApprovalMode, Value: pick(w.Rand, []string{"auto", "manual"})}))
		},
		"global": func() error {
			if w.IntN(3) == 0 {
				return w.tryPolicy("global", w.somePolicy(1))
			}
			return ignore(w.DeleteGlobalPolicy(w.ctx, &gatewayv1.DeleteGlobalPolicyRequest{}))
		},
		"boundary": func() error {
			scope := pick(w.Rand, []string{parent, "global"})
			if w.IntN(3) > 0 {
				return w.setBoundary(scope)
			}
			delete(w.ceilings, scope)
			return ignore(w.unbind(scope))
		},
	}
}

// check holds each sandbox to this: whatever it can do beyond a boundary, now or after an expiry, it could do before, for good if it can now, and it is listed as outside.
func (w *wanderer) check(step string) {
	listed := w.outsiders()
	for _, name := range w.names {
		config, _ := w.told(name)
		if config.GetPolicyError() != "" {
			w.seen["stopped"]++
			continue
		}
		now := trafficOf(w.world, config, 0)
		can, forGood := maps.Clone(now), now
		if slices.ContainsFunc(config.GetGrants(), func(g *sessionv1.Grant) bool { return g.GetExpireTime() != nil }) {
			maps.Copy(can, trafficOf(w.world, config, time.Hour))
			forGood = trafficOf(w.world, config, 2*time.Hour)
			maps.Copy(can, forGood)
		}
		for scope, allowed := range w.ceilings {
			for deed := range can {
				if allowed[deed] {
					continue
				}
				if w.seen["outside"]++; !w.could[name][deed] || forGood[deed] && !w.couldForGood[name][deed] || !slices.Contains(listed, name) {
					w.t.Fatalf("after %s, %s can %s, which the boundary of %s does not allow; %v are listed as outside\n%s", step, name, deed, scope, listed, config.GetPolicy())
				}
			}
		}
		w.could[name], w.couldForGood[name] = now, forGood
	}
}

func TestNoSequenceOfOperationsLeavesASandboxOutsideABoundary(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("RAPID_SEED"), 10, 64)
	walks := uint64(3)
	if os.Getenv(databaseVariable) != "" {
		walks = 1
	}
	for walk := range walks {
		t.Run(fmt.Sprint(walk), func(t *testing.T) {
			w := &wanderer{
				world: newWorld(t, withProver(t)), Rand: rand.New(rand.NewPCG(seed, walk)),
				ceilings: map[string]deeds{}, could: map[string]deeds{}, couldForGood: map[string]deeds{},
				names: []string{"box0", "box1"}, seen: map[string]int{},
			}
			w.offer(sparesA, nil)
			w.running("box0", nil, permitting(toEvil, sparesA, writesA))
			w.running("box1", nil, permitting(writesA))
			w.want(w.tryAttach("box1"), nil)
			w.check("the start")
			must(w.bind(parent, ceiling))
			w.ceilings[parent] = trafficOf(w.world, &sessionv1.Config{Policy: ceiling}, 0)
			// Chance seldom stops a sandbox's traffic, so every other walk starts with that.
			if walk%2 == 0 {
				w.want(w.tryDetach("box1"), nil)
				w.check("the detach")
			}
			// Whatever the seed, it goes on until it has met both an acceptance and a refusal.
			for i := 0; i < 40 || w.seen[""] == 0 || w.seen["OUTSIDE_BOUNDARY"] == 0; i++ {
				if i == 1000 {
					t.Fatalf("the walk is idle: %v", w.seen)
				}
				name := pick(w.Rand, w.names)
				steps := w.steps(name)
				step := pick(w.Rand, slices.Sorted(maps.Keys(steps)))
				w.prover().down.Store(w.IntN(12) == 0)
				err := steps[step]()
				if w.prover().down.Store(false); broken(err) || status.Code(err) == codes.Aborted {
					t.Fatalf("%s on %s: %v", step, name, err)
				}
				w.seen[reasonOf(err)]++
				w.check(fmt.Sprintf("step %d (%s on %s)", i, step, name))
			}
			t.Log(w.seen)
		})
	}
}
