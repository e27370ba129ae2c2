package gateway

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/gateway/internal/settings"
	"github.com/openshell/openshell/internal/inproc"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	imagev1 "github.com/openshell/openshell/proto/openshell/image/v1"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	evilWitness   = "evil.example.net:443 from /bin/x"
	deleteWitness = "send DELETE / to a.example.com:443"
	wideFiles     = "filesystem_policy: {include_workdir: true, read_only: [/usr, /srv]}\n"
)

// imageDriver runs images that are named for what they have: a policy with a rule for a host, or a working directory.
type imageDriver struct{ *scriptedDriver }

func (imageDriver) GetCapabilities(context.Context, *driverv1.GetCapabilitiesRequest) (*driverv1.Capabilities, error) {
	return &driverv1.Capabilities{Name: "imaging", Images: true, Home: "/sandbox"}, nil
}

func (imageDriver) PrepareImage(request *driverv1.PrepareImageRequest, stream grpc.ServerStreamingServer[imagev1.Preparation]) error {
	image := &imagev1.Image{Id: "sha256:1"}
	if _, workdir, found := strings.Cut(request.GetImage(), "/in"); found {
		image.Workdir = workdir
	} else {
		image.Policy = []byte(permitting(toEvil))
	}
	return stream.Send(&imagev1.Preparation{Message: &imagev1.Preparation_Image{Image: image}})
}

func TestABoundaryHoldsEachPartOfACreation(t *testing.T) {
	images := imageDriver{newScriptedDriver(t.Context())}
	images.failStart = context.Canceled
	w := newWorld(t, withProver(t), func(c *Config) {
		conn, stop, err := inproc.Serve(func(registrar grpc.ServiceRegistrar) { driverv1.RegisterDriverServiceServer(registrar, images) })
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(stop)
		c.Drivers = []NamedDriver{{Name: "imaging", Client: driverv1.NewDriverServiceClient(conn)}}
	})
	w.offer(writesA, nil)
	must(w.storeTemplate(parent, "shape", &gatewayv1.Template{Image: "pkg.example.com/policy"}))
	must(w.bind(parent, ceiling))

	type request = gatewayv1.CreateSandboxRequest
	type spec = gatewayv1.SandboxSpec
	inImage := func(name string) *request {
		return &request{Spec: &spec{Driver: "imaging", Image: "pkg.example.com/" + name}}
	}
	for path, c := range map[string]struct {
		*request
		witness string
	}{
		"policy":          {&request{Policy: permitting(toEvil)}, evilWitness},
		"method":          {&request{Policy: permitting(writesA)}, deleteWitness},
		"files":           {&request{Policy: "version: 1\n" + wideFiles}, "read /srv"},
		"provider":        {&request{Providers: []string{"key"}}, deleteWitness},
		"programs":        {&request{Policy: permitting(sparesA), Providers: []string{"key"}, Spec: &spec{ProviderPrograms: map[string]*gatewayv1.Programs{"key": {Paths: []string{"/bin/y"}}}}}, "from /bin/y"},
		"mount":           {&request{Spec: &spec{Mounts: []*gatewayv1.Mount{{HostPath: t.TempDir(), Path: "/data"}}}}, "read /data"},
		"writable mount":  {&request{Spec: &spec{Mounts: []*gatewayv1.Mount{{HostPath: t.TempDir(), Path: "/usr/share/x", Writable: true}}}}, "write /usr/share/x"},
		"host port":       {&request{Spec: &spec{HostPorts: []uint32{5432}}}, "port 5432 of the host"},
		"workdir":         {&request{Spec: &spec{Workdir: "/opt"}}, "write /opt"},
		"learning":        {&request{Spec: &spec{Learn: true}}, "learning"},
		"image's policy":  {inImage("policy"), evilWitness},
		"image's workdir": {inImage("in/usr/bin"), "write /usr/bin"},
		"template":        {&request{Spec: &spec{Driver: "imaging", Template: "shape"}}, evilWitness},
	} {
		t.Log(path)
		w.wantOutside(w.tryRequest(c.request), c.witness)
	}
	err := w.tryRequest(&request{Policy: "{version: 1, process: {run_as_user: \"1234\"}}"})
	w.wantError(err, codes.FailedPrecondition, "not proved", "make them equal")
	w.want(reasonOf(err), "BOUNDARY_UNDECIDED")
	w.want(len(must(w.ListSandboxes(w.ctx, &gatewayv1.ListSandboxesRequest{Parent: parent})).GetSandboxes()), 0)

	project := &spec{Workdir: "/work/src", Mounts: []*gatewayv1.Mount{{HostPath: t.TempDir(), Path: "/work", Writable: true}}}
	for _, within := range []*request{{}, {Policy: permitting(sparesA, toB), Providers: []string{"key"}}, {Spec: project}, inImage("in/app")} {
		w.want(w.tryRequest(within), nil)
	}

	// A network rule brings /tmp with it, for writing.
	const readsTmp = "filesystem_policy: {include_workdir: true, read_only: [/usr, /tmp]}\n"
	must(w.bind(parent, ceiling+readsTmp))
	w.wantOutside(w.tryRequest(&request{Policy: permitting(toB) + "filesystem_policy: {read_only: [/usr]}"}), "write /tmp")
	for _, rule := range w.running("child", nil, "version: 1\nfilesystem_policy: {read_only: [/usr/share, /tmp]}").workload().GetFiles().GetPaths() {
		w.want(rule.GetBeneath(), map[string][]string{"/usr/share": {"/usr"}}[rule.GetPath()])
	}
}

