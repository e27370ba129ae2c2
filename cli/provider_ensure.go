package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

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
		if !f.auto && (f.noAuto || !a.agrees("There is no provider "+name+". Create it from the profile of that name and the key in your variables?")) {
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
		if _, err := a.createProvider(ctx, request); err != nil && !errors.Is(err, openshell.ErrAlreadyExists) {
			return err
		}
	}
	return nil
}
