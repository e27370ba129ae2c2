package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// received parses a gateway's profile, and says where it is kept.
func received(stored *gatewayv1.Profile) (*policy.Profile, error) {
	profile, _, err := policy.ParseProfile("profile "+stored.GetId(), []byte(stored.GetDocument()))
	if err != nil {
		return nil, err
	}
	if profile.Source, profile.Scope = "user", "workspace"; stored.GetGlobal() {
		profile.Scope = "platform"
	}
	return profile, nil
}

// fetchProfile returns the profile that a scope sees under an id.
func (a *app) fetchProfile(ctx context.Context, scope profileScope, id string) (*policy.Profile, error) {
	name, err := a.connectToProfiles(scope)
	if err != nil {
		return nil, err
	}
	stored, err := a.client.Profiles.GetProfile(ctx, &gatewayv1.GetProfileRequest{Scope: name, Id: id})
	if err != nil {
		return nil, err
	}
	return received(stored)
}

func (a *app) profileListCommand(name string) *cobra.Command {
	var scope profileScope
	var format, kind string
	cmd := &cobra.Command{
		Use: name + " [flags]", Short: "List the imported profiles", Example: "  openshell profile list -o json", Args: atMost(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			name, err := a.connectToProfiles(scope)
			if err != nil {
				return err
			}
			listed, err := a.client.Profiles.ListProfiles(cmd.Context(), &gatewayv1.ListProfilesRequest{Scope: name})
			if err != nil {
				return err
			}
			records, rows := []json.RawMessage{}, [][]string{{"NAME", "TYPE", "CATEGORY", "SOURCE", "SCOPE"}}
			for _, stored := range listed.GetProfiles() {
				profile, err := received(stored)
				if err != nil {
					return err
				}
				records = append(records, profile.JSON())
				rows = append(rows, []string{profile.ID, kind, cmp.Or(profile.Category, "other"), profile.Source, profile.Scope})
			}
			return a.output(format, map[string]any{"profiles": records, "next_page_token": ""}, func() error {
				if len(records) == 0 {
					return a.print("No profiles found. `openshell profile import --builtin ID` has %s.", strings.Join(builtinIDs(), ", "))
				}
				return render.Table(a.stdout, rows)
			})
		},
	}
	scope.register(cmd)
	choiceFlag(cmd, cmd.Flags(), &kind, "type", "", "the kind of profile", "provider")
	outputFlag(cmd, &format)
	return cmd
}

func (a *app) profileShowCommand(name, short string, formats ...string) *cobra.Command {
	var scope profileScope
	var format string
	cmd := &cobra.Command{
		Use: name + " ID [flags]", Short: short, Example: "  openshell profile " + name + " github", Args: exactly("the profile"),
		RunE: func(cmd *cobra.Command, args []string) error {
			profile, err := a.fetchProfile(cmd.Context(), scope, args[0])
			if err != nil {
				return err
			}
			return a.output(format, json.RawMessage(profile.JSON()), func() error { return a.describeProfile(profile) })
		},
	}
	scope.register(cmd)
	choiceFlag(cmd, cmd.Flags(), &format, "output", "o", "output format", formats...)
	return cmd
}

func (a *app) describeProfile(profile *policy.Profile) error {
	fields := [][2]string{
		{"Profile", profile.ID}, {"Name", profile.DisplayName}, {"Description", strings.TrimSpace(profile.Description)},
		{"Category", profile.Category}, {"Scope", profile.Scope},
	}
	for _, c := range profile.Credentials {
		if len(c.Variables()) > 0 {
			places := policy.Provider{Profile: profile}.Reach(c.Variables()[0]).Places
			fields = append(fields, [2]string{"Credential", strings.Join(c.Variables(), " or ") + ", sent " + describePlaces(places)})
		}
	}
	for _, e := range profile.Endpoints {
		permits := []string{cmp.Or(string(e.Protocol), "not inspected"), string(e.Access)}
		if e.Protocol.Inspected() && e.Enforcement != policy.Enforce {
			permits = append(permits, "only audited")
		}
		for verb, matchers := range [][]policy.Matcher{e.Allow, e.Deny} {
			for _, m := range matchers {
				permits = append(permits, strings.Join(strings.Fields([]string{"allow ", "deny "}[verb]+m.Method+" "+m.Path+" "+m.OperationType), " "))
			}
		}
		ports := strings.ReplaceAll(strings.Trim(fmt.Sprint(e.Ports), "[]"), " ", ",")
		permits = slices.DeleteFunc(permits, func(s string) bool { return s == "" })
		fields = append(fields, [2]string{"Endpoint", fmt.Sprintf("%s:%s%s [%s]", e.Host, ports, e.Path, strings.Join(permits, ", "))})
	}
	for _, binary := range profile.Binaries {
		fields = append(fields, [2]string{"Binary", binary.Path})
	}
	return render.Fields(a.stdout, "", fields...)
}

func describePlaces(places policy.Places) string {
	if places.Anywhere {
		return "in any header, the query or the path"
	}
	text := "in Authorization"
	for _, place := range [][2]string{{"header", places.Header}, {"query parameter", places.QueryParam}, {"path", places.PathTemplate}} {
		if place[1] != "" && place[1] != "authorization" {
			text += " or the " + place[0] + " " + place[1]
		}
	}
	return text
}