func TestABoundaryHoldsEachEditOfAPolicy(t *testing.T) {
	w := newWorld(t, withProver(t))
	w.running("box", nil, permitting(toEvil))
	old := must(w.GetPolicy(w.ctx, &gatewayv1.GetPolicyRequest{Scope: named("box")})).GetBase()
	w.want(w.tryPolicy(named("box"), permitting(sparesA, writesA)), nil)
	w.want(w.prover().proofs.Load(), 0)
	w.want(must(w.bind("global", ceiling)).GetOutside(), "[]")
	before, _ := w.told("box")

	type update = gatewayv1.UpdatePolicyRequest
	w.wantOutside(w.tryPolicy(named("box"), permitting(toEvil)), evilWitness, "the gateway's boundary", "openshell boundary get --global")
	w.wantOutside(w.tryPolicy(named("box"), old), evilWitness)
	w.wantOutside(w.tryUpdate("box", &update{AddEndpoints: []string{"evil.example.net:443"}, Binaries: []string{"/bin/x"}}), evilWitness)
	w.wantOutside(w.tryUpdate("box", &update{AddEndpoints: []string{"b.example.com:443"}, Binaries: []string{"/bin/y"}, ValidateOnly: true}), "from /bin/y")
	w.wantOutside(w.tryUpdate("box", &update{AddEndpoints: []string{"b.example.com:443"}, Binaries: []string{"/**"}}), "from any program that a wildcard matches, such as /")
	w.wantOutside(w.tryUpdate("box", &update{RemoveRules: []string{"r0"}}), deleteWitness)
	w.wantOutside(w.tryPolicy("global", permitting(toEvil)), evilWitness)
	after, _ := w.told("box")
	w.want(after, before)

	w.want(w.tryUpdate("box", &update{AddEndpoints: []string{"b.example.com:443"}, Binaries: []string{"/bin/x"}}), nil)
	w.want(must(w.unbind("global")).GetDeleted(), true)
	w.want(must(w.unbind("global")).GetDeleted(), false)
	w.want(w.tryPolicy(named("box"), old), nil)
	trail := w.exported(&gatewayv1.ExportEventsRequest{})
	for _, event := range []string{"the gateway's boundary set by owner", "the gateway's boundary deleted by owner", "OUTSIDE_BOUNDARY"} {
		w.wantText(trail, event)
	}
}

