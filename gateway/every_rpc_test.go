package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/openshell/openshell/gateway/internal/authz"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// need is the least that an RPC's caller must be.
type need int

const (
	needsNothing need = iota + 1
	needsCredential
	needsUserRole
	needsMember
	needsAdmin
	needsPlatformAdmin
	needsLocalOwner
	needsSessionToken
	needsRenewalToken
)

// rpc is what the manual promises of a method, written apart from the door's own table.
type rpc struct {
	need  need
	scope string
	// request is in the text format. @ stands for a workspace, and # for a proposal's id.
	request string
}

const (
	labByName, labByScope = `name: "@/sandboxes/lab"`, `scope: "@/sandboxes/lab"`
	labByParent           = `parent: "@/sandboxes/lab"`
	labAndProvider        = `sandbox: "@/sandboxes/lab" provider: "key"`
	providerByName        = `name: "@/providers/key"`
)

var rpcs = map[string]rpc{
	"Health/Check": {need: needsNothing}, "Health/List": {need: needsNothing}, "Health/Watch": {need: needsNothing},

	"GatewayService/GetIdentity":      {need: needsCredential},
	"GatewayService/GetStatus":        {need: needsUserRole},
	"GatewayService/GetDriver":        {need: needsUserRole},
	"GatewayService/GetGatewayInfo":   {need: needsPlatformAdmin},
	"GatewayService/RotateSigningKey": {need: needsPlatformAdmin},
	"GatewayService/StopGateway":      {need: needsLocalOwner},

	"WorkspaceService/CreateWorkspace": {needsPlatformAdmin, "", `workspace_id: "new"`},
	"WorkspaceService/DeleteWorkspace": {needsPlatformAdmin, "", `name: "@"`},
	"WorkspaceService/ListWorkspaces":  {needsUserRole, "workspace:read", ""},
	"WorkspaceService/GetWorkspace":    {needsMember, "workspace:read", `name: "@"`},
	"WorkspaceService/ListMembers":     {needsMember, "workspace:read", `parent: "@"`},
	"WorkspaceService/AddMember":       {needsAdmin, "workspace:write", `parent: "@" subject: "guest" role: WORKSPACE_ROLE_USER`},
	"WorkspaceService/RemoveMember":    {needsAdmin, "workspace:write", `parent: "@" subject: "guest"`},
	"TokenService/CreateToken":         {needsMember, "workspace:write", `parent: "@" token_id: "ci"`},
	"TokenService/ListTokens":          {needsMember, "workspace:read", `parent: "@"`},
	"TokenService/RevokeToken":         {needsMember, "workspace:write", `name: "@/tokens/ci"`},
	"QuotaService/GetQuota":            {needsMember, "workspace:read", `workspace: "@"`},
	"QuotaService/UpdateQuota":         {needsPlatformAdmin, "", `workspace: "@"`},

	"SandboxService/CreateSandbox":     {needsMember, "sandbox:write", `parent: "@" sandbox_id: "new"`},
	"SandboxService/PrepareImage":      {needsMember, "sandbox:write", `parent: "@"`},
	"SandboxService/ListSandboxes":     {needsMember, "sandbox:read", `parent: "@"`},
	"SandboxService/GetSandbox":        {needsMember, "sandbox:read", labByName},
	"SandboxService/WatchSandbox":      {needsMember, "sandbox:read", labByName},
	"SandboxService/ReadSandboxEvents": {needsMember, "sandbox:read", labByName},
	"SandboxService/ExecSandbox":       {needsMember, "sandbox:write", labByName + ` input {start {argv: "cat"}}`},
	"SandboxService/StartSandbox":      {needsMember, "sandbox:write", `name: "@/sandboxes/spare"`},
	"SandboxService/StopSandbox":       {needsMember, "sandbox:write", `name: "@/sandboxes/spare"`},
	"SandboxService/DeleteSandbox":     {needsMember, "sandbox:write", `name: "@/sandboxes/spare"`},

	"TemplateService/GetTemplate":    {needsMember, "sandbox:read", `name: "@/templates/shape"`},
	"TemplateService/ListTemplates":  {needsMember, "sandbox:read", `parent: "@"`},
	"TemplateService/CreateTemplate": {needsAdmin, "config:write", `parent: "@" template_id: "new"`},
	"TemplateService/DeleteTemplate": {needsAdmin, "config:write", `name: "@/templates/shape"`},

	"PreviewService/GetService":          {needsMember, "sandbox:read", `sandbox: "@/sandboxes/lab"`},
	"PreviewService/ListServices":        {needsMember, "sandbox:read", `parent: "@"`},
	"PreviewService/ExposeService":       {needsMember, "sandbox:write", `sandbox: "@/sandboxes/lab" target_port: 80`},
	"PreviewService/DeleteService":       {needsMember, "sandbox:write", `sandbox: "@/sandboxes/lab"`},
	"PreviewService/CreateServiceTicket": {needsMember, "sandbox:write", `sandbox: "@/sandboxes/lab"`},

	"PolicyService/GetPolicy":           {needsMember, "config:read", labByScope},
	"PolicyService/ListPolicyRevisions": {needsMember, "config:read", labByScope},
	"PolicyService/WaitPolicyRevision":  {needsMember, "config:read", labByScope + " version: 99"},
	"PolicyService/SetPolicy":           {needsAdmin, "config:write", labByScope + ` policy: "version: 1"`},
	"PolicyService/UpdatePolicy":        {needsAdmin, "config:write", labByScope + ` add_endpoints: "more.example.com:443" binaries: "/bin/x"`},
	"PolicyService/DeleteGlobalPolicy":  {need: needsPlatformAdmin},
	"SettingsService/GetSettings":       {needsMember, "config:read", labByScope},
	"SettingsService/SetSetting":        {needsAdmin, "config:write", labByScope + ` key: "proposal_approval_mode" value: "auto"`},
	"SettingsService/DeleteSetting":     {needsAdmin, "config:write", labByScope + ` key: "proposal_approval_mode"`},

	"BoundaryService/CheckBoundary":  {needsMember, "config:read", `parent: "@"`},
	"BoundaryService/GetBoundary":    {needsMember, "config:read", `scope: "@"`},
	"BoundaryService/SetBoundary":    {needsAdmin, "config:write", `scope: "@" policy: "version: 1"`},
	"BoundaryService/DeleteBoundary": {needsAdmin, "config:write", `scope: "@"`},

	"ProfileService/GetProfile":     {needsMember, "provider:read", `scope: "@" id: "api"`},
	"ProfileService/ListProfiles":   {needsMember, "provider:read", `scope: "@"`},
	"ProfileService/ImportProfiles": {needsAdmin, "provider:write", `scope: "@"`},
	"ProfileService/UpdateProfile":  {needsAdmin, "provider:write", `scope: "@" id: "api"`},
	"ProfileService/DeleteProfile":  {needsAdmin, "provider:write", `scope: "@" id: "api"`},

	"ProviderService/GetProvider":          {needsMember, "provider:read", providerByName},
	"ProviderService/ListProviders":        {needsMember, "provider:read", `parent: "@"`},
	"ProviderService/CreateProvider":       {needsAdmin, "provider:write", `parent: "@" provider_id: "new" type: "api"`},
	"ProviderService/UpdateProvider":       {needsAdmin, "provider:write", providerByName},
	"ProviderService/DeleteProvider":       {needsAdmin, "provider:write", providerByName},
	"ProviderService/ConfigureRefresh":     {needsAdmin, "provider:write", providerByName},
	"ProviderService/RotateCredential":     {needsAdmin, "provider:write", providerByName},
	"ProviderService/DeleteRefresh":        {needsAdmin, "provider:write", providerByName},
	"ProviderService/GetStoreLocation":     {needsUserRole, "provider:read", ""},
	"ProviderService/RotateStoreKey":       {need: needsPlatformAdmin},
	"ProviderService/AttachProvider":       {needsMember, "sandbox:write", labAndProvider},
	"ProviderService/DetachProvider":       {needsMember, "sandbox:write", labAndProvider},
	"ProviderService/GetAttachment":        {needsMember, "sandbox:read", labAndProvider},
	"ProviderService/ListSandboxProviders": {needsMember, "sandbox:read", `sandbox: "@/sandboxes/lab"`},

	"ProposalService/ListProposals":         {needsMember, "config:read", labByParent},
	"ProposalService/ListProposalDecisions": {needsMember, "config:read", labByParent},
	"ProposalService/ApproveProposal":       {needsAdmin, "config:write", `name: "@/sandboxes/lab/proposals/#"`},
	"ProposalService/RejectProposal":        {needsAdmin, "config:write", `name: "@/sandboxes/lab/proposals/#"`},
	"ProposalService/ApproveAllProposals":   {needsAdmin, "config:write", labByParent},
	"ProposalService/ClearProposals":        {needsAdmin, "config:write", labByParent},

	"TrailService/ExportEvents":     {needsMember, "sandbox:read", `workspace: "@"`},
	"TrailService/VerifyTrail":      {need: needsPlatformAdmin},
	"TrailService/CreateCheckpoint": {need: needsPlatformAdmin},
	"TrailService/GetTrailStatus":   {need: needsPlatformAdmin},

	"SessionService/RenewToken":       {need: needsRenewalToken},
	"SessionService/OpenSession":      {need: needsSessionToken},
	"SessionService/GetConfig":        {need: needsSessionToken},
	"SessionService/LeaseCredentials": {need: needsSessionToken},
	"SessionService/ReportEvents":     {need: needsSessionToken},
	"SessionService/ReportDrafts":     {need: needsSessionToken},
	"SessionService/SubmitProposals":  {need: needsSessionToken},
	"SessionService/GetProposal":      {needsSessionToken, "", `id: "#"`},
	"SessionService/RelayExec":        {need: needsSessionToken},
}

