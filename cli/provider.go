package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/parse"
	"github.com/openshell/openshell/policy"
	openshell "github.com/openshell/openshell/sdk/go"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (a *app) providerCommand() *cobra.Command {
	olderProfile, olderList := a.profileCommand(), a.profileListCommand("list-profiles")
	olderProfile.Hidden, olderList.Hidden = true, true
	return group("provider", "", "Keep keys that sandboxes can use but not see",
		"  GITHUB_TOKEN=... openshell provider create --name gh --type github --from-existing\n  openshell run --provider gh -- gh api user",
		a.providerCreateCommand(), a.providerUpdateCommand(), a.providerGetCommand(), a.providerListCommand(),
		a.providerDeleteCommand(), a.providerRefreshCommand(), a.rotateStoreKeyCommand(), olderProfile, olderList)
}

func (a *app) providerName(name string) string { return a.parent() + "/providers/" + name }

// valueFlags are what `provider create` and `provider update` have in common.
type valueFlags struct {
	fromExisting        bool
	credentials, config []string
}

func (f *valueFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.fromExisting, "from-existing", false, "take the keys from the variables that the profile names")
	flags.StringArrayVar(&f.credentials, "credential", nil, "a key; without a value, from your variable of that name: `KEY[=VALUE]` (repeatable)")
	flags.StringArrayVar(&f.config, "config", nil, "a setting that the sandbox may read: `KEY=VALUE` (repeatable)")
	exclusive(cmd, "from-existing", "credential")
}

// values reads the flags. The profile is fetched only if it is needed.
func (f *valueFlags) values(profile func() (*policy.Profile, error)) (credentials, config map[string]string, err error) {
	if config, err = parse.Pairs(f.config, nil); err != nil {
		return nil, nil, usagef("--config %w", err)
	}
	if credentials, err = parse.Pairs(f.credentials, os.Getenv); err != nil {
		return nil, nil, usagef("--credential %w", err)
	}
	if !f.fromExisting {
		return credentials, config, nil
	}
	found, err := profile()
	if err == nil {
		credentials, err = discover(found)
	}
	return credentials, config, err
}

// discover takes, for each credential to look for, the first of its variables that is set.
func discover(profile *policy.Profile) (map[string]string, error) {
	found := map[string]string{}
	var sought []string
	for _, c := range profile.Credentials {
		if profile.Discovery != nil && !slices.Contains(profile.Discovery.Credentials, c.Name) {
			continue
		}
		sought = append(sought, c.Variables()...)
		if i := slices.IndexFunc(c.Variables(), func(variable string) bool { return parse.Secret(os.Getenv(variable)) != "" }); i >= 0 {
			found[c.Variables()[i]] = parse.Secret(os.Getenv(c.Variables()[i]))
		}
	}
	if len(found) == 0 && len(sought) > 0 {
		return nil, fmt.Errorf("no key for %s was found; set and export %s", profile.ID, strings.Join(sought, " or "))
	}
	return found, nil
}

func (a *app) providerCreateCommand() *cobra.Command {
	var f valueFlags
	var request gatewayv1.CreateProviderRequest
	cmd := &cobra.Command{
		Use: "create --name NAME --type PROFILE [flags]", Short: "Store the keys of a service", Args: noSecretArguments(),
		Example: "  GITHUB_TOKEN=... openshell provider create --name gh --type github --from-existing",
		RunE: func(cmd *cobra.Command, _ []string) error {
			profile, err := a.needProfile(cmd.Context(), profileScope{request.GetGlobalProfile()}, request.GetType(), false)
			if err != nil {
				return err
			}
			if request.Credentials, request.Config, err = f.values(func() (*policy.Profile, error) { return profile, nil }); err != nil {
				return err
			}
			return a.createProvider(cmd.Context(), &request)
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&request.ProviderId, "name", "", "the provider's `NAME`")
	flags.StringVar(&request.Type, "type", "", "the id of its `PROFILE`")
	flags.BoolVar(&request.GlobalProfile, "global-profile", false, "use the global profile even if the workspace has one of that id")
	flags.BoolVar(&request.RuntimeCredentials, "runtime-credentials", false, "start with no key; refresh will supply them")
	exclusive(cmd, "runtime-credentials", "from-existing", "credential")
	required(cmd, "name", "type")
	return cmd
}

// noSecretArguments is [exactly] for commands where a stray argument may be a key, and must not be repeated.
func noSecretArguments(what ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > len(what) {
			return usagef("there is one argument too many; join a name and its value with =")
		}
		return exactly(what...)(cmd, args)
	}
}

func (a *app) createProvider(ctx context.Context, request *gatewayv1.CreateProviderRequest) error {
	request.Parent = a.parent()
	created, err := a.client.Providers.CreateProvider(ctx, request)
	if err == nil {
		a.say("✓ Created provider %s with %s", request.GetProviderId(), cmp.Or(strings.Join(newProviderRecord(created).CredentialKeys, ", "), "no key"))
	}
	return err
}