func TestABoundaryHoldsProvidersAndProfiles(t *testing.T) {
	w := newWorld(t, withProver(t))
	// With that setting the profile's endpoints do not apply.
	w.offer(toEvil, map[string]string{"API_BASE_URL": "https://elsewhere.example.com"})
	box := w.running("box", nil, "")
	must(w.bind(parent, ceiling))
	w.want(w.tryAttach("box"), nil)
	_, err := w.keys().UpdateProvider(w.ctx, &gatewayv1.UpdateProviderRequest{Name: parent + "/providers/key", Config: map[string]string{"API_BASE_URL": "https://evil.example.net"}})
	w.wantOutside(err, evilWitness, "provider key of sandbox default/box")
	w.want(w.tryDetach("box"), nil)
	must(w.keys().UpdateProvider(w.ctx, &gatewayv1.UpdateProviderRequest{Name: parent + "/providers/key", Config: map[string]string{"API_BASE_URL": ""}}))
	w.wantOutside(w.tryAttach("box"), evilWitness, "attach provider key")

	must(w.tryProfile(readsA))
	w.want(w.tryAttach("box"), nil)
	_, err = w.tryProfile(writesA)
	w.wantOutside(err, deleteWitness)
	w.want(len(must(w.tryProfile(sparesA)).GetProfiles()), 1)

	// The provider's deny is all that keeps this rule within.
	w.want(w.tryPolicy(named("box"), permitting(writesA)), nil)
	w.want(w.tryDetach("box"), nil)
	box.wantStopped(true)
	w.wantText(w.get("box").GetStatus().GetWarnings(), deleteWitness)
	// Setting a boundary again does not make what was left the sandbox's own.
	must(w.bind(parent, permitting(sparesA, writesA)))
	w.want(w.outsiders(), "[box!]")
	w.want(w.tryAttach("box"), nil)
	box.wantStopped(false)
	w.want(w.outsiders(), "[]")
	labels, _ := w.events("box", "")
	w.wantText(labels, "PROVIDER_DETACHED BOUNDARY_STOPPED")
	w.wantText(labels, "PROVIDER_ATTACHED BOUNDARY_WITHIN")
}

func TestABoundaryHoldsApprovals(t *testing.T) {
	w := newWorld(t, withProver(t))
	box := w.running("box", nil, "")
	outside := w.drafted("box", box, toEvil)
	w.want(outside.GetAssessment().GetApplicationError(), "")
	must(w.bind(parent, permitting(toB, `host: "*.cdn.example.com", port: 443`)))

	w.wantText(w.proposalsOf("box")[0].GetAssessment().GetApplicationError(), evilWitness)
	w.wantError(w.tryApprove("box", outside), codes.FailedPrecondition, evilWitness)
	inside := w.drafted("box", box, toB)
	bulk := must(w.desk().ApproveAllProposals(w.ctx, &gatewayv1.ApproveAllProposalsRequest{Parent: named("box"), IncludeFlagged: true}))
	w.want(bulk.GetApprovedIds(), []string{inside.GetId()})
	w.wantText(bulk.GetSkipped(), evilWitness)

	must(w.SetSetting(w.ctx, &gatewayv1.SetSettingRequest{Scope: named("box"), Key: settings.ApprovalMode, Value: "auto"}))
	w.want(w.drafted("box", box, "host: other.example.net, port: 443").GetState(), gatewayv1.ProposalState_PROPOSAL_STATE_PENDING)
	// An approved name reaches only public addresses, as the wildcard does. One's own may reach more.
	w.want(w.drafted("box", box, "host: x.cdn.example.com, port: 443").GetState(), gatewayv1.ProposalState_PROPOSAL_STATE_APPROVED)
	w.wantOutside(w.tryUpdate("box", &gatewayv1.UpdatePolicyRequest{AddEndpoints: []string{"x.cdn.example.com:443"}, Binaries: []string{"/bin/x"}}), "internal address", "allowed-ip=CIDR")
	w.want(w.tryUpdate("box", &gatewayv1.UpdatePolicyRequest{AddEndpoints: []string{"y.cdn.example.com:443::::allowed-ip=93.184.216.0/24"}, Binaries: []string{"/bin/x"}}), nil)

	must(w.bind(parent, permitting(readsA, toB, `host: "*.cdn.example.com", port: 443`)))
	w.wantOutside(w.tryUpdate("box", &gatewayv1.UpdatePolicyRequest{AddEndpoints: []string{"a.example.com:443:read-only:rest"}, Binaries: []string{"/bin/x"}}), "only audits")
	w.want(w.tryUpdate("box", &gatewayv1.UpdatePolicyRequest{AddEndpoints: []string{"a.example.com:443:read-only:rest:enforce"}, Binaries: []string{"/bin/x"}}), nil)
	w.wantText(must(w.unbind(parent)).GetWarnings(), "auto mode is on, and can now open any public host, in these sandboxes: default/box")
}

