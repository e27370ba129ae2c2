package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/openshell/openshell/cli/internal/agents"
	"github.com/openshell/openshell/cli/internal/tools"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// maxProviderPrograms is the gateway's limit.
const maxProviderPrograms = 16

// settleProviders makes sure of the run's providers, and returns the real programs of each. It adds one for an agent that has none.
// Without a kit, only the programs that the profiles list get keys.
func (a *app) settleProviders(ctx context.Context, f *providerFlags, agent *agents.Agent, kit *tools.Kit) (map[string]*gatewayv1.Programs, error) {
	programs := map[string]*gatewayv1.Programs{}
	add := func(flags providerFlags) (servesAgent bool, err error) {
		if err := a.ensureProviders(ctx, flags); err != nil {
			return false, err
		}
		for _, name := range flags.names {
			profile, err := a.profileOf(ctx, name)
			if err != nil {
				return false, err
			}
			commands := profile.Commands
			if agent != nil && (profile.InferenceCapable || slices.Contains(agent.Profiles, profile.ID)) {
				commands, servesAgent = append([]string{agent.Command}, commands...), true
			}
			if kit != nil {
				programs[name] = programsOf(commands, kit)
			}
		}
		return servesAgent, nil
	}
	servesAgent, err := add(*f)
	if err != nil || agent == nil || servesAgent {
		return programs, err
	}
	name, err := a.providerFor(ctx, agent)
	if err == nil {
		f.names = append(f.names, name)
		_, err = add(providerFlags{[]string{name}, f.auto, f.noAuto})
	}
	return programs, err
}

func programsOf(commands []string, kit *tools.Kit) *gatewayv1.Programs {
	found := &gatewayv1.Programs{}
	for _, command := range commands {
		kit.AddProgram(command)
		for _, path := range kit.Executables(command) {
			if len(found.GetPaths()) < maxProviderPrograms && !slices.Contains(found.GetPaths(), path) {
				found.Paths = append(found.Paths, path)
			}
		}
	}
	return found
}

func (a *app) profileOf(ctx context.Context, provider string) (*policy.Profile, error) {
	found, err := a.client.Providers.GetProvider(ctx, &gatewayv1.GetProviderRequest{Name: a.providerName(provider)})
	if err != nil {
		return nil, err
	}
	return a.fetchProfile(ctx, profileScope{found.GetGlobalProfile()}, found.GetType())
}

// providerFor names a provider that the agent can use: one that exists, or else one that the caller's variables can make.
func (a *app) providerFor(ctx context.Context, agent *agents.Agent) (string, error) {
	if err := a.connect(); err != nil {
		return "", err
	}
	page, err := a.client.Providers.ListProviders(ctx, &gatewayv1.ListProvidersRequest{Parent: a.parent(), PageSize: maxPageSize})
	if err != nil {
		return "", err
	}
	for _, id := range agent.Profiles {
		var names []string
		for _, provider := range page.GetProviders() {
			if provider.GetType() == id {
				names = append(names, shortName(provider.GetName()))
			}
		}
		switch {
		case slices.Contains(names, id):
			return id, nil
		case len(names) == 1:
			return names[0], nil
		case len(names) > 1:
			return "", fmt.Errorf("%s could use any of the providers %s; choose one with --provider", agent.Title, strings.Join(names, ", "))
		}
	}
	var variables []string
	for _, id := range slices.DeleteFunc(slices.Clone(agent.Profiles), func(id string) bool { return id == agents.ChatGPT }) {
		profiles, err := a.loadProfiles(ctx, profileSource{builtin: id})
		if err != nil {
			return "", err
		}
		if _, err := discover(profiles[0]); err == nil {
			return id, nil
		}
		variables = append(variables, profiles[0].Credentials[0].Variables()[0])
	}
	return "", fmt.Errorf("%s has no key here, and your own login is never used. For an API key, export %s.\nFor a subscription, %s",
		agent.Title, strings.Join(variables, " or "), agent.Subscription)
}
