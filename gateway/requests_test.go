package gateway

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

func TestCreateRefusesBadRequests(t *testing.T) {
	w := newWorld(t)
	type request = gatewayv1.CreateSandboxRequest
	mount := func(host, inside string) func(*request) {
		return func(r *request) {
			r.Spec.Mounts = []*gatewayv1.Mount{{HostPath: "/a", Path: "/a"}, {HostPath: host, Path: inside}}
		}
	}
	const secret = "hunter2"
	for part, spoil := range map[string]func(*request){
		"workspaces/WORKSPACE": func(r *request) { r.Parent = "default" },
		"at most 19":           func(r *request) { r.SandboxId = strings.Repeat("a", 20) },
		`"Lab"`:                func(r *request) { r.SandboxId = "Lab" },
		`"lab\n"`:              func(r *request) { r.SandboxId = "lab\n" },
		"label's key":          func(r *request) { r.Labels = map[string]string{"a=b": "c"} },
		"value of label":       func(r *request) { r.Labels = map[string]string{"a": "b,c"} },
		"reserved prefix":      func(r *request) { r.Spec.Env = map[string]string{"OPENSHELL_HOME": secret} },
		"name of environment":  func(r *request) { r.Spec.Env = map[string]string{"KEY=" + secret: ""} },
		"8192":                 func(r *request) { r.Spec.Env = map[string]string{"KEY": strings.Repeat(secret, 2000)} },
		"NUL byte":             func(r *request) { r.Spec.Command = []string{"a", secret + "\x00"} },
		"too long":             func(r *request) { r.Spec.Command = []string{strings.Repeat(secret, 20000)} },
		"working directory":    func(r *request) { r.Spec.Workdir = "src" },
		"negative":             func(r *request) { r.Spec.Limits = &gatewayv1.Limits{MemoryBytes: -1} },
		"lifetime":             func(r *request) { r.Spec.Lifetime = 9 },
		"unknown setting":      func(r *request) { r.Settings = map[string]string{"colour": "red"} },
		"host path":            mount("/a/../b", "/b"),
		"cannot be /":          mount("/b", "/"),
		"two mounts":           mount("/b", "/a"),
	} {
		r := &request{Parent: parent, Spec: &gatewayv1.SandboxSpec{}}
		spoil(r)
		_, err := w.CreateSandbox(w.ctx, r)
		w.wantError(err, codes.InvalidArgument, part)
		if strings.Contains(fmt.Sprint(err), secret) {
			t.Errorf("%v shows a value", err)
		}
	}
	_, err := w.CreateSandbox(w.ctx, &request{Parent: "workspaces/team"})
	w.wantError(err, codes.NotFound, `"team"`, "workspace list")
	w.want(must(w.ListSandboxes(w.ctx, &gatewayv1.ListSandboxesRequest{Parent: "workspaces/-"})).GetSandboxes(), "[]")
}

func TestConcurrentCreatesMakeOneSandbox(t *testing.T) {
	w := newWorld(t)
	var callers sync.WaitGroup
	var winners atomic.Int32
	uids := make([]string, 8)
	for i := range uids {
		callers.Go(func() {
			uids[i] = must(w.CreateSandbox(w.ctx, &gatewayv1.CreateSandboxRequest{Parent: parent, RequestId: "once"})).GetSandbox().GetUid()
			if _, err := w.CreateSandbox(w.ctx, &gatewayv1.CreateSandboxRequest{Parent: parent, SandboxId: "lab"}); err != nil {
				w.wantError(err, codes.AlreadyExists, "lab")
			} else {
				winners.Add(1)
			}
		})
	}
	callers.Wait()
	w.want([]any{len(slices.Compact(uids)), winners.Load()}, "[1 1]")
}