func (a *app) providerUpdateCommand() *cobra.Command {
	var f valueFlags
	var wait waitFlags
	var expiries []string
	cmd := &cobra.Command{
		Use: "update NAME [flags]", Short: "Replace a provider's keys; running programs use the new ones", Args: noSecretArguments("the provider"),
		Long:    "Replace a provider's keys or settings. Running programs use the new keys at once. KEY= removes an entry.",
		Example: "  GITHUB_TOKEN=... openshell provider update gh --from-existing --wait",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			ctx, request := cmd.Context(), &gatewayv1.UpdateProviderRequest{Name: a.providerName(args[0])}
			if request.ExpireTimes, err = parse.Expiries(expiries); err != nil {
				return usagef("--credential-expires-at %w", err)
			}
			if !f.fromExisting && len(f.credentials)+len(f.config)+len(expiries) == 0 {
				return usagef("say what to change: --from-existing, --credential, --config or --credential-expires-at")
			}
			if err := a.connect(); err != nil {
				return err
			}
			request.Credentials, request.Config, err = f.values(func() (*policy.Profile, error) {
				current, err := a.client.Providers.GetProvider(ctx, &gatewayv1.GetProviderRequest{Name: request.GetName()})
				if err != nil {
					return nil, err
				}
				return a.fetchProfile(ctx, profileScope{current.GetGlobalProfile()}, current.GetType())
			})
			if err != nil {
				return err
			}
			updated, err := a.client.Providers.UpdateProvider(ctx, request)
			if err != nil {
				return err
			}
			a.say("✓ Updated provider %s", args[0])
			records, outcome := a.settle(ctx, wait, updated.GetAttachments()...)
			record := map[string]any{"provider": newProviderRecord(updated.GetProvider()), "sandboxes": records}
			return cmp.Or(a.output(wait.format, record, func() error { return a.printAttachments(records) }), outcome)
		},
	}
	f.register(cmd)
	wait.register(cmd)
	cmd.Flags().StringArrayVar(&expiries, "credential-expires-at", nil, "when a key stops working, in RFC 3339 or epoch ms; 0 clears it: `KEY=TIME` (repeatable)")
	return cmd
}

func (a *app) providerDeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use: "delete NAME...", Short: "Delete providers that no sandbox has, and their keys", Example: "  openshell provider delete gh",
		RunE: func(cmd *cobra.Command, names []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			return a.deleteEach("provider", names, func(name string) error {
				_, err := a.client.Providers.DeleteProvider(cmd.Context(), &gatewayv1.DeleteProviderRequest{Name: a.providerName(name)})
				return err
			})
		},
	}
}

func (a *app) rotateStoreKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "rotate-store-key", Short: "Put all stored keys under a new encryption key", Example: "  openshell provider rotate-store-key", Args: atMost(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			rotated, err := a.client.Providers.RotateStoreKey(cmd.Context(), &gatewayv1.RotateStoreKeyRequest{})
			if err != nil {
				return err
			}
			return a.print("✓ %d secret(s) are under a new key; back the store up again", rotated.GetSecrets())
		},
	}
}

// providerFlags are how `sandbox create` and `run` name providers.
type providerFlags struct {
	names        []string
	auto, noAuto bool
}

func (f *providerFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.names, "provider", nil, "let it use the keys and hosts of a `PROVIDER` (repeatable)")
	flags.BoolVar(&f.auto, "auto-providers", false, "create a missing provider from the profile of that name and your variables")
	flags.BoolVar(&f.noAuto, "no-auto-providers", false, "never offer to")
	exclusive(cmd, "auto-providers", "no-auto-providers")
}

// ensureProviders offers to create each provider that is missing but has a profile's name.
func (a *app) ensureProviders(ctx context.Context, f providerFlags) error {
	for _, name := range f.names {
		if err := a.connect(); err != nil {
			return err
		}
		_, missing := a.client.Providers.GetProvider(ctx, &gatewayv1.GetProviderRequest{Name: a.providerName(name)})
		if missing == nil {
			continue
		}
		if _, err := a.fetchProfile(ctx, profileScope{}, name); !errors.Is(missing, openshell.ErrNotFound) || err != nil && !slices.Contains(builtinIDs(), name) {
			return missing
		}
		if !f.auto && (f.noAuto || !a.agrees("There is no provider "+name+". Create it from the profile of that name and your variables?")) {
			return fmt.Errorf("provider %s not found; add --auto-providers to create it from the profile of that name and your variables", name)
		}
		profile, err := a.needProfile(ctx, profileScope{}, name, true)
		if err != nil {
			return err
		}
		request := &gatewayv1.CreateProviderRequest{ProviderId: name, Type: name}
		if request.Credentials, err = discover(profile); err != nil {
			return err
		}
		if err := a.createProvider(ctx, request); err != nil && !errors.Is(err, openshell.ErrAlreadyExists) {
			return err
		}
	}
	return nil
}