// withOpenRule adds to the policy of "box" a rule for all traffic to a.example.com, which is within
// the ceiling only while another rule has that traffic inspected.
func (w *world) withOpenRule() error {
	base := must(w.GetPolicy(w.ctx, &gatewayv1.GetPolicyRequest{Scope: named("box")})).GetBase()
	return w.tryPolicy(named("box"), strings.Replace(base, "network_policies:\n", "network_policies:\n  open: {binaries: [{path: /bin/x}], endpoints: [{host: a.example.com, port: 443}]}\n", 1))
}

func TestAWithdrawalGoesThroughAndStopsWhatItLeavesOutside(t *testing.T) {
	w := newWorld(t, withProver(t))
	must(w.bind(parent, ceiling))
	box := w.running("box", nil, "")
	p := w.drafted("box", box, getsX)
	w.want(w.tryApprove("box", p), nil)
	w.want(w.withOpenRule(), nil)
	change := must(w.desk().RejectProposal(w.ctx, &gatewayv1.RejectProposalRequest{Name: proposalName("box", p)}))
	w.wantText(change.GetWarnings(), "all traffic of sandbox box is denied")
	box.wantStopped(true)
	w.restart()
	w.want(w.outsiders(), "[box!]")
	must(w.unbind(parent))
	box.wantStopped(false)
}

func TestABoundaryHoldsTheStateAfterAnExpiry(t *testing.T) {
	w := newWorld(t, withProver(t))
	box := w.running("box", nil, permitting(sparesA))
	w.want(w.tryApproveFor("box", w.drafted("box", box, toEvil), time.Hour), nil)
	must(w.bind(parent, ceiling))
	p := w.proposalsOf("box")[0]
	w.wantOutside(w.tryApproveFor("box", p, 2*time.Hour), "cannot renew", evilWitness)
	must(w.unbind(parent))
	w.want(w.tryApproveFor("box", p, time.Second), nil)
	must(w.bind(parent, ceiling))
	box.configured(func(c *sessionv1.Config) bool {
		return c.GetPolicyVersion() > 2 && !strings.Contains(c.GetPolicy(), "evil")
	})
	w.want(w.outsiders(), "[]")

	// An expiry that leaves a part of a host's rules has a proof of its own, which the prover goes down before.
	w.want(w.tryPolicy(named("box"), permitting(strings.Replace(getsX, "/x", "/y", 1))), nil)
	w.want(w.tryApproveFor("box", w.drafted("box", box, getsX), time.Hour), nil)
	w.prover().during.Store(new(func() { w.prover().down.Store(true) }))
	more := &gatewayv1.UpdatePolicyRequest{AddEndpoints: []string{"b.example.com:443"}, Binaries: []string{"/bin/x"}}
	w.wantError(w.tryUpdate("box", more), codes.FailedPrecondition, "once an approval has expired, it is not proved")
	w.prover().down.Store(false)
	w.want(w.tryUpdate("box", more), nil)
}

