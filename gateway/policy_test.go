package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	pending    = gatewayv1.RevisionState_REVISION_STATE_PENDING
	loaded     = gatewayv1.RevisionState_REVISION_STATE_LOADED
	failed     = gatewayv1.RevisionState_REVISION_STATE_FAILED
	superseded = gatewayv1.RevisionState_REVISION_STATE_SUPERSEDED
)

func allowing(host string) string {
	return "version: 1\nnetwork_policies:\n  web: {endpoints: [{host: " + host + ", port: 443}], binaries: [{path: /usr/bin/curl}]}\n"
}

func scope(name string) string {
	if name == "global" {
		return name
	}
	return named(name)
}

func (w *world) trySet(name, document string) (*gatewayv1.PolicyChange, error) {
	return w.SetPolicy(w.ctx, &gatewayv1.SetPolicyRequest{Scope: scope(name), Policy: document})
}

func (w *world) set(name, document string) *gatewayv1.PolicyChange {
	return must(w.trySet(name, document))
}

func adding(name, host string) *gatewayv1.UpdatePolicyRequest {
	return &gatewayv1.UpdatePolicyRequest{Scope: named(name), AddEndpoints: []string{host + ":443"}, Binaries: []string{"/usr/bin/curl"}}
}

func (w *world) policy(name string, version int64) *gatewayv1.Policy {
	return must(w.GetPolicy(w.ctx, &gatewayv1.GetPolicyRequest{Scope: scope(name), Version: version, IncludeGrants: true}))
}

func (w *world) wait(name string, version int64) (*gatewayv1.WaitPolicyRevisionResponse, error) {
	return w.WaitPolicyRevision(w.ctx, &gatewayv1.WaitPolicyRevisionRequest{Scope: named(name), Version: version})
}

// states lists revisions' states, newest first, through small pages.
func (w *world) states(name string) (states []gatewayv1.RevisionState) {
	for request := (&gatewayv1.ListPolicyRevisionsRequest{Scope: scope(name), PageSize: 2}); ; {
		page := must(w.ListPolicyRevisions(w.ctx, request))
		for _, revision := range page.GetRevisions() {
			states = append(states, revision.GetState())
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return states
		}
	}
}

func TestRevisionsFollowTheSupervisor(t *testing.T) {
	for mode, c := range map[string]struct {
		retain bool
		active int64
		second gatewayv1.RevisionState
	}{"fail_closed": {false, 0, superseded}, "retain_last_valid": {true, 2, loaded}} {
		t.Run(mode, func(t *testing.T) {
			w := newWorld(t, func(config *Config) { config.RetainLastValid = c.retain })
			w.running("lab", nil, "")
			w.set("lab", allowing("a.example.com"))
			result := must(w.wait("lab", 2))
			w.want([]any{result.GetRevision().GetState(), result.GetActiveVersion(), result.GetRevision().GetLoadTime() != nil}, []any{loaded, 2, true})

			w.set("lab", allowing(unloadable))
			result = must(w.wait("lab", 3))
			w.want([]any{result.GetRevision().GetLoadError(), result.GetActiveVersion()}, []any{"it will not load", c.active})
			w.want(w.states("lab"), []any{failed, c.second, superseded})
			w.wantText(w.get("lab").GetStatus().GetWarnings(), "did not load")

			// The same text again is a new attempt, and an old text is a rollback.
			w.want(w.set("lab", allowing(unloadable)).GetRevision().GetVersion(), 4)
			must(w.wait("lab", 4))
			w.set("lab", w.policy("lab", 2).GetBase())
			must(w.wait("lab", 5))
			w.want(w.states("lab"), []any{loaded, failed, failed, superseded, superseded})
		})
	}
}

