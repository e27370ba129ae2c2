package gateway

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/testenv"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
	prover "github.com/openshell/openshell/prover-svc"
)

// Endpoints, as the fields of a flow mapping.
const (
	inspectedAPI = "host: a.example.com, port: 443, protocol: rest, enforcement: enforce"
	readsA       = inspectedAPI + ", access: read-only"
	writesA      = inspectedAPI + ", access: full"
	// sparesA takes DELETE from any other rule for that host too.
	sparesA = readsA + `, deny_rules: [{method: DELETE, path: "/**"}]`
	getsX   = inspectedAPI + ", rules: [{allow: {method: GET, path: /x}}]"
	toB     = "host: b.example.com, port: 443"
	toEvil  = "host: evil.example.net, port: 443"
)

// permitting is a policy with a rule for /bin/x for each endpoint. They are called r0, r1 and so on.
func permitting(endpoints ...string) string {
	var rules []string
	for i, endpoint := range endpoints {
		rules = append(rules, fmt.Sprintf("r%d: {binaries: [{path: /bin/x}], endpoints: [{%s}]}", i, endpoint))
	}
	return "version: 1\nnetwork_policies: {" + strings.Join(rules, ", ") + "}\n"
}

// ceiling lets /bin/x do all but DELETE on a.example.com, and anything on b.example.com.
var ceiling = permitting(writesA+`, deny_rules: [{method: DELETE, path: "/**"}]`, toB)

func profileWith(endpoint string, version int) string {
	return fmt.Sprintf("{id: api, display_name: API, resource_version: %d, binaries: [/bin/x], endpoints: [{%s}]}", version, endpoint)
}

// watchedProver is the real one, behind a switch.
type watchedProver struct {
	proverv1.ProverServiceClient
	down   atomic.Bool
	proofs atomic.Int64
	// during is called once, in the next boundary check.
	during atomic.Pointer[func()]
}

func (p *watchedProver) CheckBoundary(ctx context.Context, request *proverv1.CheckBoundaryRequest, options ...grpc.CallOption) (*proverv1.BoundaryReport, error) {
	if p.proofs.Add(1); p.down.Load() {
		return nil, status.Error(codes.Unavailable, "there is no prover")
	}
	if act := p.during.Swap(nil); act != nil {
		(*act)()
	}
	return p.ProverServiceClient.CheckBoundary(ctx, request, options...)
}

// withProver runs one for the test.
func withProver(t *testing.T) func(*Config) {
	if err := prover.Ready(); err != nil {
		testenv.Unavailable(t, "%v", err)
	}
	return func(c *Config) {
		if err := os.Chmod(c.StateDir, 0o700); err != nil {
			t.Fatal(err)
		}
		socket, listening := filepath.Join(c.StateDir, "prover.sock"), make(chan struct{})
		ctx, stop := context.WithCancel(context.Background())
		var serving sync.WaitGroup
		serving.Go(func() {
			config := prover.ServeConfig{
				Address: "unix:" + socket, Listening: func(string) { close(listening) }, Logger: slog.New(slog.DiscardHandler),
				Limits: prover.Limits{Workers: 2, Queue: 16, Time: time.Minute, MemoryBytes: 1 << 40, CacheBytes: 1 << 20},
			}
			if err := prover.Serve(ctx, config); err != nil {
				panic(err)
			}
		})
		<-listening
		conn := dial(socket)
		c.Prover = &watchedProver{ProverServiceClient: proverv1.NewProverServiceClient(conn)}
		t.Cleanup(func() {
			conn.Close()
			stop()
			serving.Wait()
		})
	}
}

func (w *world) prover() *watchedProver { return w.config.Prover.(*watchedProver) }

func (w *world) boundaries() gatewayv1.BoundaryServiceClient {
	return gatewayv1.NewBoundaryServiceClient(w.conn)
}

func (w *world) bind(scope, document string) (*gatewayv1.BoundaryStatus, error) {
	return w.boundaries().SetBoundary(w.ctx, &gatewayv1.SetBoundaryRequest{Scope: scope, Policy: document})
}

func (w *world) unbind(scope string) (*gatewayv1.DeleteBoundaryResponse, error) {
	return w.boundaries().DeleteBoundary(w.ctx, &gatewayv1.DeleteBoundaryRequest{Scope: scope})
}

// outsiders names those of the default workspace, with "!" after one whose traffic is stopped.
func (w *world) outsiders() (names []string) {
	for _, o := range must(w.boundaries().GetBoundary(w.ctx, &gatewayv1.GetBoundaryRequest{Scope: parent})).GetOutside() {
		name := strings.TrimPrefix(o.GetSandbox(), named(""))
		if o.GetTrafficStopped() {
			name += "!"
		}
		names = append(names, name)
	}
	return names
}

func (w *world) tryRequest(request *gatewayv1.CreateSandboxRequest) error {
	request.Parent = parent
	_, err := w.CreateSandbox(w.ctx, request)
	return err
}

func (w *world) tryPolicy(scope, document string) error {
	_, err := w.SetPolicy(w.ctx, &gatewayv1.SetPolicyRequest{Scope: scope, Policy: document})
	return err
}