func TestListPagesAndSelects(t *testing.T) {
	w := newWorld(t)
	for i, name := range []string{"e", "d", "c", "b", "a"} {
		must(w.CreateSandbox(w.ctx, &gatewayv1.CreateSandboxRequest{Parent: parent, SandboxId: name, Labels: map[string]string{"odd": strconv.Itoa(i % 2)}}))
	}
	list := func(labels map[string]string) (pages []string) {
		for request := (&gatewayv1.ListSandboxesRequest{Parent: parent, PageSize: 2, Labels: labels}); ; {
			page, names := must(w.ListSandboxes(w.ctx, request)), ""
			for _, sandbox := range page.GetSandboxes() {
				names += path.Base(sandbox.GetName())
			}
			if pages, request.PageToken = append(pages, names), page.GetNextPageToken(); request.GetPageToken() == "" {
				return pages
			}
		}
	}
	w.want(list(nil), "[ab cd e]")
	w.want(list(map[string]string{"odd": "1"}), "[bd]")
	w.want(list(map[string]string{"absent": ""}), "[]")
	_, err := w.ListSandboxes(w.ctx, &gatewayv1.ListSandboxesRequest{Parent: parent, PageToken: "nonsense"})
	w.wantError(err, codes.InvalidArgument, "page token")
}

func TestSettings(t *testing.T) {
	w := newWorld(t)
	s := w.running("lab", nil, "")
	const key = "ocsf_process_exec_enabled"
	set := func(name, key, value string) (*gatewayv1.Settings, error) {
		return w.SetSetting(w.ctx, &gatewayv1.SetSettingRequest{Scope: scope(name), Key: key, Value: value})
	}
	unset := func(name string) (*gatewayv1.Settings, error) {
		return w.DeleteSetting(w.ctx, &gatewayv1.DeleteSettingRequest{Scope: scope(name), Key: key})
	}
	var revision int64
	check := func(value string, source gatewayv1.Setting_Source, warnings string) {
		t.Helper()
		got := must(w.GetSettings(w.ctx, &gatewayv1.GetSettingsRequest{Scope: named("lab")}))
		w.want([]any{got.GetValues()[key].GetValue(), got.GetValues()[key].GetSource(), got.GetRevision() > revision}, []any{value, source, true})
		w.want(got.GetWarnings(), warnings)
		revision = got.GetRevision()
		w.want(s.configured(func(c *sessionv1.Config) bool { return c.GetRevision() == revision }).GetSettings()[key], cmp.Or(value, "false"))
	}
	const noEffect = "[ocsf_process_exec_enabled=true is stored, but has no effect in this version]"
	check("", gatewayv1.Setting_SOURCE_UNSPECIFIED, "[]")
	w.want(must(set("lab", key, " YES ")).GetWarnings(), noEffect)
	check("true", gatewayv1.Setting_SOURCE_SANDBOX, noEffect)
	w.want(must(set("lab", key, "on")).GetRevision(), revision)
	must(set("global", key, "0"))
	check("false", gatewayv1.Setting_SOURCE_GLOBAL, "[]")
	_, err := set("lab", key, "true")
	w.wantError(err, codes.FailedPrecondition, "is managed globally")
	_, err = unset("lab")
	w.wantError(err, codes.FailedPrecondition, "is managed globally")
	must(unset("global"))
	check("true", gatewayv1.Setting_SOURCE_SANDBOX, noEffect)
	must(unset("lab"))
	check("", gatewayv1.Setting_SOURCE_UNSPECIFIED, "[]")
	labels, _ := w.events("lab", "")
	w.want(strings.Count(fmt.Sprint(labels), "SETTING_"), 4)

	for _, bad := range [][3]string{{key, "maybe", "true or false"}, {"proposal_approval_mode", "Auto", "manual"}, {"policy", "x", "reserved"}} {
		_, err = set("lab", bad[0], bad[1])
		w.wantError(err, codes.InvalidArgument, bad[2])
	}
	created := must(w.CreateSandbox(w.ctx, &gatewayv1.CreateSandboxRequest{Parent: parent, Settings: map[string]string{"ocsf_process_exec_enabled": "on"}}))
	w.wantText(created.GetWarnings(), "ocsf_process_exec_enabled=true is stored, but has no effect")
}
