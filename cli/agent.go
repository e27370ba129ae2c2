package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/agents"
	"github.com/openshell/openshell/cli/internal/relay"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

func (a *app) agentCommand() *cobra.Command {
	login := &cobra.Command{
		Use:   "login AGENT [-- ARGS...]",
		Short: "Sign in to a subscription, for sandboxes alone",
		Long: `Run the agent's own login outside any sandbox, apart from the login that you already have, and
keep the result as the provider chatgpt. The gateway refreshes it; sandboxes get placeholders.`,
		Example:   "  openshell agent login codex\n  openshell agent login codex -- --device-auth",
		ValidArgs: agents.Names(),
		RunE: func(cmd *cobra.Command, args []string) error {
			own, extra := splitAtDash(cmd, args)
			if err := exactly("the agent: "+strings.Join(agents.Names(), ", "))(cmd, own); err != nil {
				return err
			}
			agent, err := findAgent(own[0])
			if err != nil {
				return usageError{err}
			}
			if agent.Login == nil {
				return fmt.Errorf("%s needs no login here: %s", agent.Title, agent.Subscription)
			}
			return a.login(cmd.Context(), agent, extra)
		},
	}
	login.SetFlagErrorFunc(suggestDash(func() bool { return true }))
	return group("agent", "", "Prepare coding agents for `run --agent`", "  openshell agent login codex", login)
}

func findAgent(name string) (*agents.Agent, error) {
	if agent := agents.Find(name); agent != nil {
		return agent, nil
	}
	return nil, fmt.Errorf("%q is not a known agent; choose one of %s, or name any program after `openshell run --`", name, strings.Join(agents.Names(), ", "))
}

func notInstalled(agent *agents.Agent) error {
	return fmt.Errorf("%s is not on your PATH, outside the folders that sandboxes could write; install %s, for example with `npm install -g %s`", agent.Command, agent.Title, agent.Package)
}

func (a *app) login(ctx context.Context, agent *agents.Agent, extra []string) error {
	here, err := locate(nil)
	if err != nil {
		return err
	}
	program := here.kit.LookUp(agent.Command)
	if program == "" {
		return notInstalled(agent)
	}
	// Whatever could fail on our side fails before the user has signed in.
	if _, err := a.needProfile(ctx, profileScope{}, agents.ChatGPT, true); err != nil {
		return err
	}
	if err := a.checkStore(ctx); err != nil {
		return err
	}
	// No sandbox sees the state folder. With a shared gateway, nothing has made it yet.
	if err := os.MkdirAll(here.dirs.State, 0o700); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(here.dirs.State, "login")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	relay.CatchSignals()
	signIn := exec.CommandContext(ctx, program, append(agent.Login.Args, extra...)...)
	signIn.Dir, signIn.Env = scratch, append(os.Environ(), agent.Login.Variable+"="+scratch, "PWD="+scratch, "PATH="+here.kit.TrustedPath())
	signIn.Stdin, signIn.Stdout, signIn.Stderr = a.stdin, a.stdout, a.stderr
	if err := signIn.Run(); err != nil {
		return fmt.Errorf("the login of %s failed (%w), so nothing was changed", agent.Title, err)
	}
	file, _ := os.ReadFile(filepath.Join(scratch, agent.Login.File)) // if there is none, it has no token
	subscription, err := agents.ReadLogin(file)
	if err != nil {
		return err
	}
	return a.keepSubscription(ctx, agent, subscription)
}

func (a *app) keepSubscription(ctx context.Context, agent *agents.Agent, subscription agents.Subscription) error {
	name := a.providerName(agents.ChatGPT)
	_, err := a.client.Providers.CreateProvider(ctx, &gatewayv1.CreateProviderRequest{
		Parent: a.parent(), ProviderId: agents.ChatGPT, Type: agents.ChatGPT, Config: subscription.Config, RuntimeCredentials: true,
	})
	if errors.Is(err, openshell.ErrAlreadyExists) {
		_, err = a.client.Providers.UpdateProvider(ctx, &gatewayv1.UpdateProviderRequest{Name: name, Config: subscription.Config})
	}
	if err != nil {
		return err
	}
	provider, err := a.client.Providers.ConfigureRefresh(ctx, &gatewayv1.ConfigureRefreshRequest{
		Name: name, CredentialKey: agents.ChatGPTKey, Strategy: policy.RefreshOAuthToken, Material: subscription.Material,
	})
	if err != nil {
		return err
	}
	for _, record := range refreshRecords(provider, agents.ChatGPTKey) {
		if record.LastError != "" {
			return fmt.Errorf("the login is kept, but its token could not be refreshed: %s; see `openshell provider refresh status %s`", record.LastError, agents.ChatGPT)
		}
	}
	return a.print("✓ Provider %s has a login of its own. Use it with `openshell run --agent %s`", agents.ChatGPT, agent.Name)
}
