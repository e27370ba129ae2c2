package proposals

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/settings"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func lasting(length time.Duration) Life { return Life{TTL: durationpb.New(length)} }

func allowing(paths ...string) string {
	return hostA + enforced + ", rules: [{allow: {method: GET, path: " + strings.Join(paths, "}}, {allow: {method: GET, path: ") + "}}]"
}

// inOffice runs a test whose clock moves only by [office.pass].
func inOffice(t *testing.T, name, document string, test func(*office)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(newOffice(t, document)) }) })
}

func (o *office) approveFor(id string, life Life) string {
	o.t.Helper()
	_, err := o.Approve(o.t.Context(), uid, id, "me", false, life)
	o.check(err)
	return id
}

// pass lets time go by, and then acts only if the expiry was scheduled, as the warden does.
func (o *office) pass(length time.Duration) {
	time.Sleep(length)
	o.write(func(tx store.Tx) error {
		if due, err := tx.TakeExpiry(o.sandbox.Scope(), time.Now()); err != nil || !due {
			return err
		}
		return Expire(tx, o.config.Policies, o.sandbox)
	})
}

func (o *office) own() (p *policy.Policy) {
	o.write(func(tx store.Tx) (err error) { p, err = policies.Own(tx, o.sandbox); return err })
	return p
}

func (o *office) setPolicy(p *policy.Policy) {
	o.change(policies.Change{Document: new(string(p.YAML()))})
}

// grants takes the paths that are allowed and, for an endpoint that is not inspected, the host's first label.
func (o *office) grants(want string) {
	o.t.Helper()
	have := map[string]bool{}
	for _, g := range proposal.Expirable(o.own()) {
		if _, path, inspected := strings.Cut(g.Request, "path="); inspected {
			have[strings.Trim(path, `"`)] = true
		} else {
			have[g.Host[:1]] = true
		}
	}
	if got := strings.Join(slices.Sorted(maps.Keys(have)), " "); got != want {
		o.t.Fatalf("the policy grants %q, want %q:\n%s", got, want, o.own().YAML())
	}
}

func (o *office) history(want string) {
	o.t.Helper()
	var lines []string
	o.write(func(tx store.Tx) error {
		return tx.DecisionsAfter(o.sandbox.Scope(), 0, func(_ int64, d *gatewayv1.ProposalDecision) bool {
			lines = append(lines, fmt.Sprint(d.GetAction(), ":", d.GetPolicyVersion()))
			return true
		})
	})
	if got := strings.Join(lines, " "); got != want {
		o.t.Fatalf("the history is %q, want %q", got, want)
	}
}

func TestExpirySurvivesEveryEdit(t *testing.T) {
	inOffice(t, "a round trip, a new name and a merge", rule("mine", hostB), func(o *office) {
		o.approveFor(o.submit(rule("r", hostA)), lasting(time.Hour))
		p := o.own()
		p.Rules = map[string]policy.Rule{"one": {Binaries: p.Rules["r"].Binaries, Endpoints: slices.Concat(p.Rules["r"].Endpoints, p.Rules["mine"].Endpoints)}}
		o.setPolicy(p)
		o.pass(time.Hour - time.Second)
		o.grants("a b")
		o.pass(time.Second)
		o.grants("b")
		o.pass(time.Hour)
		o.history("approved:2 expired:4")
	})
	inOffice(t, "a rollback before and after the end", "", func(o *office) {
		empty := o.own()
		o.approveFor(o.submit(rule("first", hostB)), lasting(time.Minute))
		o.approveFor(o.submit(rule("r", hostA)), lasting(time.Hour))
		approved := o.own()
		o.setPolicy(empty)
		o.pass(time.Minute)
		o.setPolicy(approved)
		o.grants("a")
		o.pass(time.Hour)
		o.grants("")
		o.setPolicy(approved)
		o.grants("")
	})
	inOffice(t, "a rollback after a narrower approval that lasts", "", func(o *office) {
		o.approveFor(o.submit(rule("r", hostA)), lasting(time.Hour))
		wide := o.own()
		o.pass(time.Hour)
		o.approve(o.submit(rule("narrow", allowing("/x"))))
		o.setPolicy(wide)
		o.grants("")
	})
	inOffice(t, "a global policy", "", func(o *office) {
		o.approveFor(o.submit(rule("r", hostA)), lasting(time.Hour))
		o.write(func(tx store.Tx) error {
			_, err := o.config.Policies.Admit(tx, policies.Change{Document: new("version: 1")})
			return err
		})
		o.pass(time.Hour)
		o.grants("")
	})
}

