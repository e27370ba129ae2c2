package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (a *app) profileCommand() *cobra.Command {
	return group("profile", "", "Describe kinds of service: their keys, hosts and programs",
		"  openshell profile import --builtin github\n  openshell profile lint -f tracker.yaml",
		a.profileImportCommand(), a.profileLintCommand(), a.profileUpdateCommand(), a.profileListCommand("list"),
		a.profileShowCommand("describe", "Show where a profile's keys go", asTable, asJSON, asYAML),
		a.profileShowCommand("export", "Print a profile as a file", asYAML, asJSON), a.profileDeleteCommand())
}

// profileScope is the --global flag of the profile commands.
type profileScope struct{ global bool }

func (s *profileScope) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&s.global, "global", false, "the profiles that every workspace sees")
}

// connectToProfiles connects, and returns the scope's name.
func (a *app) connectToProfiles(s profileScope) (string, error) {
	if s.global {
		return globalScope, a.connect()
	}
	return a.parent(), a.connect()
}

func exactly(what ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < len(what) {
			return usagef("name %s", strings.Join(what[len(args):], " and "))
		}
		return atMost(len(what))(cmd, args)
	}
}

func (a *app) profileImportCommand() *cobra.Command {
	var source profileSource
	var scope profileScope
	cmd := &cobra.Command{
		Use: "import [flags]", Short: "Import profiles: all of them, or none", Args: atMost(0),
		Example: "  openshell profile import --builtin github\n  openshell profile import -f tracker.yaml --global",
		RunE: func(cmd *cobra.Command, _ []string) error {
			profiles, err := a.loadProfiles(cmd.Context(), source)
			if err != nil {
				return err
			}
			return a.importProfiles(cmd.Context(), scope, profiles...)
		},
	}
	source.register(cmd)
	scope.register(cmd)
	return cmd
}

func (a *app) importProfiles(ctx context.Context, scope profileScope, profiles ...*policy.Profile) (err error) {
	request := &gatewayv1.ImportProfilesRequest{}
	if request.Scope, err = a.connectToProfiles(scope); err != nil {
		return err
	}
	for _, profile := range profiles {
		request.Documents = append(request.Documents, string(profile.YAML()))
	}
	change, err := a.client.Profiles.ImportProfiles(ctx, request)
	for _, profile := range change.GetProfiles() {
		a.say("✓ Imported profile %s", profile.GetId())
	}
	a.warn(change.GetWarnings()...)
	return err
}

func (a *app) profileLintCommand() *cobra.Command {
	var source profileSource
	var scope profileScope
	var format string
	cmd := &cobra.Command{
		Use: "lint [flags]", Short: "Check profiles, with no gateway", Args: atMost(0),
		Example: "  openshell profile lint --from providers",
		RunE: func(cmd *cobra.Command, _ []string) error {
			files, err := source.read(cmd.Context())
			if err != nil {
				return err
			}
			var records []lintRecord
			for _, file := range files {
				_, warnings, err := policy.ParseProfile(file.name, file.data)
				records = append(records, newLintRecord(file.name, warnings, err))
			}
			return a.reportLint(records, format, false)
		},
	}
	source.register(cmd)
	scope.register(cmd)
	outputFlag(cmd, &format)
	return cmd
}

func (a *app) profileUpdateCommand() *cobra.Command {
	var source profileSource
	var scope profileScope
	cmd := &cobra.Command{
		Use: "update ID [flags]", Short: "Replace a profile, for every provider of that type", Args: exactly("the profile"),
		Example: "  openshell profile export github >github.yaml   # then edit it\n  openshell profile update github -f github.yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			profiles, err := a.loadProfiles(cmd.Context(), source)
			if err != nil {
				return err
			}
			request := &gatewayv1.UpdateProfileRequest{Id: args[0], Document: string(profiles[0].YAML())}
			if request.Scope, err = a.connectToProfiles(scope); err != nil {
				return err
			}
			change, err := a.client.Profiles.UpdateProfile(cmd.Context(), request)
			if err != nil {
				return err
			}
			a.say("✓ Updated profile %s (resource_version %d)", args[0], change.GetProfiles()[0].GetResourceVersion())
			a.warn(change.GetWarnings()...)
			return nil
		},
	}
	cmd.Flags().StringVarP(&source.file, "file", "f", "", "the profile's `FILE`, with the resource_version that export gave")
	required(cmd, "file")
	scope.register(cmd)
	return cmd
}

func (a *app) profileDeleteCommand() *cobra.Command {
	var scope profileScope
	cmd := &cobra.Command{
		Use: "delete ID... [flags]", Short: "Delete profiles that no attached provider uses", Example: "  openshell profile delete github",
		RunE: func(cmd *cobra.Command, ids []string) error {
			name, err := a.connectToProfiles(scope)
			if err != nil {
				return err
			}
			return a.deleteEach("profile", ids, func(id string) error {
				change, err := a.client.Profiles.DeleteProfile(cmd.Context(), &gatewayv1.DeleteProfileRequest{Scope: name, Id: id})
				a.warn(change.GetWarnings()...)
				return err
			})
		},
	}
	scope.register(cmd)
	return cmd
}

// deleteEach tries every name, and fails if any did.
func (a *app) deleteEach(kind string, names []string, remove func(string) error) (outcome error) {
	if len(names) == 0 {
		return usagef("name at least one %s", kind)
	}
	for _, name := range names {
		if err := remove(name); err != nil {
			a.complain(err)
			outcome = exitStatus(exitFailure)
		} else if err := a.print("✓ Deleted %s %s", kind, name); err != nil {
			return err
		}
	}
	return outcome
}
