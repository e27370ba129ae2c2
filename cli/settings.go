package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/render"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

var settingScopes = map[gatewayv1.Setting_Source]string{
	gatewayv1.Setting_SOURCE_UNSPECIFIED: "unset",
	gatewayv1.Setting_SOURCE_GLOBAL:      "global",
	gatewayv1.Setting_SOURCE_SANDBOX:     "sandbox",
}

type settingRecord struct {
	Value string `json:"value"`
	Scope string `json:"scope"`
}

func (a *app) settingsCommand() *cobra.Command {
	return group("settings", "", "Read and change settings; a global value wins over a sandbox's",
		"  openshell settings get work\n  openshell settings set --global --key proposal_approval_mode --value manual --yes",
		a.settingsGetCommand(), a.settingsSetCommand(), a.settingsDeleteCommand())
}

// scopeFlags choose between one sandbox and all of them.
type scopeFlags struct{ global, yes bool }

func (f *scopeFlags) register(cmd *cobra.Command, usage string) {
	cmd.Flags().BoolVar(&f.global, "global", false, usage)
	cmd.Flags().BoolVar(&f.yes, "yes", false, "do not ask before a global change")
}

// confirmedScope connects, and asks first if the change is global.
func (a *app) confirmedScope(args []string, f scopeFlags, change string) (string, error) {
	scope, err := a.connectToScope(args, f.global)
	if err == nil && f.global {
		err = a.confirm(f.yes, change)
	}
	return scope, err
}

func (a *app) settingsGetCommand() *cobra.Command {
	var global, wantJSON bool
	var format string
	cmd := &cobra.Command{
		Use:               "get [SANDBOX] [flags]",
		Short:             "Show every setting, and where its value comes from",
		Example:           "  openshell settings get work\n  openshell settings get --global --json",
		Args:              atMost(1),
		ValidArgsFunction: a.completeSandbox,
		RunE: func(cmd *cobra.Command, args []string) error {
			scope, err := a.connectToScope(args, global)
			if err != nil {
				return err
			}
			settings, err := a.client.Settings.GetSettings(cmd.Context(), &gatewayv1.GetSettingsRequest{Scope: scope})
			if err != nil {
				return err
			}
			a.warn(settings.GetWarnings()...)
			if wantJSON {
				format = asJSON
			}
			if global {
				return a.showGlobalSettings(settings, format)
			}
			return a.showSandboxSettings(cmd.Context(), scope, settings, format)
		},
	}
	cmd.Flags().BoolVar(&global, "global", false, "show the values set for all sandboxes")
	cmd.Flags().BoolVar(&wantJSON, "json", false, "the same as -o json")
	outputFlag(cmd, &format)
	exclusive(cmd, "json", "output")
	return cmd
}

func (a *app) showGlobalSettings(settings *gatewayv1.Settings, format string) error {
	values := map[string]string{}
	for key, setting := range settings.GetValues() {
		values[key] = settingValue(setting)
	}
	record := map[string]any{"scope": globalScope, "settings_revision": settings.GetRevision(), "settings": values}
	return a.output(format, record, func() error {
		return a.printSettings(settings, [2]string{"Scope", globalScope}, [2]string{"Settings Rev", fmt.Sprint(settings.GetRevision())})
	})
}

func (a *app) showSandboxSettings(ctx context.Context, name string, settings *gatewayv1.Settings, format string) error {
	current, err := a.client.Policies.GetPolicy(ctx, &gatewayv1.GetPolicyRequest{Scope: name})
	if err != nil {
		return err
	}
	values := map[string]settingRecord{}
	for key, setting := range settings.GetValues() {
		values[key] = settingRecord{settingValue(setting), settingScopes[setting.GetSource()]}
	}
	record := map[string]any{
		"sandbox": shortName(name), "workspace": workspaceOf(name), "config_revision": current.GetConfigRevision(),
		"policy_source": policySource(current), "policy_hash": current.GetRevision().GetHash(), "settings": values,
	}
	return a.output(format, record, func() error {
		return a.printSettings(settings,
			[2]string{"Sandbox", shortName(name)},
			[2]string{"Config Rev", fmt.Sprint(current.GetConfigRevision())},
			[2]string{"Policy Source", policySource(current)},
			[2]string{"Policy Hash", current.GetRevision().GetHash()})
	})
}

func settingValue(setting *gatewayv1.Setting) string {
	if setting.GetSource() == gatewayv1.Setting_SOURCE_UNSPECIFIED {
		return "<unset>"
	}
	return setting.GetValue()
}

func (a *app) printSettings(settings *gatewayv1.Settings, header ...[2]string) error {
	err := cmp.Or(render.Fields(a.stdout, "", header...), a.print("Settings:"))
	for _, key := range slices.Sorted(maps.Keys(settings.GetValues())) {
		setting := settings.GetValues()[key]
		err = cmp.Or(err, a.print("  %s = %s (%s)", key, settingValue(setting), settingScopes[setting.GetSource()]))
	}
	return err
}

func (a *app) settingsSetCommand() *cobra.Command {
	var scope scopeFlags
	request := new(gatewayv1.SetSettingRequest)
	cmd := &cobra.Command{
		Use:               "set [SANDBOX] --key KEY --value VALUE [flags]",
		Short:             "Change a setting",
		Example:           "  openshell settings set work --key proposal_approval_mode --value manual",
		Args:              atMost(1),
		ValidArgsFunction: a.completeSandbox,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.Scope, err = a.confirmedScope(args, scope, "set "+request.GetKey()+" for every sandbox"); err != nil {
				return err
			}
			settings, err := a.client.Settings.SetSetting(cmd.Context(), request)
			if err != nil {
				return err
			}
			a.warn(settings.GetWarnings()...)
			return a.print("✓ Set %s = %s for %s", request.GetKey(), settings.GetValues()[request.GetKey()].GetValue(), describeScope(request.GetScope()))
		},
	}
	cmd.Flags().StringVar(&request.Key, "key", "", "the setting's `KEY`")
	cmd.Flags().StringVar(&request.Value, "value", "", "its new `VALUE`")
	required(cmd, "key", "value")
	scope.register(cmd, "set it for all sandboxes")
	return cmd
}

func (a *app) settingsDeleteCommand() *cobra.Command {
	var scope scopeFlags
	request := new(gatewayv1.DeleteSettingRequest)
	cmd := &cobra.Command{
		Use:               "delete [SANDBOX] --key KEY [flags]",
		Short:             "Unset a setting",
		Example:           "  openshell settings delete --global --key proposal_approval_mode --yes",
		Args:              atMost(1),
		ValidArgsFunction: a.completeSandbox,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.Scope, err = a.confirmedScope(args, scope, "let every sandbox choose "+request.GetKey()+" again"); err != nil {
				return err
			}
			settings, err := a.client.Settings.DeleteSetting(cmd.Context(), request)
			if err != nil {
				return err
			}
			a.warn(settings.GetWarnings()...)
			return a.print("✓ Unset %s for %s", request.GetKey(), describeScope(request.GetScope()))
		},
	}
	cmd.Flags().StringVar(&request.Key, "key", "", "the setting's `KEY`")
	required(cmd, "key")
	scope.register(cmd, "unset the value for all sandboxes")
	return cmd
}

func describeScope(scope string) string {
	if scope == globalScope {
		return "all sandboxes"
	}
	return "sandbox " + shortName(scope)
}
