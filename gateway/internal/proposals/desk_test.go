package proposals

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/settings"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	uid          = "u"
	hostA, hostB = "host: a.example.com, port: 443", "host: b.example.com, port: 443"
	enforced     = ", protocol: rest, enforcement: enforce"
)

// office is a real desk, store and keeper. Its prover is scripted, so that things can happen during a proof.
type office struct {
	*Desk
	auditv1.AuditServiceClient
	proverv1.ProverServiceClient
	t       *testing.T
	sandbox *store.Sandbox
	proving func() (decided bool)
}

func (*office) AppendEvents(context.Context, *auditv1.AppendEventsRequest, ...grpc.CallOption) (*auditv1.AppendEventsResponse, error) {
	return &auditv1.AppendEventsResponse{}, nil
}

func (o *office) CheckRisk(context.Context, *proverv1.CheckRiskRequest, ...grpc.CallOption) (*proverv1.RiskReport, error) {
	return &proverv1.RiskReport{Decided: o.proving == nil || o.proving()}, nil
}

func newOffice(t *testing.T, document string) *office {
	o := &office{t: t, sandbox: &store.Sandbox{
		Workspace: "default", Name: "box", Desired: store.Running, Stage: store.Launched, Resource: &gatewayv1.Sandbox{Uid: uid, Status: &gatewayv1.SandboxStatus{}},
	}}
	db, err := store.Open(t.Context(), t.TempDir()+"/gateway.db")
	o.check(err)
	t.Cleanup(func() { db.Close() })
	events, err := journal.Open(t.Context(), db, o, slog.Default())
	o.check(err)
	t.Cleanup(events.Close)
	o.Desk = New(Config{DB: db, Prover: o, Logger: slog.Default(), Policies: &policies.Keeper{Journal: events}})
	o.write(func(tx store.Tx) error { return tx.PutSandbox(o.sandbox) })
	o.change(policies.Change{Document: &document})
	o.set(settings.AdvisorEnabled, "true")
	return o
}

func (o *office) check(err error) {
	o.t.Helper()
	if err != nil {
		o.t.Fatal(err)
	}
}

func (o *office) write(act func(store.Tx) error) { o.check(o.config.DB.Write(o.t.Context(), act)) }

func (o *office) set(key, value string) {
	o.write(func(tx store.Tx) error { _, err := settings.Put(tx, o.sandbox.Scope(), key, &value); return err })
}

func (o *office) change(c policies.Change) {
	c.Sandbox, c.From.Origin = o.sandbox, policy.OriginUser
	o.write(func(tx store.Tx) error { _, err := o.config.Policies.Admit(tx, c); return err })
}

func rule(name string, endpoints ...string) string {
	return fmt.Sprintf("version: 1\nnetwork_policies: {%s: {binaries: [{path: /usr/bin/curl}], endpoints: [{%s}]}}", name, strings.Join(endpoints, "}, {"))
}

func (o *office) submit(document string) string {
	o.t.Helper()
	response, err := o.Submit(o.t.Context(), uid, &sessionv1.SubmitProposalsRequest{Rules: []string{document}})
	o.check(err)
	return response.GetAcceptedIds()[0]
}

func (o *office) deny(document string) {
	o.check(o.TakeDrafts(o.t.Context(), uid, []*sessionv1.Draft{{Rule: document}}))
}

func (o *office) approve(id string) string {
	_, err := o.Approve(o.t.Context(), uid, id, "me", false, Life{})
	o.check(err)
	return id
}

func (o *office) reject(id string) {
	_, err := o.Reject(o.t.Context(), uid, id, "me", "no")
	o.check(err)
}

func (o *office) lists(want ...string) {
	o.t.Helper()
	o.check(o.Refresh(o.t.Context(), uid))
	page, _, err := o.List(o.t.Context(), uid, pending, 0, 100, false)
	o.check(err)
	var names []string
	for _, p := range page.GetProposals() {
		names = append(names, p.GetRuleName())
	}
	if !slices.Equal(names, want) {
		o.t.Fatalf("%v are pending, want %v", names, want)
	}
}

func TestAutoModeOverrulesNoPerson(t *testing.T) {
	auto := func(o *office) { o.set(settings.ApprovalMode, "auto") }
	for name, c := range map[string]struct {
		document string
		object   func(*office)
	}{
		"a rule of their own removed": {rule("r", hostA), func(o *office) { o.change(policies.Change{Update: &policy.Update{RemoveRules: []string{"r"}}}) }},
		"one host removed": {"", func(o *office) {
			o.approve(o.submit(rule("r", hostB, hostA)))
			o.change(policies.Change{Update: &policy.Update{RemoveEndpoints: []string{"a.example.com:443"}}})
		}},
		"the name used again": {"", func(o *office) {
			o.reject(o.approve(o.submit(rule("r", hostA))))
			o.approve(o.submit(rule("r", hostB)))
		}},
		"a wildcard rejected": {"", func(o *office) { o.reject(o.submit(rule("r", "host: '*.example.com', port: 443"))) }},
		"the rejection trimmed": {"", func(o *office) {
			o.reject(o.submit(rule("r", hostA)))
			o.write(func(tx store.Tx) error { return tx.TrimProposals(o.sandbox.Scope(), store.Decided, 0, "") })
		}},
		"rejected during the proof": {"", func(o *office) {
			id := o.submit(strings.Replace(rule("r", hostA), "curl", "wget", 1))
			o.proving = func() bool { o.reject(id); return true }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOffice(t, c.document)
			c.object(o)
			auto(o)
			o.submit(rule("again", hostA))
			o.submit(rule("other", "host: example.org, port: 443"))
			o.lists("again")
		})
	}
}