// methods returns the gateway's methods by their names in rpcs, and fails unless the two match.
func (w *world) methods() map[string]protoreflect.MethodDescriptor {
	methods := map[string]protoreflect.MethodDescriptor{}
	for name := range w.gateway.server.GetServiceInfo() {
		service := must(protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))).(protoreflect.ServiceDescriptor)
		for i := range service.Methods().Len() {
			method := service.Methods().Get(i)
			short := fmt.Sprintf("%s/%s", service.Name(), method.Name())
			if methods[short] = method; rpcs[short].need == 0 {
				w.t.Fatalf("%s has no row in rpcs; say who may call it", short)
			}
		}
	}
	w.want(slices.Sorted(maps.Keys(methods)), slices.Sorted(maps.Keys(rpcs)))
	return methods
}

// call returns the first reply of any kind of method.
func (w *world) call(method protoreflect.MethodDescriptor, request string) (string, error) {
	in, out := dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output())
	if err := prototext.Unmarshal([]byte(request), in); err != nil {
		w.t.Fatalf("%s: %v", method.Name(), err)
	}
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	stream := must(w.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name())))
	if _ = stream.SendMsg(in); !method.IsStreamingClient() {
		_ = stream.CloseSend()
	}
	if err := stream.RecvMsg(out); err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	return prototext.Format(out), nil
}

