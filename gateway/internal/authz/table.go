package authz

import (
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// Role is a kind of caller.
type Role int

const (
	// Owner is the user whose local gateway this is, outside any sandbox.
	Owner Role = iota + 1
	// Supervisor holds the session token of a sandbox's current generation.
	Supervisor
	// Renewing holds its renewal token.
	Renewing
)

// table says who may call each method. A method with no row is refused.
var table = map[string]Role{
	gatewayv1.GatewayService_GetStatus_FullMethodName:   Owner,
	gatewayv1.GatewayService_GetDriver_FullMethodName:   Owner,
	gatewayv1.GatewayService_StopGateway_FullMethodName: Owner,

	gatewayv1.SandboxService_CreateSandbox_FullMethodName:     Owner,
	gatewayv1.SandboxService_PrepareImage_FullMethodName:      Owner,
	gatewayv1.SandboxService_GetSandbox_FullMethodName:        Owner,
	gatewayv1.SandboxService_ListSandboxes_FullMethodName:     Owner,
	gatewayv1.SandboxService_WatchSandbox_FullMethodName:      Owner,
	gatewayv1.SandboxService_StopSandbox_FullMethodName:       Owner,
	gatewayv1.SandboxService_StartSandbox_FullMethodName:      Owner,
	gatewayv1.SandboxService_DeleteSandbox_FullMethodName:     Owner,
	gatewayv1.SandboxService_ExecSandbox_FullMethodName:       Owner,
	gatewayv1.SandboxService_ReadSandboxEvents_FullMethodName: Owner,

	gatewayv1.PolicyService_GetPolicy_FullMethodName:           Owner,
	gatewayv1.PolicyService_SetPolicy_FullMethodName:           Owner,
	gatewayv1.PolicyService_UpdatePolicy_FullMethodName:        Owner,
	gatewayv1.PolicyService_DeleteGlobalPolicy_FullMethodName:  Owner,
	gatewayv1.PolicyService_ListPolicyRevisions_FullMethodName: Owner,
	gatewayv1.PolicyService_WaitPolicyRevision_FullMethodName:  Owner,

	gatewayv1.SettingsService_GetSettings_FullMethodName:   Owner,
	gatewayv1.SettingsService_SetSetting_FullMethodName:    Owner,
	gatewayv1.SettingsService_DeleteSetting_FullMethodName: Owner,

	gatewayv1.ProfileService_ImportProfiles_FullMethodName: Owner,
	gatewayv1.ProfileService_UpdateProfile_FullMethodName:  Owner,
	gatewayv1.ProfileService_GetProfile_FullMethodName:     Owner,
	gatewayv1.ProfileService_ListProfiles_FullMethodName:   Owner,
	gatewayv1.ProfileService_DeleteProfile_FullMethodName:  Owner,

	gatewayv1.ProviderService_CreateProvider_FullMethodName:       Owner,
	gatewayv1.ProviderService_UpdateProvider_FullMethodName:       Owner,
	gatewayv1.ProviderService_GetProvider_FullMethodName:          Owner,
	gatewayv1.ProviderService_ListProviders_FullMethodName:        Owner,
	gatewayv1.ProviderService_DeleteProvider_FullMethodName:       Owner,
	gatewayv1.ProviderService_ConfigureRefresh_FullMethodName:     Owner,
	gatewayv1.ProviderService_RotateCredential_FullMethodName:     Owner,
	gatewayv1.ProviderService_DeleteRefresh_FullMethodName:        Owner,
	gatewayv1.ProviderService_GetStoreLocation_FullMethodName:     Owner,
	gatewayv1.ProviderService_RotateStoreKey_FullMethodName:       Owner,
	gatewayv1.ProviderService_AttachProvider_FullMethodName:       Owner,
	gatewayv1.ProviderService_DetachProvider_FullMethodName:       Owner,
	gatewayv1.ProviderService_GetAttachment_FullMethodName:        Owner,
	gatewayv1.ProviderService_ListSandboxProviders_FullMethodName: Owner,

	gatewayv1.ProposalService_ListProposals_FullMethodName:         Owner,
	gatewayv1.ProposalService_ApproveProposal_FullMethodName:       Owner,
	gatewayv1.ProposalService_RejectProposal_FullMethodName:        Owner,
	gatewayv1.ProposalService_ApproveAllProposals_FullMethodName:   Owner,
	gatewayv1.ProposalService_ClearProposals_FullMethodName:        Owner,
	gatewayv1.ProposalService_ListProposalDecisions_FullMethodName: Owner,

	gatewayv1.TrailService_ExportEvents_FullMethodName:     Owner,
	gatewayv1.TrailService_VerifyTrail_FullMethodName:      Owner,
	gatewayv1.TrailService_CreateCheckpoint_FullMethodName: Owner,
	gatewayv1.TrailService_GetTrailStatus_FullMethodName:   Owner,

	gatewayv1.GatewayService_GetIdentity_FullMethodName:      Owner,
	gatewayv1.GatewayService_GetGatewayInfo_FullMethodName:   Owner,
	gatewayv1.GatewayService_RotateSigningKey_FullMethodName: Owner,
	gatewayv1.QuotaService_GetQuota_FullMethodName:           Owner,
	gatewayv1.QuotaService_UpdateQuota_FullMethodName:        Owner,

	healthv1.Health_Check_FullMethodName: Owner,
	healthv1.Health_List_FullMethodName:  Owner,
	healthv1.Health_Watch_FullMethodName: Owner,

	sessionv1.SessionService_RenewToken_FullMethodName:       Renewing,
	sessionv1.SessionService_LeaseCredentials_FullMethodName: Supervisor,
	sessionv1.SessionService_OpenSession_FullMethodName:      Supervisor,
	sessionv1.SessionService_GetConfig_FullMethodName:        Supervisor,
	sessionv1.SessionService_ReportEvents_FullMethodName:     Supervisor,
	sessionv1.SessionService_ReportDrafts_FullMethodName:     Supervisor,
	sessionv1.SessionService_SubmitProposals_FullMethodName:  Supervisor,
	sessionv1.SessionService_GetProposal_FullMethodName:      Supervisor,
	sessionv1.SessionService_RelayExec_FullMethodName:        Supervisor,
}
