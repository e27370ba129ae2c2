package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/parse"
	"github.com/openshell/openshell/internal/lazyregexp"
	"github.com/openshell/openshell/policy"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (a *app) providerCommand() *cobra.Command {
	olderProfile, olderList := a.profileCommand(), a.profileListCommand("list-profiles")
	olderProfile.Hidden, olderList.Hidden = true, true
	cmd := group("provider", "", "Keep keys that sandboxes can use but not see",
		"  GITHUB_TOKEN=... openshell provider create --name gh --type github --from-existing\n  openshell run --provider gh -- gh api user",
		a.providerCreateCommand(), a.providerUpdateCommand(), a.providerGetCommand(), a.providerListCommand(),
		a.providerDeleteCommand(), a.providerRefreshCommand(), a.rotateStoreKeyCommand(), olderProfile, olderList)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if !errors.As(err, new(*refusal)) {
			err = errors.New(quotedInput.ReplaceAllString(err.Error(), ""))
		}
		return cmd.Root().FlagErrorFunc()(cmd, err)
	})
	return cmd
}

// quotedInput is the part of a flag error that repeats what was typed, which here may be a key.
var quotedInput = lazyregexp.New(`(?s) in -.*|: -{3}.*|: --=.*|"(\\.|[^"\\])*" (?:for )|: strconv\..*`)

// checkStore refuses to hand keys to a gateway that was started before the user chose another store for them.
func (a *app) checkStore(ctx context.Context) error {
	wanted := os.Getenv("OPENSHELL_CREDSTORE_BACKEND")
	if wanted == "" {
		return nil
	}
	store, err := a.client.Providers.GetStoreLocation(ctx, &gatewayv1.GetStoreLocationRequest{})
	if backend, _, _ := strings.Cut(store.GetLocation(), " "); err == nil && backend != wanted {
		return fmt.Errorf("OPENSHELL_CREDSTORE_BACKEND is %s, but the running gateway keeps keys in %s; run `openshell gateway stop` and try again", wanted, backend)
	}
	return err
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
	var format string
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
			a.warnOfSecretSettings(request.GetConfig())
			created, err := a.createProvider(cmd.Context(), &request)
			if err != nil {
				return err
			}
			return a.output(format, newProviderRecord(created), func() error { return nil })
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
	outputFlag(cmd, &format)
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

func (a *app) warnOfSecretSettings(config map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(config)) {
		if parse.LooksSecret(name) && config[name] != "" {
			a.warn("the setting " + name + " looks like a credential; settings are stored in clear, and the sandbox can read them")
		}
	}
}

func (a *app) createProvider(ctx context.Context, request *gatewayv1.CreateProviderRequest) (*gatewayv1.Provider, error) {
	if err := a.checkStore(ctx); err != nil {
		return nil, err
	}
	request.Parent = a.parent()
	created, err := a.client.Providers.CreateProvider(ctx, request)
	if err == nil {
		a.say("✓ Created provider %s with %s (store: %s)", request.GetProviderId(), keyNames(created), created.GetStoreLocation())
	}
	return created, err
}

func keyNames(provider *gatewayv1.Provider) string {
	return cmp.Or(strings.Join(newProviderRecord(provider).CredentialKeys, ", "), "no key")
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
			request.Credentials, request.Config, err = f.values(func() (*policy.Profile, error) { return a.profileOf(ctx, args[0]) })
			if err := cmp.Or(err, a.checkStore(ctx)); err != nil {
				return err
			}
			a.warnOfSecretSettings(request.GetConfig())
			updated, err := a.client.Providers.UpdateProvider(ctx, request)
			if err != nil {
				return err
			}
			a.say("✓ Updated provider %s, which has %s", args[0], keyNames(updated.GetProvider()))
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
				deleted, err := a.client.Providers.DeleteProvider(cmd.Context(), &gatewayv1.DeleteProviderRequest{Name: a.providerName(name)})
				a.warn(deleted.GetWarnings()...)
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