func TestFailedRevisionThatLoadsLaterIsLoaded(t *testing.T) {
	w := newWorld(t)
	s := w.running("lab", nil, allowing(unloadable))
	w.want(w.states("lab"), []any{failed})
	s.report(func(s *sessionv1.Status) { s.ConfigError, s.PolicyVersion = "", 1 })
	w.until("lab", func(s *gatewayv1.SandboxStatus) bool { return s.GetPolicyVersion() == 1 })
	w.want(w.states("lab"), []any{loaded})
}

func TestPollModePushesNothing(t *testing.T) {
	w := newWorld(t, func(config *Config) { config.PollInterval = 3 * time.Second })
	s := w.running("lab", nil, "")
	w.set("lab", allowing("a.example.com"))
	w.set("lab", allowing("b.example.com"))
	w.events("lab", "") // a round trip through the session
	s.do(func() { w.want([]any{s.pushed, s.welcomes[0].GetPollInterval().AsDuration()}, "[0 3s]") })
	w.want(w.states("lab"), []any{pending, pending, loaded})
	s.load(must(sessionv1.NewSessionServiceClient(w.conn).GetConfig(s.alive, &sessionv1.GetConfigRequest{})))
	result := must(w.wait("lab", 2))
	w.want([]any{result.GetRevision().GetState(), result.GetActiveVersion()}, []any{superseded, 3})
	w.want(must(w.GetStatus(w.ctx, &gatewayv1.GetStatusRequest{})).GetConfigDeliveryMode(), "poll")
}

func TestRevisionOfAStoppedSandboxLoadsAtItsStart(t *testing.T) {
	w := newWorld(t)
	w.running("lab", nil, "")
	w.stop("lab")
	w.set("lab", allowing("a.example.com"))
	_, err := w.wait("lab", 2)
	w.wantError(err, codes.FailedPrecondition, "next start")
	w.start("lab")
	w.want(must(w.wait("lab", 2)).GetRevision().GetState(), loaded)
}

func TestAdmission(t *testing.T) {
	w := newWorld(t)
	w.running("lab", &gatewayv1.SandboxSpec{Mounts: []*gatewayv1.Mount{{HostPath: "/srv", Path: "/data"}}}, "")
	first := w.policy("lab", 0)
	w.want([]bool{strings.Contains(first.GetBase(), "/data"), strings.Contains(first.GetEffective(), "/data")}, "[false true]")
	w.want(w.set("lab", first.GetBase()).GetUnchanged(), true)
	w.wantText(w.set("lab", allowing("a.example.com")).GetPolicy(), "/var/log")

	var huge strings.Builder
	huge.WriteString("version: 1\nnetwork_policies:\n")
	for i := range 300 {
		fmt.Fprintf(&huge, "  r%d: {endpoints: [{host: a.example.com, port: 443}], binaries: [{path: /%s}]}\n", i, strings.Repeat("x", 1000))
	}
	for part, document := range map[string]string{
		"policy:1:":  "version: 2\n",
		"262144":     huge.String(),
		"sql cannot": "version: 1\nnetwork_policies: {g: {endpoints: [{host: a.example.com, port: 443, protocol: sql}]}}",
	} {
		for _, name := range []string{"lab", "global"} {
			_, err := w.trySet(name, document)
			w.wantError(err, codes.InvalidArgument, part)
		}
		_, err := w.CreateSandbox(w.ctx, &gatewayv1.CreateSandboxRequest{Parent: parent, SandboxId: "refused", Policy: document})
		w.wantError(err, codes.InvalidArgument, part)
	}
	_, err := w.trySet("lab", "")
	w.wantError(err, codes.InvalidArgument, "empty")
	_, err = w.trySet("lab", "version: 1\nlandlock: {compatibility: hard_requirement}")
	w.wantError(err, codes.InvalidArgument, "landlock.compatibility", "best_effort", "hard_requirement")
	dry := adding("lab", "dry.example.com")
	dry.ValidateOnly = true
	w.wantText(must(w.UpdatePolicy(w.ctx, dry)).GetPolicy(), "dry.example.com")
	w.vanishes("refused")
	w.want([]int{len(w.states("lab")), len(w.states("global"))}, "[2 0]")
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	w := newWorld(t)
	s := w.running("lab", nil, "")
	const edits = 16
	var editors sync.WaitGroup
	for i := range edits {
		editors.Go(func() { must(w.UpdatePolicy(w.ctx, adding("lab", fmt.Sprintf("h%d.example.com", i)))) })
	}
	editors.Wait()
	last := w.policy("lab", 0)
	w.want([]any{last.GetRevision().GetVersion(), len(last.GetGrants())}, []int{edits + 1, edits})
	s.configured(func(c *sessionv1.Config) bool { return c.GetPolicy() == last.GetEffective() })
	_, events := w.events("lab", "")
	merged := slices.DeleteFunc(events, func(e *auditv1.Event) bool {
		return e.GetConfig().GetState() != "MERGED" || e.GetConfig().GetActor() != "owner" ||
			e.GetConfig().GetPolicyHash() != w.policy("lab", e.GetConfig().GetPolicyVersion()).GetRevision().GetHash()
	})
	w.want(len(merged), edits)
}