func TestEveryRPCAdmitsOnlyThoseItShould(t *testing.T) {
	w := newSharedWorld(t, withoutProver)
	methods := w.methods()
	lab, proposal := w.furnish()
	other := w.workspace("other")
	user, admin, outsider := w.member(parent, "uma", asUser), w.member(parent, "ada", asAdmin), w.member(other, "otto", asAdmin)
	// Holding the role in a workspace is not enough without the one that lets a person in.
	w.member(parent, "nora", asAdmin)
	neighbour := w.running("neighbour", nil, "").request.GetSupervisor()
	must(outsider.CreateSandbox(w.ctx, &gatewayv1.CreateSandboxRequest{Parent: other, SandboxId: "lab"}))
	foreign := w.driver.supervisor(must(outsider.GetSandbox(w.ctx, &gatewayv1.GetSandboxRequest{Name: other + "/sandboxes/lab"})).GetUid()).request.GetSupervisor()
	fill := strings.NewReplacer("@", parent, "#", proposal).Replace

	callers := []struct {
		name string
		*world
		may []need
		// inside callers may see what the workspace holds.
		inside bool
	}{
		{"nobody", w.bearing(""), nil, false},
		{"a made-up service token", w.bearing("osh1_x"), nil, false},
		{"a certificate from another authority", w.stranger("operator", platformAdminRole), nil, false},
		{"someone without the user role", w.as("nora", "guest"), []need{needsCredential}, false},
		{"another workspace's admin", outsider, []need{needsCredential, needsUserRole}, false},
		{"another workspace's token", w.bearing(outsider.mint(other, "ci", asAdmin)), []need{needsCredential, needsUserRole}, false},
		{"another workspace's sandbox", w.bearing(foreign.GetSessionToken()), []need{needsSessionToken}, false},
		{"another sandbox", w.bearing(neighbour.GetSessionToken()), []need{needsSessionToken}, false},
		{"another sandbox's renewal token", w.bearing(neighbour.GetRenewalToken()), []need{needsRenewalToken}, false},
		{"another sandbox's channel token", w.bearing(neighbour.GetChannelToken()), nil, false},
		{"a plain user", user, []need{needsCredential, needsUserRole, needsMember}, true},
		{"the workspace's admin", admin, []need{needsCredential, needsUserRole, needsMember, needsAdmin}, true},
		{"the platform admin", w, []need{needsCredential, needsUserRole, needsMember, needsAdmin, needsPlatformAdmin}, true},
	}

	// What the others must not see is there to be seen.
	own := w.bearing(lab.request.GetSupervisor().GetSessionToken())
	for _, name := range []string{"OpenSession", "GetConfig", "LeaseCredentials", "GetProposal"} {
		reply := must(own.call(methods["SessionService/"+name], fill(rpcs["SessionService/"+name].request)))
		w.wantText(reply, confidential)
	}

	names, before := slices.Sorted(maps.Keys(methods)), w.holdings(methods)
	for _, caller := range callers {
		for _, name := range names {
			row := rpcs[name]
			reply, err := caller.call(methods[name], fill(row.request))
			if allowed := row.need == needsNothing || slices.Contains(caller.may, row.need); allowed == turnedAway(err) || broken(err) {
				t.Errorf("%s as %s: allowed is %v, and got %v", name, caller.name, allowed, err)
			}
			if caller.inside {
				continue
			}
			if strings.Contains(fmt.Sprint(reply, err), confidential) {
				t.Errorf("%s shows %s what is not theirs: %s %v", name, caller.name, reply, err)
			}
			if strings.Contains(row.request, "@") {
				_, absent := caller.call(methods[name], strings.NewReplacer("@", "workspaces/absent", "lab", "absent").Replace(row.request))
				if strings.ReplaceAll(fmt.Sprint(absent), `"absent"`, `"default"`) != fmt.Sprint(err) {
					t.Errorf("%s tells %s what exists: %v, but %v", name, caller.name, err, absent)
				}
			}
		}
		if !caller.inside {
			w.want(w.holdings(methods), before)
		}
	}
}