func TestABoundaryHoldsTheGlobalPolicyAndItsLifting(t *testing.T) {
	w := newWorld(t, withProver(t))
	box := w.running("box", nil, permitting(toEvil))
	w.want(w.tryPolicy("global", permitting(toB)), nil)
	w.wantError(w.tryRequest(&gatewayv1.CreateSandboxRequest{Spec: &gatewayv1.SandboxSpec{Learn: true}}), codes.FailedPrecondition, "under a global policy")

	w.want(must(w.bind(parent, ceiling)).GetOutside(), "[]")
	w.wantOutside(w.tryPolicy("global", permitting(toEvil)), "sandbox default/box", "the boundary of workspace default")
	w.wantOutside(w.tryRequest(&gatewayv1.CreateSandboxRequest{Policy: permitting(toEvil)}), evilWitness)
	w.wantText(must(w.DeleteGlobalPolicy(w.ctx, &gatewayv1.DeleteGlobalPolicyRequest{})).GetWarnings(), evilWitness)
	box.wantStopped(true)
	w.want(w.tryPolicy(named("box"), permitting(toB)), nil)
	box.wantStopped(false)
}

func TestLearningThatWasEndedStaysEnded(t *testing.T) {
	w := newWorld(t, withProver(t))
	learns := func(name string) bool {
		config, _ := w.told(name)
		return config.GetLearn()
	}
	bind := func(scope string) func() []string {
		return func() []string { return must(w.bind(scope, ceiling)).GetWarnings() }
	}
	for name, c := range map[string]struct {
		set    func() (warnings []string)
		remove func()
	}{
		"own":     {bind(parent), func() { must(w.unbind(parent)) }},
		"gateway": {bind("global"), func() { must(w.unbind("global")) }},
		"policy": {
			func() []string {
				return must(w.SetPolicy(w.ctx, &gatewayv1.SetPolicyRequest{Scope: "global", Policy: permitting(toB)})).GetWarnings()
			},
			func() { must(w.DeleteGlobalPolicy(w.ctx, &gatewayv1.DeleteGlobalPolicyRequest{})) },
		},
	} {
		learner := w.running(name, &gatewayv1.SandboxSpec{Learn: true}, "")
		must(w.SetPolicy(w.ctx, &gatewayv1.SetPolicyRequest{Scope: "global", Policy: permitting(toB), ValidateOnly: true}))
		must(w.DeleteGlobalPolicy(w.ctx, &gatewayv1.DeleteGlobalPolicyRequest{}))
		w.want(learns(name), true)
		learner.configured((*sessionv1.Config).GetLearn)
		w.wantText(c.set(), "only their rules allow traffic now, in these sandboxes: default/"+name)
		learner.configured(func(c *sessionv1.Config) bool { return !c.GetLearn() })
		c.remove()
		w.want([]any{name, learns(name)}, []any{name, false})
	}
}

func TestASandboxThatIsOutsideCannotKeepWhatExpires(t *testing.T) {
	w := newWorld(t, withProver(t))
	getsY := strings.Replace(getsX, "/x", "/y", 1)
	box := w.running("box", nil, permitting(getsY, toB))
	p := w.drafted("box", box, getsX)
	w.want(w.tryApproveFor("box", p, time.Hour), nil)
	must(w.bind(parent, permitting(getsY, toB)))
	w.want(w.tryUpdate("box", &gatewayv1.UpdatePolicyRequest{RemoveRules: []string{"r1"}}), nil)
	w.want(w.outsiders(), "[box]")

	// Neither by naming the grant, nor by writing a part of it in other words.
	const witness = "even after its approvals have expired, it could send GET /x"
	w.wantOutside(w.tryUpdate("box", &gatewayv1.UpdatePolicyRequest{RuleName: "r0", AnyBinary: true, AddAllow: []string{"a.example.com:443:GET:/x"}}), witness)
	w.wantOutside(w.tryPolicy(named("box"), permitting(getsY, strings.Replace(getsX, "/x", `/x, query: {a: b}`, 1))), witness)
}