func TestWhatOutlastsAnApproval(t *testing.T) {
	curl := []string{"/usr/bin/curl"}
	inOffice(t, "what a person wrote before", rule("mine", allowing("/x")), func(o *office) {
		o.approveFor(o.submit(rule("r", allowing("/x", "/y"))), lasting(time.Hour))
		o.pass(time.Hour)
		o.grants("/x")
		if _, lingers := o.own().Rules["r"]; lingers {
			o.t.Error("the rule lingers")
		}
	})
	inOffice(t, "what a person names, before or after its end", "", func(o *office) {
		o.approveFor(o.submit(rule("r", allowing("/x", "/y", "/z"))), lasting(time.Hour))
		o.approveFor(o.submit(rule("other", hostB)), lasting(time.Hour))
		o.change(policies.Change{Update: &policy.Update{RuleName: "r", Binaries: curl, AddAllow: []string{"a.example.com:443:GET:/x"}}})
		o.pass(time.Hour)
		o.grants("/x")
		o.change(policies.Change{Update: &policy.Update{RuleName: "r", Binaries: curl, AddAllow: []string{"a.example.com:443:GET:/y"}}})
		o.change(policies.Change{Update: &policy.Update{Binaries: curl, AddEndpoints: []string{"b.example.com:443"}}})
		o.pass(time.Hour)
		o.grants("/x /y b")
	})
	inOffice(t, "a longer approval, in either order", "", func(o *office) {
		o.approveFor(o.submit(rule("r1", allowing("/w", "/x"))), lasting(time.Hour))
		o.approveFor(o.submit(rule("r2", allowing("/x", "/y"))), lasting(2*time.Hour))
		o.approveFor(o.submit(rule("r3", allowing("/y", "/z"))), lasting(time.Hour))
		o.pass(time.Hour)
		o.grants("/x /y")
		o.pass(time.Hour)
		o.grants("")
		o.history("approved:2 approved:3 approved:4 expired:5 expired:5 expired:6")
	})
	inOffice(t, "but not one that was withdrawn", "", func(o *office) {
		o.approveFor(o.submit(rule("r1", allowing("/x"))), lasting(time.Hour))
		o.reject(o.approve(o.submit(rule("r2", allowing("/x", "/y")))))
		o.grants("/x")
		o.pass(time.Hour)
		o.grants("")
	})
}

func TestAnApprovalCanBeMadeAgain(t *testing.T) {
	inOffice(t, "by its id, or from a new draft", "", func(o *office) {
		id := o.approveFor(o.submit(rule("r", hostA)), lasting(time.Hour))
		o.pass(time.Hour)
		o.approveFor(id, lasting(time.Hour))
		o.grants("a")
		o.pass(time.Hour)
		o.deny(rule("r", hostA))
		o.lists("r")
		_, err := o.ApproveAll(o.t.Context(), uid, "me", false, Life{})
		o.check(err)
		// The rule is now another approval's.
		o.reject(id)
		o.pass(time.Hour)
		o.grants("a")
	})
	inOffice(t, "for more time, for less, and for good", "", func(o *office) {
		id := o.approveFor(o.submit(rule("r", hostA)), lasting(time.Hour))
		o.approveFor(id, lasting(3*time.Hour))
		o.approve(id)
		o.pass(2 * time.Hour)
		o.grants("a")
		o.approveFor(id, Life{Permanent: true})
		o.pass(2 * time.Hour)
		o.grants("a")
		o.approveFor(id, lasting(time.Minute))
		o.pass(time.Minute)
		o.grants("")
		o.history("approved:2 renewed:3 renewed:4 renewed:5 expired:6")
	})
	inOffice(t, "with no time from approvals whose rules were removed", "", func(o *office) {
		empty := o.own()
		for _, paths := range [][]string{{"/x", "/y"}, {"/x", "/z"}} {
			o.approve(o.submit(rule("old", allowing(paths...))))
			o.setPolicy(empty)
		}
		id := o.approveFor(o.submit(rule("r", allowing("/x", "/y"))), lasting(time.Hour))
		o.approveFor(id, lasting(time.Minute))
		o.pass(time.Minute)
		o.grants("")
	})
	inOffice(t, "in auto mode", "", func(o *office) {
		o.set(settings.ApprovalMode, "auto")
		o.set(settings.DefaultTTL, "1h")
		for range 2 {
			o.deny(rule("r", hostA))
			o.grants("a")
			o.pass(time.Hour)
			o.grants("")
		}
	})
}

