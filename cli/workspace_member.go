package cli

import (
	"strings"

	"github.com/spf13/cobra"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const workspaceRolePrefix = "WORKSPACE_ROLE_"

func workspaceRoleText(role gatewayv1.WorkspaceRole) string {
	return strings.ToLower(strings.TrimPrefix(role.String(), workspaceRolePrefix))
}

func workspaceRoleNamed(text string) gatewayv1.WorkspaceRole {
	return gatewayv1.WorkspaceRole(gatewayv1.WorkspaceRole_value[workspaceRolePrefix+strings.ToUpper(text)])
}

func (a *app) memberCommand() *cobra.Command {
	return group("member", "", "Manage who may use a workspace", "  openshell workspace member list --workspace web",
		a.memberAddCommand(), a.memberRemoveCommand(), a.memberListCommand())
}

func subjectFlag(cmd *cobra.Command, subject *string) {
	cmd.Flags().StringVar(subject, "subject", "", "the `SUBJECT` that whoami shows to that person")
	required(cmd, "subject")
}

func (a *app) memberAddCommand() *cobra.Command {
	var subject, role string
	cmd := &cobra.Command{
		Use: "add --subject SUBJECT [flags]", Short: "Let someone use a workspace", Args: atMost(0),
		Long:    "Let someone use a workspace. Its admins can add users; only a platform admin can add an admin.\nTo change a role, remove the member and add them again.",
		Example: "  openshell workspace member add --workspace web --subject alice --role admin",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			added, err := a.client.Workspaces.AddMember(cmd.Context(), &gatewayv1.AddMemberRequest{Parent: a.parent(), Subject: subject, Role: workspaceRoleNamed(role)})
			if err == nil {
				a.say("✓ Added %s to workspace %s as %s", added.GetSubject(), a.workspace, role)
			}
			return err
		},
	}
	subjectFlag(cmd, &subject)
	choiceFlag(cmd, cmd.Flags(), &role, "role", "", "what they may do", "user", "admin")
	return cmd
}

func (a *app) memberRemoveCommand() *cobra.Command {
	var subject string
	cmd := &cobra.Command{
		Use: "remove --subject SUBJECT", Short: "Remove a member, end their open calls and revoke their tokens", Args: atMost(0),
		Example: "  openshell workspace member remove --workspace web --subject alice",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			_, err := a.client.Workspaces.RemoveMember(cmd.Context(), &gatewayv1.RemoveMemberRequest{Parent: a.parent(), Subject: subject})
			if err == nil {
				a.say("✓ Removed %s from workspace %s", subject, a.workspace)
			}
			return err
		},
	}
	subjectFlag(cmd, &subject)
	return cmd
}

func (a *app) memberListCommand() *cobra.Command {
	type record struct {
		Subject string `json:"subject"`
		Role    string `json:"role"`
	}
	var page pageFlags
	var format string
	cmd := &cobra.Command{
		Use: "list [flags]", Short: "List a workspace's members", Example: "  openshell workspace member list --workspace web", Args: atMost(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			listed, err := a.client.Workspaces.ListMembers(cmd.Context(), &gatewayv1.ListMembersRequest{Parent: a.parent(), PageSize: page.size, PageToken: page.token})
			if err != nil {
				return err
			}
			records, rows := []record{}, [][]string{{"SUBJECT", "ROLE"}}
			for _, member := range listed.GetMembers() {
				r := record{member.GetSubject(), workspaceRoleText(member.GetRole())}
				records, rows = append(records, r), append(rows, []string{r.Subject, r.Role})
			}
			return a.outputPage(format, "members", records, rows, listed.GetNextPageToken())
		},
	}
	page.register(cmd, 100)
	outputFlag(cmd, &format)
	return cmd
}