func TestASandboxThatIsOutsideCanOnlyComeBackIn(t *testing.T) {
	w := newWorld(t, withProver(t))
	w.running("fine", nil, permitting(toB))
	w.running("ported", &gatewayv1.SandboxSpec{HostPorts: []uint32{5432}}, "")
	box := w.running("box", nil, permitting(toEvil, writesA)+wideFiles)
	listed := must(w.bind(parent, ceiling)).GetOutside()
	w.want(w.outsiders(), "[box ported]")
	w.wantText(listed, "read /srv")

	w.wantOutside(w.tryPolicy(named("box"), permitting(toEvil, writesA, toB)), "can only be narrowed")
	w.want(w.tryPolicy(named("box"), permitting(toEvil)), nil)
	w.wantOutside(w.tryPolicy(named("box"), permitting(toEvil, writesA)), "can only be narrowed")
	w.want(w.tryPolicy(named("box"), permitting(toB)+"filesystem_policy: {include_workdir: true, read_only: [/usr]}"), nil)
	w.wantText(w.get("box").GetStatus().GetWarnings(), "until it is stopped and started, it can read /srv")
	w.want(box.configured(func(c *sessionv1.Config) bool { return c.GetPolicyVersion() == 3 }).GetPolicyError(), "")

	for _, name := range []string{"box", "ported"} {
		w.stop(name)
		w.reaches(name, stopped)
	}
	w.wantOutside(w.tryStart("ported"), "cannot start sandbox ported", "port 5432")
	w.start("box")
	w.reaches("box", ready)
	w.want(w.outsiders(), "[ported]")
}

func TestASandboxThatIsOutsideIsNotRestarted(t *testing.T) {
	w := newWorld(t, withProver(t))
	box := w.running("box", &gatewayv1.SandboxSpec{RestartPolicy: gatewayv1.RestartPolicy_RESTART_POLICY_ALWAYS}, permitting(toEvil))
	must(w.bind(parent, ceiling))
	box.report(func(s *sessionv1.Status) { s.MainExit = &processv1.Exit{} })
	w.wantText(w.reaches("box", inError).GetStatus().GetMessage(), evilWitness)
}

func TestWithNoProverOnlyRevocationsGoThrough(t *testing.T) {
	w := newWorld(t, withProver(t))
	w.offer(readsA, nil)
	must(w.bind(parent, ceiling))
	w.want(w.tryRequest(&gatewayv1.CreateSandboxRequest{SandboxId: "box", Policy: permitting(toB), Providers: []string{"key"}}), nil)
	box := w.driver.supervisor(w.reaches("box", ready).GetUid())

	w.prover().down.Store(true)
	_, unbound := w.bind(parent, permitting(toB))
	for _, err := range []error{unbound, w.tryPolicy(named("box"), permitting()), w.tryRequest(&gatewayv1.CreateSandboxRequest{})} {
		w.wantError(err, codes.FailedPrecondition, "there is no prover")
		w.want(reasonOf(err), "BOUNDARY_UNDECIDED")
	}
	w.want(w.tryDetach("box"), nil)
	box.wantStopped(true)
	w.prover().down.Store(false)
	box.wantStopped(false)
}

func TestNoProofHoldsUpAWriteOrOutlivesItsBoundary(t *testing.T) {
	w := newWorld(t, withProver(t))
	box := w.running("box", nil, "")
	must(w.bind(parent, ceiling))
	before, _ := w.told("box")
	var editing sync.WaitGroup
	w.prover().during.Store(new(func() {
		// This could not commit if the proof held a transaction.
		editing.Go(func() { must(w.bind("global", permitting(readsA))) })
		box.configured(func(c *sessionv1.Config) bool { return c.GetRevision() > before.GetRevision() })
	}))
	w.wantOutside(w.tryPolicy(named("box"), permitting(toB)), "b.example.com:443", "the gateway's boundary")
	editing.Wait()

	must(w.unbind("global"))
	must(w.bind(parent, permitting("host: b.example.com, ports: [1, 2, 3, 4]")))
	for port := range 4 {
		editing.Go(func() {
			w.want(w.tryUpdate("box", &gatewayv1.UpdatePolicyRequest{AddEndpoints: []string{fmt.Sprint("b.example.com:", port+1)}, Binaries: []string{"/bin/x"}}), nil)
		})
	}
	editing.Wait()
	w.want(len(must(w.GetPolicy(w.ctx, &gatewayv1.GetPolicyRequest{Scope: named("box"), IncludeGrants: true})).GetGrants()), 4)
}