// behindTheAPI changes a sandbox's records as no method can.
func (w *world) behindTheAPI(name string, change func(store.Tx, *store.Sandbox) error) {
	err := w.gateway.db.Write(w.ctx, func(tx store.Tx) error { return change(tx, must(tx.SandboxNamed("default", name))) })
	if err != nil {
		w.t.Fatal(err)
	}
}

func TestProvenanceSurvivesEveryEdit(t *testing.T) {
	w := newWorld(t)
	s := w.running("lab", nil, allowing("mine.example.com"))
	expiry := time.Now().Add(time.Hour).Truncate(time.Second)
	w.behindTheAPI("lab", func(tx store.Tx, sandbox *store.Sandbox) error {
		keeper := policies.Keeper{Journal: w.gateway.journal}
		_, err := keeper.Admit(tx, policies.Change{
			Sandbox: sandbox, From: policy.Provenance{Origin: policy.OriginApproval, Author: "approver", Expires: expiry},
			Update: &policy.Update{RuleName: "approved", AddEndpoints: []string{"asked.example.com:443"}, Binaries: []string{"/usr/bin/curl"}},
		})
		return err
	})
	check := func(version int64, wanted ...string) {
		t.Helper()
		var notable []string
		for _, grant := range s.configured(func(c *sessionv1.Config) bool { return c.GetPolicyVersion() == version }).GetGrants() {
			notable = append(notable, fmt.Sprintf("%s %s %s %v", grant.GetHost(), grant.GetOrigin(), grant.GetAuthor(), grant.GetExpireTime().AsTime().Equal(expiry)))
		}
		// One for the connection, and one for all that may be sent on it.
		w.want(notable, slices.Repeat(wanted, 2))
	}
	const approved = "asked.example.com approval approver true"
	check(2, approved)
	w.set("lab", strings.ReplaceAll(w.policy("lab", 0).GetBase(), "approved", "renamed"))
	check(3, approved)
	merge := adding("lab", "more.example.com")
	merge.RuleName = "renamed"
	must(w.UpdatePolicy(w.ctx, merge))
	check(4, approved)
	w.set("lab", allowing("mine.example.com"))
	check(5)
	w.restart()
	w.set("lab", w.policy("lab", 2).GetBase())
	check(6, approved)
	grants := w.policy("lab", 0).GetGrants()
	w.want([]string{grants[0].GetOrigin(), grants[1].GetOrigin(), grants[1].GetAuthor()}, "[approval user owner]")
}