func TestALimitOpensNoFiles(t *testing.T) {
	inOffice(t, "", "version: 1\nfilesystem_policy: {read_only: [/usr]}", func(o *office) {
		paths := func() string {
			o.write(func(tx store.Tx) error { return o.config.Policies.FixWorkload(tx, o.sandbox) })
			return fmt.Sprint(o.sandbox.Workload.GetFiles())
		}
		before := paths()
		o.approve(o.submit(rule("r1", allowing("/x"))))
		o.approveFor(o.submit(rule("r2", allowing("/y")+", deny_rules: [{method: GET, path: /x}]")), lasting(time.Hour))
		o.pass(time.Hour)
		if after := paths(); len(o.own().Rules) != 2 || after != before {
			o.t.Errorf("the files were %s, and are %s under\n%s", before, after, o.own().YAML())
		}
	})
}

func TestSettingsBoundALife(t *testing.T) {
	inOffice(t, "", "", func(o *office) {
		for _, c := range []struct {
			usual, longest string
			life           Life
			want           string
		}{
			{"never", "never", Life{}, "lasts"},
			{"30m", "never", Life{}, "30m0s"},
			{"30m", "never", Life{Permanent: true}, "lasts"},
			{"never", "1d", Life{}, "24h0m0s"},
			{"2h", "1h", Life{}, "1h0m0s"},
			{"30m", "1h", lasting(time.Hour), "1h0m0s"},
			{"30m", "1h", lasting(time.Hour + 1), "refused"},
			{"30m", "1h", Life{Permanent: true}, "refused"},
			{"never", "never", lasting(0), "refused"},
			{"never", "never", lasting(-time.Hour), "refused"},
			{"never", "never", lasting(366 * 24 * time.Hour), "refused"},
			{"never", "never", Life{TTL: durationpb.New(time.Hour), Permanent: true}, "refused"},
		} {
			o.set(settings.DefaultTTL, c.usual)
			o.set(settings.MaxTTL, c.longest)
			got := "lasts"
			o.check(within(o.t.Context(), o.config.DB.Read, uid, func(k docket) error {
				end, err := k.endOf(c.life)
				if fault.InvalidRequest.Is(err) {
					got, err = "refused", nil
				} else if end != nil {
					got = time.Until(end.AsTime()).String()
				}
				return err
			}))
			if got != c.want {
				o.t.Errorf("%+v: %s", c, got)
			}
		}
	})
}

func TestAutoModeLeavesABoundedMemoryOfGrants(t *testing.T) {
	inOffice(t, "of those that expired", "", func(o *office) {
		o.set(settings.ApprovalMode, "auto")
		o.set(settings.DefaultTTL, "1h")
		past := make([]store.Atom, maxAutoGrants-2)
		for i := range past {
			past[i].Host = fmt.Sprint(i, ".example.com")
		}
		o.write(func(tx store.Tx) error {
			return tx.AddGrants(o.sandbox.Scope(), past, store.Provenance{Origin: string(policy.OriginApproval)})
		})
		o.deny(rule("r", hostA))
		o.grants("a")
		o.pass(time.Hour)
		o.deny(rule("next", hostB))
		o.lists("next")
		_, err := o.ApproveAll(o.t.Context(), uid, "me", false, Life{})
		o.check(err)
		o.grants("b")
	})
	inOffice(t, "of one short rule that multiplies out", "", func(o *office) {
		o.set(settings.ApprovalMode, "auto")
		var binaries, ports, paths []string
		for i := range 22 {
			binaries, ports, paths = append(binaries, fmt.Sprint("/bin/p", i)), append(ports, fmt.Sprint(8000+i)), append(paths, fmt.Sprint("/", i))
		}
		wide := strings.NewReplacer("{path: /usr/bin/curl}", strings.Join(binaries, ","), "port: 443", "ports: ["+strings.Join(ports, ",")+"]")
		o.submit(wide.Replace(rule("wide", allowing(paths...))))
		o.grants("")
		o.lists("wide")
	})
}

func TestACappedDefaultIsPointedOut(t *testing.T) {
	inOffice(t, "", "", func(o *office) {
		o.set(settings.DefaultTTL, "1h")
		for longest, warnings := range map[string]int{"59m": 1, "60m": 0, "never": 0} {
			o.set(settings.MaxTTL, longest)
			o.write(func(tx store.Tx) error {
				resolved, err := settings.Resolve(tx, o.sandbox.Scope())
				if len(resolved.GetWarnings()) != warnings {
					o.t.Errorf("under %s: %q", longest, resolved.GetWarnings())
				}
				return err
			})
		}
	})
}