func TestRejectionNeverClaimsToWithdrawWhatStays(t *testing.T) {
	o := newOffice(t, "")
	id := o.approve(o.submit(rule("r", hostA, hostB)))
	o.change(policies.Change{Update: &policy.Update{RemoveEndpoints: []string{"b.example.com:443"}}})
	if _, err := o.Reject(t.Context(), uid, id, "me", ""); !fault.InUse.Is(err) {
		t.Errorf("got %v", err)
	}
	o.change(policies.Change{Document: new(rule("renamed", hostA))})
	if change, err := o.Reject(t.Context(), uid, id, "me", ""); err != nil || !strings.Contains(fmt.Sprint(change.GetWarnings()), "still allow") {
		t.Errorf("got %v, %v", change, err)
	}
}

func TestReplacedDraftReturns(t *testing.T) {
	o := newOffice(t, rule("read", hostA+enforced+", access: read-only"))
	request := func(method string) string {
		return rule(method, hostA+enforced+", rules: [{allow: {method: "+method+", path: /x}}]")
	}
	o.deny(request("POST"))
	o.deny(request("DELETE"))
	o.submit(rule("write", hostA+enforced+", access: read-write"))
	last := o.submit(rule("wide", hostA+enforced+", access: read-write"))
	o.deny(request("POST"))
	o.lists("DELETE", "wide")
	o.reject(last)
	o.deny(request("POST"))
	o.lists("DELETE", "POST")
}

func TestApproveAllTakesNoFlagThatCameAfterTheListing(t *testing.T) {
	o := newOffice(t, "")
	o.submit(rule("harmless", hostA))
	o.lists("harmless")
	o.submit(rule("switched", hostA, "host: 10.0.0.5, port: 5432"))
	for _, want := range [][]string{{"switched"}, nil} {
		_, err := o.ApproveAll(t.Context(), uid, "me", true, Life{})
		o.check(err)
		o.lists(want...)
	}
}

func TestApprovalOpensNoFile(t *testing.T) {
	o := newOffice(t, "version: 1\nfilesystem_policy: {read_only: [/usr]}")
	opensEtc := func() bool {
		o.write(func(tx store.Tx) error { return o.config.Policies.FixWorkload(tx, o.sandbox) })
		return slices.ContainsFunc(o.sandbox.Workload.GetFiles().GetPaths(), func(r *runtimev1.PathRule) bool { return r.GetPath() == "/etc" })
	}
	if o.approve(o.submit(rule("r", hostA))); opensEtc() {
		t.Error("the approval opened /etc")
	}
	if o.change(policies.Change{Document: new(rule("own", hostB))}); !opensEtc() {
		t.Error("a rule of one's own brought no baseline")
	}
}

func TestWorkloadCannotRepeatAFailedProof(t *testing.T) {
	o, proofs := newOffice(t, ""), 0
	o.proving = func() bool { proofs++; return false }
	id := o.submit(rule("r", hostA))
	for range 3 {
		_, err := o.Follow(t.Context(), o.sandbox.Scope(), id, false)
		o.check(err)
	}
	if o.lists("r"); proofs != 2 {
		t.Errorf("%d proofs, want the workload's first and the reviewer's", proofs)
	}
}

func TestAPeekShowsAReviewerNothing(t *testing.T) {
	o := newOffice(t, "version: 1")
	o.submit(rule("read", hostA))
	o.lists("read")
	flagged := o.submit(rule("unread", "host: b.example.com, port: 5432"))
	o.check(o.Refresh(t.Context(), uid))
	for _, peek := range []bool{true, false} {
		page, _, err := o.List(t.Context(), uid, 0, 0, 100, peek)
		if o.check(err); len(page.GetProposals()) != 2 {
			t.Fatalf("peek=%v lists %v", peek, page)
		}
		if _, err := o.Resolve(t.Context(), uid, flagged[:safePrefix-1]); (err != nil) != peek {
			t.Errorf("after peek=%v a short prefix gives %v", peek, err)
		}
		all, err := o.ApproveAll(t.Context(), uid, "me", true, Life{})
		if o.check(err); (len(all.GetSkipped()) == 1) != peek {
			t.Errorf("after peek=%v these are skipped: %v", peek, all.GetSkipped())
		}
	}
}

func TestALateApprovalOverturnsNoRejection(t *testing.T) {
	o := newOffice(t, "version: 1")
	id := o.submit(rule("r", hostA))
	o.reject(id)
	if _, err := o.Approve(t.Context(), uid, id, "a program", true, Life{}); !fault.NotApprovable.Is(err) {
		t.Errorf("got %v", err)
	}
	o.approve(id)
	if again, err := o.Approve(t.Context(), uid, id, "a program", true, Life{}); !again.GetUnchanged() {
		t.Errorf("a repeated approval gives %v, %v", again, err)
	}
}