func TestGlobalPolicy(t *testing.T) {
	w := newWorld(t)
	old := w.running("old", nil, allowing("own.example.com"))
	change := w.set("global", allowing("all.example.com")+"process: {run_as_user: '4000'}\n")
	w.wantText(change.GetWarnings(), "running sandboxes keep")
	config := old.configured(func(c *sessionv1.Config) bool { return c.GetPolicyGlobal() })
	w.want([]bool{strings.Contains(config.GetPolicy(), "all.example.com"), strings.Contains(config.GetPolicy(), "own.example.com")}, "[true false]")
	w.until("old", (*gatewayv1.SandboxStatus).GetPolicyGlobal)
	w.want([]any{w.states("global"), w.policy("old", 0).GetGlobal(), w.policy("old", 1).GetActiveVersion()}, []any{[]any{loaded}, true, 0})
	w.want(w.set("global", allowing("all.example.com")).GetUnchanged(), true)

	_, err := w.trySet("old", allowing("b.example.com"))
	w.wantError(err, codes.FailedPrecondition, "managed globally")
	_, err = w.UpdatePolicy(w.ctx, adding("old", "b.example.com"))
	w.wantError(err, codes.FailedPrecondition, "managed globally")
	young := w.running("young", nil, allowing("own.example.com"))
	w.want([]string{old.request.GetSpec().GetUser(), young.request.GetSpec().GetUser()}, []string{"", "4000"})
	_, err = w.wait("young", 1)
	w.wantError(err, codes.FailedPrecondition, "global policy")

	for _, wanted := range []bool{true, false} {
		w.want(must(w.DeleteGlobalPolicy(w.ctx, &gatewayv1.DeleteGlobalPolicyRequest{})).GetDeleted(), wanted)
	}
	restored := old.configured(func(c *sessionv1.Config) bool { return !c.GetPolicyGlobal() })
	w.want(restored.GetRevision() > config.GetRevision(), true)
	w.want(must(w.wait("young", 1)).GetRevision().GetState(), loaded)
	w.want(w.states("global"), []any{superseded})
	labels, _ := w.events("old", "")
	w.want(slices.DeleteFunc(labels, func(label string) bool { return label == "START" }), "[INSTALL SUBMITTED SUBMITTED REMOVED]")
	w.want(w.set("global", allowing("all.example.com")).GetRevision().GetVersion(), 2)
}

func TestStoredPolicyThatNoLongerParsesFailsClosed(t *testing.T) {
	w := newWorld(t)
	s := w.running("lab", nil, "")
	const broken = "version: 1\nretired_key: true\n"
	w.behindTheAPI("lab", func(tx store.Tx, sandbox *store.Sandbox) error {
		revision := &store.Revision{Policy: broken, Info: &gatewayv1.PolicyRevision{State: pending}}
		return errors.Join(tx.AddRevision(sandbox.Scope(), revision, 10), tx.SetPolicyVersion(sandbox.Scope(), 2))
	})
	s.configured(func(c *sessionv1.Config) bool { return c.GetPolicy() == broken })
	w.want(must(w.wait("lab", 2)).GetRevision().GetState(), failed)
	w.stop("lab")
	w.start("lab")
	w.wantText(w.reaches("lab", inError).GetStatus().GetMessage(), "retired_key")
	w.set("lab", allowing("a.example.com"))
	w.start("lab")
	w.reaches("lab", ready)
}

func TestHistoryIsBounded(t *testing.T) {
	w := newWorld(t)
	for i := range 203 {
		w.set("global", allowing(fmt.Sprintf("h%d.example.com", i)))
	}
	w.want(len(w.states("global")), 200)
	_, err := w.GetPolicy(w.ctx, &gatewayv1.GetPolicyRequest{Scope: "global", Version: 3})
	w.wantError(err, codes.NotFound, "policy list")
}