func (w *world) tryUpdate(name string, request *gatewayv1.UpdatePolicyRequest) error {
	request.Scope = named(name)
	_, err := w.UpdatePolicy(w.ctx, request)
	return err
}

func (w *world) tryStart(name string) error {
	_, err := w.StartSandbox(w.ctx, &gatewayv1.StartSandboxRequest{Name: named(name)})
	return err
}

func (w *world) keys() gatewayv1.ProviderServiceClient {
	return gatewayv1.NewProviderServiceClient(w.conn)
}

// offer makes the provider "key", whose profile has this endpoint.
func (w *world) offer(endpoint string, settings map[string]string) {
	must(gatewayv1.NewProfileServiceClient(w.conn).ImportProfiles(w.ctx, &gatewayv1.ImportProfilesRequest{Scope: parent, Documents: []string{profileWith(endpoint, 1)}}))
	must(w.keys().CreateProvider(w.ctx, &gatewayv1.CreateProviderRequest{Parent: parent, ProviderId: "key", Type: "api", Config: settings}))
}

func (w *world) tryProfile(endpoint string) (*gatewayv1.ProfileChange, error) {
	profiles := gatewayv1.NewProfileServiceClient(w.conn)
	version := must(profiles.GetProfile(w.ctx, &gatewayv1.GetProfileRequest{Scope: parent, Id: "api"})).GetResourceVersion()
	return profiles.UpdateProfile(w.ctx, &gatewayv1.UpdateProfileRequest{Scope: parent, Id: "api", Document: profileWith(endpoint, int(version))})
}

func (w *world) tryAttach(name string) error {
	_, err := w.keys().AttachProvider(w.ctx, &gatewayv1.AttachProviderRequest{Sandbox: named(name), Provider: "key"})
	return err
}

func (w *world) tryDetach(name string) error {
	_, err := w.keys().DetachProvider(w.ctx, &gatewayv1.DetachProviderRequest{Sandbox: named(name), Provider: "key"})
	return err
}

func (w *world) desk() gatewayv1.ProposalServiceClient {
	return gatewayv1.NewProposalServiceClient(w.conn)
}

// draft reports a denial, as the sandbox's supervisor.
func (w *world) draft(s *scriptedSupervisor, endpoint string) error {
	var client sessionv1.SessionServiceClient
	s.await(func() bool { client = s.client; return client != nil })
	_, err := client.ReportDrafts(s.alive, &sessionv1.ReportDraftsRequest{Drafts: []*sessionv1.Draft{{Rule: permitting(endpoint), Hits: 1}}})
	return err
}

func (w *world) proposalsOf(name string) []*gatewayv1.Proposal {
	return must(w.desk().ListProposals(w.ctx, &gatewayv1.ListProposalsRequest{Parent: named(name)})).GetProposals()
}

// drafted returns the proposal that a denial leads to.
func (w *world) drafted(name string, s *scriptedSupervisor, endpoint string) *gatewayv1.Proposal {
	w.t.Helper()
	w.want(w.draft(s, endpoint), nil)
	all := w.proposalsOf(name)
	return all[len(all)-1]
}

func proposalName(sandbox string, p *gatewayv1.Proposal) string {
	return named(sandbox) + "/proposals/" + p.GetId()
}

func (w *world) tryApprove(name string, p *gatewayv1.Proposal) error {
	_, err := w.desk().ApproveProposal(w.ctx, &gatewayv1.ApproveProposalRequest{Name: proposalName(name, p)})
	return err
}

func (w *world) tryApproveFor(name string, p *gatewayv1.Proposal, ttl time.Duration) error {
	_, err := w.desk().ApproveProposal(w.ctx, &gatewayv1.ApproveProposalRequest{Name: proposalName(name, p), Ttl: durationpb.New(ttl)})
	return err
}

// told returns what a sandbox's supervisor is to enforce, and the sandbox's record.
func (w *world) told(name string) (config *sessionv1.Config, sandbox *store.Sandbox) {
	w.t.Helper()
	w.want(w.gateway.db.Read(w.ctx, func(tx store.Tx) (err error) {
		if sandbox, err = tx.SandboxNamed(store.DefaultWorkspace, name); err == nil {
			config, err = new(policies.Keeper).Config(tx, sandbox)
		}
		return err
	}), nil)
	return config, sandbox
}

func reasonOf(err error) string {
	for _, detail := range status.Convert(err).Details() {
		return detail.(*errdetails.ErrorInfo).GetReason()
	}
	return ""
}

// wantOutside requires a refusal that shows the witness, and the remedy.
func (w *world) wantOutside(err error, witness ...string) {
	w.t.Helper()
	w.wantError(err, codes.FailedPrecondition, append(witness, "boundary")...)
	w.want(reasonOf(err), "OUTSIDE_BOUNDARY")
}

// wantStopped waits until the supervisor has been told to deny all traffic, or to go on.
func (s *scriptedSupervisor) wantStopped(stopped bool) {
	s.configured(func(c *sessionv1.Config) bool {
		return strings.Contains(c.GetPolicyError(), "outside a boundary") == stopped
	})
}
