package cli

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/openshell/openshell/cli/internal/parse"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (a *app) tokenCommand() *cobra.Command {
	return group("token", "", "Manage service tokens, for SDKs and CI", "  openshell token create --name ci --ttl 7d\n  openshell token revoke ci",
		a.tokenCreateCommand(), a.tokenListCommand(), a.tokenRevokeCommand())
}

type serviceTokenRecord struct {
	Name      string   `json:"name"`
	Workspace string   `json:"workspace"`
	Role      string   `json:"role"`
	Scopes    []string `json:"scopes"`
	Creator   string   `json:"creator"`
	CreatedAt string   `json:"created_at"`
	ExpiresAt string   `json:"expires_at"`
	Expired   bool     `json:"expired"`
	// Token is the secret, which only its creation shows.
	Token string `json:"token,omitempty"`
}

func newServiceTokenRecord(t *gatewayv1.ServiceToken) serviceTokenRecord {
	return serviceTokenRecord{
		Name: shortName(t.GetName()), Workspace: workspaceOf(t.GetName()), Role: workspaceRoleText(t.GetRole()), Scopes: append([]string{}, t.GetScopes()...),
		Creator: t.GetCreator(), CreatedAt: tableTime(t.GetCreateTime()), ExpiresAt: tableTime(t.GetExpireTime()), Expired: t.GetExpireTime().AsTime().Before(time.Now()),
	}
}

func (a *app) tokenCreateCommand() *cobra.Command {
	request := &gatewayv1.CreateTokenRequest{}
	var role, format string
	cmd := &cobra.Command{
		Use: "create --name NAME [flags]", Short: "Create a token for one workspace, and print it once", Args: atMost(0),
		Long: `Create a token for one workspace, and print it once. It can do no more than you can, and ends
when it expires, is revoked, or you are removed from the workspace.`,
		Example: "  openshell token create --workspace web --name ci --ttl 7d --scope sandbox:read,sandbox:write",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			request.Parent, request.Role = a.parent(), workspaceRoleNamed(role)
			created, err := a.client.Tokens.CreateToken(cmd.Context(), request)
			if err != nil {
				return err
			}
			r := newServiceTokenRecord(created.GetToken())
			r.Token = created.GetSecret()
			return a.output(format, r, func() error {
				a.say("✓ Created token %s, as %s of workspace %s until %s UTC. It is not shown again.", r.Name, r.Role, r.Workspace, r.ExpiresAt)
				return a.print("%s", r.Token)
			})
		},
	}
	cmd.Flags().StringVar(&request.TokenId, "name", "", "its `NAME`: lower-case letters, digits and hyphens")
	required(cmd, "name")
	choiceFlag(cmd, cmd.Flags(), &role, "role", "", "what it may do in the workspace", "user", "admin")
	listFlag(cmd, &request.Scopes, "scope", "SCOPE", "limit it to sandbox:, provider:, config: or workspace:, with read or write", func(text string) (string, error) { return text, nil })
	parsedFlag(cmd, &request.Ttl, "ttl", "AGE", "how long it lasts, at most 365d", func(text string) (*durationpb.Duration, error) {
		life, err := parse.Age(text)
		if err == nil && life == 0 {
			err = errors.New("every token expires; give a time such as 7d")
		}
		return durationpb.New(life), err
	}).DefValue = "30d"
	outputFlag(cmd, &format)
	return cmd
}

func (a *app) tokenListCommand() *cobra.Command {
	var page pageFlags
	var format string
	cmd := &cobra.Command{
		Use: "list [flags]", Short: "List your tokens or, for its admin, all of a workspace's", Example: "  openshell token list --workspace web", Args: atMost(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			listed, err := a.client.Tokens.ListTokens(cmd.Context(), &gatewayv1.ListTokensRequest{Parent: a.parent(), PageSize: page.size, PageToken: page.token})
			if err != nil {
				return err
			}
			records, rows := []serviceTokenRecord{}, [][]string{{"NAME", "ROLE", "SCOPES", "CREATOR", "EXPIRES"}}
			for _, token := range listed.GetTokens() {
				r := newServiceTokenRecord(token)
				expires := r.ExpiresAt
				if r.Expired {
					expires += " (expired)"
				}
				records, rows = append(records, r), append(rows, []string{r.Name, r.Role, cmp.Or(strings.Join(r.Scopes, ","), "all"), r.Creator, expires})
			}
			return a.outputPage(format, "tokens", records, rows, listed.GetNextPageToken())
		},
	}
	page.register(cmd, 100)
	outputFlag(cmd, &format)
	return cmd
}

func (a *app) tokenRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "revoke NAME...", Short: "Revoke tokens, and end the calls that use them", Example: "  openshell token revoke ci",
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.forEachNamed(args, "token", "Revoked", func(name string) error {
				// The mistake to expect is the secret in place of the name, and an error must not repeat that.
				if strings.Contains(name, "_") {
					return errors.New("give a token's name, not its secret; `openshell token list` shows the names")
				}
				_, err := a.client.Tokens.RevokeToken(cmd.Context(), &gatewayv1.RevokeTokenRequest{Name: a.parent() + "/tokens/" + name})
				return err
			})
		},
	}
}