func TestWorkload(t *testing.T) {
	w := newWorld(t)
	rules := func(s *scriptedSupervisor) (listed []string) {
		for _, rule := range s.workload().GetFiles().GetPaths() {
			listed = append(listed, rule.GetPath()+map[bool]string{true: ":rw"}[rule.GetWritable()]+map[bool]string{true: "?"}[rule.GetOptional()])
		}
		return listed
	}
	full := w.running("full", &gatewayv1.SandboxSpec{
		Command: []string{"make"}, Workdir: "/src", Env: map[string]string{"A": "b"},
		Mounts: []*gatewayv1.Mount{{HostPath: "/p", Path: "/p", Writable: true}, {HostPath: "/p/.git", Path: "/p/.git"}},
	}, allowing("a.example.com")+"landlock: {compatibility: hard_requirement}\nfilesystem_policy: {include_workdir: true, read_only: [/usr/, /lib, /etc, /proc]}")
	w.want(rules(full), "[/usr /lib /etc /proc /p/.git /p:rw /src:rw /app? /var/log? /dev/urandom? /tmp:rw? /dev/null:rw? /sandbox:rw?]")
	workload := full.workload()
	w.want([]any{workload.GetFiles().GetHardRequirement(), workload.GetEnv(), workload.GetMain().GetArgv(), workload.GetMain().GetTerminal() != nil}, "[true map[A:b] [make] false]")

	bare := w.running("bare", nil, "version: 1\nfilesystem_policy: {read_only: [/usr]}")
	w.want([]any{rules(bare), bare.workload().GetWorkdir(), bare.workload().GetMain().GetTerminal() != nil}, "[[/usr] /sandbox true]")
}

func TestAPolicyThatOnceLoadedIsWaitedForAfterALift(t *testing.T) {
	w := newWorld(t)
	s := w.running("lab", nil, "")
	must(w.SetPolicy(w.ctx, &gatewayv1.SetPolicyRequest{Scope: "global", Policy: allowing("a.example.com")}))
	w.until("lab", (*gatewayv1.SandboxStatus).GetPolicyGlobal)
	_, err := w.wait("lab", 1)
	w.wantError(err, codes.FailedPrecondition, "a global policy replaces it")

	s.do(func() { s.slow = true })
	must(w.DeleteGlobalPolicy(w.ctx, &gatewayv1.DeleteGlobalPolicyRequest{}))
	own := s.configured(func(c *sessionv1.Config) bool { return !c.GetPolicyGlobal() })
	w.want(w.policy("lab", 0).GetActiveVersion(), 0)
	ctx, cancel := context.WithTimeout(w.ctx, 100*time.Millisecond)
	defer cancel()
	_, err = w.WaitPolicyRevision(ctx, &gatewayv1.WaitPolicyRevisionRequest{Scope: named("lab"), Version: 1})
	w.want(status.Code(err), codes.DeadlineExceeded)

	s.do(func() { s.slow = false })
	s.load(own)
	w.want(must(w.wait("lab", 1)).GetActiveVersion(), 1)
}

func TestRulesThatOutliveTheirPolicyAreWarnedOf(t *testing.T) {
	w := newWorld(t)
	w.running("early", nil, "")
	must(w.wait("early", w.set("early", allowing("a.example.com")).GetRevision().GetVersion()))
	w.want(w.get("early").GetStatus().GetWarnings(), "[]")

	must(w.SetPolicy(w.ctx, &gatewayv1.SetPolicyRequest{Scope: "global", Policy: "{version: 1, filesystem_policy: {read_write: [/usr]}, process: {run_as_user: '1500'}}"}))
	w.wantText(w.policy("early", 0).GetWarnings(), "no rule yet to write /usr")
	w.running("late", nil, "")
	w.wantText(must(w.DeleteGlobalPolicy(w.ctx, &gatewayv1.DeleteGlobalPolicyRequest{})).GetWarnings(), "start them: late]")
	w.wantText(w.get("late").GetStatus().GetWarnings(), "it can still write /usr;")
	w.wantText(w.policy("late", 0).GetWarnings(), "runs as 1500:default, not default:default")

	w.stop("late")
	w.start("late")
	w.want(w.policy("late", 0).GetWarnings(), "[]")
}
