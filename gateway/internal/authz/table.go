package authz

import (
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/reflect/protoreflect"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// role is the least that a caller must be.
type role int

const (
	// anyone needs no credential, but a local gateway still serves only its owner.
	anyone role = iota + 1
	// known has a valid credential, and admitted also has the role that lets one use the gateway.
	known
	admitted
	// user and admin are of the request's workspace. A request that names none needs a platform admin.
	user
	// bounded is an admin or, while a boundary binds the workspace, a user.
	bounded
	admin
	platformAdmin
	// owner is the user whose local gateway this is, outside any sandbox.
	owner
	// supervisor holds the session token of a sandbox's current generation, and renewing its renewal token.
	supervisor
	renewing
)

// The scopes to which a credential can be limited. To write does not include to read.
const (
	sandboxRead, sandboxWrite     = "sandbox:read", "sandbox:write"
	providerRead, providerWrite   = "provider:read", "provider:write"
	configRead, ConfigWrite       = "config:read", "config:write"
	workspaceRead, workspaceWrite = "workspace:read", "workspace:write"
	AllScopes                     = "openshell:all"
)

// Scopes lists them all.
var Scopes = []string{sandboxRead, sandboxWrite, providerRead, providerWrite, configRead, ConfigWrite, workspaceRead, workspaceWrite, AllScopes}

type row struct {
	role  role
	scope string
	// fields are of the request. The first that is set holds a resource name, which starts with the workspace.
	fields []protoreflect.Name
}

func in(fields ...protoreflect.Name) []protoreflect.Name { return fields }

// table says who may call each method. A method with no row is refused.
var table = map[string]row{
	gatewayv1.GatewayService_GetIdentity_FullMethodName:      {role: known},
	gatewayv1.GatewayService_GetStatus_FullMethodName:        {role: admitted},
	gatewayv1.GatewayService_GetDriver_FullMethodName:        {role: admitted},
	gatewayv1.GatewayService_StopGateway_FullMethodName:      {role: owner},
	gatewayv1.GatewayService_GetGatewayInfo_FullMethodName:   {platformAdmin, configRead, nil},
	gatewayv1.GatewayService_RotateSigningKey_FullMethodName: {platformAdmin, ConfigWrite, nil},

	gatewayv1.WorkspaceService_CreateWorkspace_FullMethodName: {platformAdmin, workspaceWrite, nil},
	gatewayv1.WorkspaceService_DeleteWorkspace_FullMethodName: {platformAdmin, workspaceWrite, in("name")},
	gatewayv1.WorkspaceService_ListWorkspaces_FullMethodName:  {admitted, workspaceRead, nil},
	gatewayv1.WorkspaceService_GetWorkspace_FullMethodName:    {user, workspaceRead, in("name")},
	gatewayv1.WorkspaceService_ListMembers_FullMethodName:     {user, workspaceRead, in("parent")},
	gatewayv1.WorkspaceService_AddMember_FullMethodName:       {admin, workspaceWrite, in("parent")},
	gatewayv1.WorkspaceService_RemoveMember_FullMethodName:    {admin, workspaceWrite, in("parent")},

	gatewayv1.TokenService_CreateToken_FullMethodName: {user, workspaceWrite, in("parent")},
	gatewayv1.TokenService_ListTokens_FullMethodName:  {user, workspaceRead, in("parent")},
	gatewayv1.TokenService_RevokeToken_FullMethodName: {user, workspaceWrite, in("name")},

	gatewayv1.QuotaService_GetQuota_FullMethodName:    {user, workspaceRead, in("workspace")},
	gatewayv1.QuotaService_UpdateQuota_FullMethodName: {platformAdmin, workspaceWrite, in("workspace")},

	gatewayv1.SandboxService_CreateSandbox_FullMethodName:     {user, sandboxWrite, in("parent")},
	gatewayv1.SandboxService_PrepareImage_FullMethodName:      {user, sandboxWrite, in("parent")},
	gatewayv1.SandboxService_ListSandboxes_FullMethodName:     {user, sandboxRead, in("parent")},
	gatewayv1.SandboxService_GetSandbox_FullMethodName:        {user, sandboxRead, in("name")},
	gatewayv1.SandboxService_WatchSandbox_FullMethodName:      {user, sandboxRead, in("name")},
	gatewayv1.SandboxService_ReadSandboxEvents_FullMethodName: {user, sandboxRead, in("name")},
	gatewayv1.SandboxService_StopSandbox_FullMethodName:       {user, sandboxWrite, in("name")},
	gatewayv1.SandboxService_StartSandbox_FullMethodName:      {user, sandboxWrite, in("name")},
	gatewayv1.SandboxService_DeleteSandbox_FullMethodName:     {user, sandboxWrite, in("name")},
	gatewayv1.SandboxService_ExecSandbox_FullMethodName:       {user, sandboxWrite, in("name")},

	gatewayv1.TemplateService_GetTemplate_FullMethodName:    {user, sandboxRead, in("name")},
	gatewayv1.TemplateService_ListTemplates_FullMethodName:  {user, sandboxRead, in("parent")},
	gatewayv1.TemplateService_CreateTemplate_FullMethodName: {admin, ConfigWrite, in("parent")},
	gatewayv1.TemplateService_DeleteTemplate_FullMethodName: {admin, ConfigWrite, in("name")},

	gatewayv1.PreviewService_GetService_FullMethodName:          {user, sandboxRead, in("sandbox")},
	gatewayv1.PreviewService_ListServices_FullMethodName:        {user, sandboxRead, in("parent")},
	gatewayv1.PreviewService_ExposeService_FullMethodName:       {user, sandboxWrite, in("sandbox")},
	gatewayv1.PreviewService_DeleteService_FullMethodName:       {user, sandboxWrite, in("sandbox")},
	gatewayv1.PreviewService_CreateServiceTicket_FullMethodName: {user, sandboxWrite, in("sandbox")},

	gatewayv1.PolicyService_GetPolicy_FullMethodName:           {user, configRead, in("scope")},
	gatewayv1.PolicyService_ListPolicyRevisions_FullMethodName: {user, configRead, in("scope")},
	gatewayv1.PolicyService_WaitPolicyRevision_FullMethodName:  {user, configRead, in("scope")},
	gatewayv1.PolicyService_SetPolicy_FullMethodName:           {bounded, ConfigWrite, in("scope")},
	gatewayv1.PolicyService_UpdatePolicy_FullMethodName:        {bounded, ConfigWrite, in("scope")},
	gatewayv1.PolicyService_DeleteGlobalPolicy_FullMethodName:  {platformAdmin, ConfigWrite, nil},

	gatewayv1.BoundaryService_CheckBoundary_FullMethodName:  {user, configRead, in("parent")},
	gatewayv1.BoundaryService_GetBoundary_FullMethodName:    {user, configRead, in("scope")},
	gatewayv1.BoundaryService_SetBoundary_FullMethodName:    {admin, ConfigWrite, in("scope")},
	gatewayv1.BoundaryService_DeleteBoundary_FullMethodName: {admin, ConfigWrite, in("scope")},

	gatewayv1.SettingsService_GetSettings_FullMethodName:   {user, configRead, in("scope")},
	gatewayv1.SettingsService_SetSetting_FullMethodName:    {admin, ConfigWrite, in("scope")},
	gatewayv1.SettingsService_DeleteSetting_FullMethodName: {admin, ConfigWrite, in("scope")},

	gatewayv1.ProfileService_GetProfile_FullMethodName:     {user, providerRead, in("scope")},
	gatewayv1.ProfileService_ListProfiles_FullMethodName:   {user, providerRead, in("scope")},
	gatewayv1.ProfileService_ImportProfiles_FullMethodName: {admin, providerWrite, in("scope")},
	gatewayv1.ProfileService_UpdateProfile_FullMethodName:  {admin, providerWrite, in("scope")},
	gatewayv1.ProfileService_DeleteProfile_FullMethodName:  {admin, providerWrite, in("scope")},

	gatewayv1.ProviderService_GetProvider_FullMethodName:          {user, providerRead, in("name")},
	gatewayv1.ProviderService_ListProviders_FullMethodName:        {user, providerRead, in("parent")},
	gatewayv1.ProviderService_CreateProvider_FullMethodName:       {admin, providerWrite, in("parent")},
	gatewayv1.ProviderService_UpdateProvider_FullMethodName:       {admin, providerWrite, in("name")},
	gatewayv1.ProviderService_DeleteProvider_FullMethodName:       {admin, providerWrite, in("name")},
	gatewayv1.ProviderService_ConfigureRefresh_FullMethodName:     {admin, providerWrite, in("name")},
	gatewayv1.ProviderService_RotateCredential_FullMethodName:     {admin, providerWrite, in("name")},
	gatewayv1.ProviderService_DeleteRefresh_FullMethodName:        {admin, providerWrite, in("name")},
	gatewayv1.ProviderService_GetStoreLocation_FullMethodName:     {admitted, providerRead, nil},
	gatewayv1.ProviderService_RotateStoreKey_FullMethodName:       {platformAdmin, providerWrite, nil},
	gatewayv1.ProviderService_AttachProvider_FullMethodName:       {user, sandboxWrite, in("sandbox")},
	gatewayv1.ProviderService_DetachProvider_FullMethodName:       {user, sandboxWrite, in("sandbox")},
	gatewayv1.ProviderService_GetAttachment_FullMethodName:        {user, sandboxRead, in("sandbox")},
	gatewayv1.ProviderService_ListSandboxProviders_FullMethodName: {user, sandboxRead, in("sandbox")},

	gatewayv1.ProposalService_ListProposals_FullMethodName:         {user, configRead, in("parent")},
	gatewayv1.ProposalService_ListProposalDecisions_FullMethodName: {user, configRead, in("parent")},
	gatewayv1.ProposalService_ApproveProposal_FullMethodName:       {admin, ConfigWrite, in("name")},
	gatewayv1.ProposalService_RejectProposal_FullMethodName:        {admin, ConfigWrite, in("name")},
	gatewayv1.ProposalService_ApproveAllProposals_FullMethodName:   {admin, ConfigWrite, in("parent")},
	gatewayv1.ProposalService_ClearProposals_FullMethodName:        {admin, ConfigWrite, in("parent")},

	gatewayv1.TrailService_ExportEvents_FullMethodName:     {user, sandboxRead, in("sandbox", "workspace")},
	gatewayv1.TrailService_VerifyTrail_FullMethodName:      {platformAdmin, configRead, nil},
	gatewayv1.TrailService_GetTrailStatus_FullMethodName:   {platformAdmin, configRead, nil},
	gatewayv1.TrailService_CreateCheckpoint_FullMethodName: {platformAdmin, ConfigWrite, nil},

	healthv1.Health_Check_FullMethodName: {role: anyone},
	healthv1.Health_List_FullMethodName:  {role: anyone},
	healthv1.Health_Watch_FullMethodName: {role: anyone},

	sessionv1.SessionService_RenewToken_FullMethodName:       {role: renewing},
	sessionv1.SessionService_LeaseCredentials_FullMethodName: {role: supervisor},
	sessionv1.SessionService_OpenSession_FullMethodName:      {role: supervisor},
	sessionv1.SessionService_GetConfig_FullMethodName:        {role: supervisor},
	sessionv1.SessionService_ReportEvents_FullMethodName:     {role: supervisor},
	sessionv1.SessionService_ReportDrafts_FullMethodName:     {role: supervisor},
	sessionv1.SessionService_SubmitProposals_FullMethodName:  {role: supervisor},
	sessionv1.SessionService_GetProposal_FullMethodName:      {role: supervisor},
	sessionv1.SessionService_RelayExec_FullMethodName:        {role: supervisor},
}