func TestUnderABoundaryAUserChoosesAndNoAdminEscapesTheGateways(t *testing.T) {
	w := newSharedWorld(t, withProver(t))
	user, admin := w.member(parent, "uma", asUser), w.member(parent, "ada", asAdmin)
	chosen := func() *gatewayv1.CreateSandboxRequest {
		return &gatewayv1.CreateSandboxRequest{SandboxId: "box", Policy: permitting(toB), Settings: map[string]string{settings.ApprovalMode: "auto"}}
	}
	learning := func() *gatewayv1.CreateSandboxRequest {
		return &gatewayv1.CreateSandboxRequest{Spec: &gatewayv1.SandboxSpec{Learn: true}}
	}
	w.wantError(user.tryRequest(chosen()), codes.PermissionDenied, "only an admin")
	w.wantError(user.tryRequest(learning()), codes.PermissionDenied, "only an admin", "learn")
	// Another workspace's boundary counts for nothing here.
	must(w.bind(w.workspace("other"), ceiling))
	w.wantError(user.tryRequest(chosen()), codes.PermissionDenied, "only an admin")

	must(w.bind("global", ceiling))
	w.wantError(w.bearing(admin.mint(parent, "ci", asUser, "sandbox:write")).tryRequest(chosen()), codes.PermissionDenied, "config:write")
	w.want(user.tryRequest(chosen()), nil)
	w.want(user.tryPolicy(named("box"), permitting(readsA)), nil)
	w.wantOutside(user.tryPolicy(named("box"), permitting(toEvil)), evilWitness)
	w.wantError(user.tryPolicy("global", permitting(toB)), codes.PermissionDenied, "only a platform admin")
	w.wantText(must(user.boundaries().GetBoundary(w.ctx, &gatewayv1.GetBoundaryRequest{Scope: parent})).GetGatewayBoundary().GetPolicy(), "b.example.com")

	w.wantText(must(admin.bind(parent, permitting(readsA, toEvil))).GetWarnings(), "the gateway's boundary binds too")
	w.wantOutside(admin.tryPolicy(named("box"), permitting(toEvil)), "the gateway's boundary")
	w.wantOutside(admin.tryPolicy(named("box"), permitting(toB)), "the boundary of workspace default")
	must(admin.unbind(parent))
	w.wantOutside(admin.tryPolicy(named("box"), permitting(toEvil)), "the gateway's boundary")

	w.prover().during.Store(new(func() { must(w.unbind("global")) }))
	w.wantError(user.tryPolicy(named("box"), permitting(toEvil, toB)), codes.PermissionDenied, "deleted just now")

	// A workspace's boundary goes with it.
	must(w.workspaces().DeleteWorkspace(w.ctx, &gatewayv1.DeleteWorkspaceRequest{Name: "workspaces/other"}))
	w.want(must(w.boundaries().GetBoundary(w.ctx, &gatewayv1.GetBoundaryRequest{Scope: w.workspace("other")})).GetBoundary() == nil, true)
}

func TestABadBoundaryIsRefusedAndTheOldOneStays(t *testing.T) {
	w := newWorld(t, withProver(t))
	hash := must(w.bind(parent, ceiling)).GetBoundary().GetHash()
	for document, cause := range map[string]string{"": "empty", "version: 2": "version", "version: 1\nnetwork: {}": "network", permitting(toB + ", protocol: sql"): "sql"} {
		_, err := w.bind(parent, document)
		w.wantError(err, codes.InvalidArgument, cause)
	}
	_, err := w.bind("workspaces/absent", ceiling)
	w.wantError(err, codes.NotFound, "absent")
	for _, scope := range []string{"", "workspaces/-", named("box")} {
		_, err = w.bind(scope, ceiling)
		w.want(err != nil && !broken(err), true)
	}
	w.want(must(w.boundaries().GetBoundary(w.ctx, &gatewayv1.GetBoundaryRequest{Scope: parent})).GetBoundary().GetHash(), hash)
}
