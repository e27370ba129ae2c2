package cli

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/render"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

type identityRecord struct {
	Subject       string   `json:"subject"`
	DisplayName   string   `json:"display_name"`
	Roles         []string `json:"roles"`
	Scopes        []string `json:"scopes"`
	Provider      string   `json:"identity_provider"`
	PlatformAdmin bool     `json:"platform_admin"`
	// Workspaces has the role in each.
	Workspaces map[string]string `json:"workspaces"`
	ExpiresAt  string            `json:"expires_at,omitempty"`
}

func (a *app) whoamiCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use: "whoami [flags]", Short: "Show who the gateway takes you for", Example: "  openshell whoami -o json", Args: atMost(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			identity, err := a.client.Gateway.GetIdentity(cmd.Context(), new(gatewayv1.GetIdentityRequest))
			if err != nil {
				return err
			}
			record := identityRecord{
				Subject: identity.GetSubject(), DisplayName: identity.GetDisplayName(), Provider: identity.GetProvider(), PlatformAdmin: identity.GetPlatformAdmin(),
				Roles: append([]string{}, identity.GetRoles()...), Scopes: append([]string{}, identity.GetScopes()...), Workspaces: map[string]string{},
			}
			if end := identity.GetExpireTime(); end != nil {
				record.ExpiresAt = end.AsTime().Format(time.DateTime)
			}
			var memberships []string
			for _, member := range identity.GetMemberships() {
				workspace, role := workspaceOf(member.GetWorkspace()), strings.ToLower(strings.TrimPrefix(member.GetRole().String(), "WORKSPACE_ROLE_"))
				record.Workspaces[workspace], memberships = role, append(memberships, workspace+" ("+role+")")
			}
			admin := ""
			if record.PlatformAdmin {
				admin = "yes"
			}
			return a.output(format, record, func() error {
				return render.Fields(a.stdout, "",
					[2]string{"Subject", record.Subject},
					[2]string{"Name", record.DisplayName},
					[2]string{"Provider", record.Provider},
					[2]string{"Roles", strings.Join(record.Roles, ", ")},
					[2]string{"Scopes", strings.Join(record.Scopes, ", ")},
					[2]string{"Platform admin", admin},
					[2]string{"Workspaces", strings.Join(memberships, ", ")},
					[2]string{"Expires", record.ExpiresAt})
			})
		},
	}
	outputFlag(cmd, &format)
	return cmd
}