// holdings is all that the default workspace has, as its lists show it.
func (w *world) holdings(methods map[string]protoreflect.MethodDescriptor) (replies []string) {
	for _, name := range []string{
		"WorkspaceService/ListMembers", "TokenService/ListTokens", "PolicyService/GetPolicy", "SettingsService/GetSettings", "ProfileService/ListProfiles",
		"ProviderService/ListProviders", "ProviderService/ListSandboxProviders", "ProposalService/ListProposalDecisions", "TemplateService/ListTemplates",
		"BoundaryService/GetBoundary",
	} {
		replies = append(replies, must(w.call(methods[name], strings.ReplaceAll(rpcs[name].request, "@", parent))))
	}
	for _, sandbox := range must(w.ListSandboxes(w.ctx, &gatewayv1.ListSandboxesRequest{Parent: parent})).GetSandboxes() {
		replies = append(replies, fmt.Sprint(sandbox.GetName(), sandbox.GetStatus().GetPhase()))
	}
	return replies
}

func turnedAway(err error) bool {
	return status.Code(err) == codes.Unauthenticated || status.Code(err) == codes.PermissionDenied
}

func broken(err error) bool {
	return slices.Contains([]codes.Code{codes.Unimplemented, codes.Internal, codes.Unknown, codes.DeadlineExceeded}, status.Code(err)) ||
		status.Code(err) == codes.Unavailable && len(status.Convert(err).Details()) == 0
}

func TestEveryRPCNeedsItsScopeAndAPlatformAdminBeyondOneWorkspace(t *testing.T) {
	w := newSharedWorld(t, withoutProver)
	admin := w.member(parent, "ada", asAdmin)
	only, allBut := map[string]*world{}, map[string]*world{}
	for i, scope := range authz.Scopes {
		others := slices.DeleteFunc(slices.Clone(authz.Scopes), func(s string) bool { return s == scope || s == authz.AllScopes })
		only[scope] = w.bearing(admin.mint(parent, fmt.Sprint("only-", i), asAdmin, scope))
		allBut[scope] = w.bearing(admin.mint(parent, fmt.Sprint("all-but-", i), asAdmin, others...))
	}
	for name, method := range w.methods() {
		row := rpcs[name]
		if row.scope == "" {
			continue
		}
		request := strings.ReplaceAll(row.request, "@", parent)
		_, err := allBut[row.scope].call(method, request)
		w.wantError(err, codes.PermissionDenied, "needs the scope "+row.scope)
		for _, scope := range []string{row.scope, authz.AllScopes} {
			if _, err := only[scope].call(method, request); turnedAway(err) != (name == "TokenService/CreateToken") {
				t.Errorf("%s with %s: %v", name, scope, err)
			}
		}
		if field, _, found := strings.Cut(row.request, ":"); found {
			for _, everything := range []string{"", "global", "workspaces/-", "workspaces/-/sandboxes/lab"} {
				_, err := admin.call(method, fmt.Sprintf("%s: %q", field, everything))
				w.wantError(err, codes.PermissionDenied, "only a platform admin")
			}
		}
	}
}
