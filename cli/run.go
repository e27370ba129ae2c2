package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/agents"
	"github.com/openshell/openshell/cli/internal/denials"
	"github.com/openshell/openshell/cli/internal/project"
	"github.com/openshell/openshell/cli/internal/relay"
	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/cli/internal/tools"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

const exitNotFound = 127

type runFlags struct {
	launchFlags
	allow                         []string
	agent                         *agents.Agent
	fresh, gitWrite, noToolchains bool
	learning                      learningRun
	warnIfPolicyChanged           func()
	// These are set once the gateway has been asked. asOther means with ids that are not the caller's.
	inImage, asOther bool
}

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD ARGS...",
		Short: "Run an agent or a command on the current folder, in a sandbox",
		Long: `Run CMD in a sandbox that shows the current folder, live and writable. Of the rest of your home
folder it shows, read-only, only CMD, your toolchains and the repository. .git, the policy file and
files that your machine runs, such as .envrc, are read-only. There is no network beyond --allow,
--policy and the providers; at exit, what was denied is listed with the flag for it.
With --from, or a driver that runs images, the programs are the image's and not your own.`,
		Example: `  openshell run --agent claude-code --git-write
  openshell run --agent codex -- exec "fix the failing test"
  openshell run --allow pkg.example.com --forward 3000 -- npm run dev
  openshell run --learn policy.yaml -- npm install
  openshell run --from python:3.13 -- pytest`,
		RunE: func(cmd *cobra.Command, program []string) error {
			if f.agent != nil {
				program = f.agent.Launch(program)
			} else if len(program) == 0 {
				return usagef("name a command, as in `openshell run -- make test`, or an --agent")
			}
			if err := a.onlyHere("`run`, which shows the current folder,", "use `openshell sandbox create --no-keep -- CMD`"); err != nil {
				return err
			}
			spec, err := a.spec(cmd, &f.launchFlags, program, os.LookupEnv)
			if err != nil {
				return err
			}
			var document []byte
			if f.policyFile != "" {
				if document, err = readDocument("policy", f.policyFile); err != nil {
					return err
				}
			}
			f.warnIfPolicyChanged = sync.OnceFunc(a.keepPolicy(&f.launchFlags, document))
			defer f.warnIfPolicyChanged()
			if cmd.Flags().Changed("learn") {
				if err := f.learning.open(cmd, spec, document); err != nil {
					return err
				}
				defer f.learning.file.Close()
			}
			rules, err := a.runPolicy(f.policyFile, document, f.allow)
			if err != nil {
				return err
			}
			return explainAllow(a.run(cmd.Context(), &f, spec, rules), f.allow)
		},
	}
	flags := cmd.Flags()
	// Whatever follows CMD is its own, with or without "--".
	flags.SetInterspersed(false)
	parsedFlag(cmd, &f.agent, "agent", "NAME", "run a coding agent, with its provider: "+strings.Join(agents.Names(), ", ")+"; ARGS are its own", findAgent)
	_ = cmd.RegisterFlagCompletionFunc("agent", cobra.FixedCompletions(agents.Names(), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	flags.StringArrayVar(&f.allow, "allow", nil, "let CMD and its children reach `HOST[:PORT]`, 443 by default (repeatable)")
	flags.BoolVar(&f.gitWrite, "git-write", false, "let it commit; git's hooks and settings stay read-only")
	flags.BoolVar(&f.fresh, "fresh", false, "use an empty home, and keep nothing of it")
	flags.BoolVar(&f.noToolchains, "no-toolchains", false, "show none of the toolchains on your PATH")
	cmd.SetFlagErrorFunc(suggestDash(func() bool { return f.agent != nil }))
	f.register(cmd, "set a variable, or pass on yours: `NAME[=VALUE]` (repeatable)")
	flags.StringVar(&f.learning.path, "learn", "", "open all public hosts to a command that you trust, and write the policy that it needs to `FILE`")
	exclusive(cmd, "learn", "ask")
	exclusive(cmd, "learn", "ask-timeout")
	return cmd
}

// gatherTools finds the command, and all else of the caller's that it is to be shown.
func (f *runFlags) gatherTools(kit *tools.Kit, spec *gatewayv1.SandboxSpec) error {
	if !f.noToolchains {
		kit.AddToolchains()
	}
	if spec.GetTerminal() != nil {
		kit.AddTerminal()
	}
	command := spec.GetCommand()[0]
	if f.agent != nil {
		if command = f.agent.Command; kit.LookUp(command) == "" {
			return notInstalled(f.agent)
		}
	} else if strings.Contains(command, "/") {
		command, _ = filepath.Abs(command)
	}
	kit.AddProgram(command)
	return nil
}

func (a *app) run(ctx context.Context, f *runFlags, spec *gatewayv1.SandboxSpec, rules *policy.Policy) error {
	explicit := spec.GetMounts()
	here, err := locate(explicit)
	if err == nil {
		err = project.CheckFolder(here.folder, here.homes, explicit)
	}
	if err != nil {
		return err
	}
	here.askGit(ctx)
	at, err := a.place(ctx, f.place, spec)
	if at.shared {
		return errors.New("`run` works on a folder of this machine, which a shared gateway cannot show; use `openshell sandbox create`, or the local gateway")
	}
	if err == nil {
		rules, err = a.completePolicy(rules, f, at)
	}
	if err != nil {
		return err
	}
	f.inImage, f.asOther = at.image != nil, !at.actsAsCaller(rules)
	if f.asOther && !f.fresh && (f.agent != nil || spec.GetTerminal() != nil) {
		a.say("openshell: the sandbox has other ids than yours, so its home will not be kept")
	}
	f.fresh = f.fresh || f.asOther
	// An image brings its own programs.
	var kit *tools.Kit
	if !f.inImage {
		kit = here.kit
		err = f.gatherTools(kit, spec)
	}
	if err == nil {
		spec.ProviderPrograms, err = a.settleProviders(ctx, &f.providers, f.agent, kit)
	}
	if err != nil {
		return err
	}
	listeners, err := a.listenAll(f.forwards)
	if err != nil {
		return err
	}
	if f.agent != nil {
		for _, file := range f.agent.Prepare(here.project(), here.folder) {
			a.say("openshell: wrote %s, which %s needs and cannot write itself", render.ShellWord(tilde(file)), f.agent.Title)
		}
	}
	view, release, err := here.plan(ctx, f, spec)
	if err != nil {
		return err
	}
	defer release()
	a.trace("planned what to show")
	a.warn(view.Warnings...)
	spec.AwaitClient, spec.Lifetime = true, gatewayv1.Lifetime_LIFETIME_CLIENT
	if spec.GetTerminal() != nil {
		spec.Terminal.JobControl = relay.Interactive(a.stdin, a.stdout)
	}
	l, err := a.createForRun(ctx, spec, rules, f.providers)
	if err != nil {
		return explainOwnMount(err, view, explicit)
	}
	if err := l.awaitReady(ctx); err != nil {
		return l.abandon(ctx, explainOwnMount(err, view, explicit))
	}
	if err := l.announceLearning(&f.learning); err != nil {
		return l.abandon(ctx, err)
	}
	a.sayShown(view)
	if f.agent != nil {
		a.say("openshell: running %s with provider %s. Turned off: %s", f.agent.Title, strings.Join(f.providers.names, " and "), f.agent.TurnedOff)
	}
	a.sayGitLimits(f, here)
	return l.attend(ctx, f, rules, view, listeners)
}

// attend relays the command, and sums up what it did.
func (l *launch) attend(ctx context.Context, f *runFlags, rules *policy.Policy, view *project.View, listeners []*net.TCPListener) error {
	name, spec := l.sandbox.GetName(), l.sandbox.GetSpec()
	if len(f.providers.names) > 0 {
		// With the providers' rules in view, the list of denials suggests no flag that would be refused.
		if stored, err := l.client.Policies.GetPolicy(ctx, &gatewayv1.GetPolicyRequest{Scope: name}); err == nil {
			effective, _ := policy.ParseEffective("policy", []byte(stored.GetEffective()))
			rules = cmp.Or(effective, rules)
		}
	}
	stopForwarding, err := l.forwardDuring(ctx, l.sandbox, listeners)
	if err != nil {
		l.discard(ctx)
		return err
	}
	result, err := l.relayAsking(ctx, &f.launchFlags, l.attachment(name, l.signals, nil))
	l.trace("the command has ended")
	stopForwarding()
	l.explainKill(result, spec.GetLimits())
	l.explainExpiry(result)
	l.explainFailure(spec.GetCommand(), result, f, view)
	l.discard(ctx)
	summary := &denials.Summary{Policy: rules, Global: l.sandbox.GetStatus().GetPolicyGlobal()}
	if f.agent != nil {
		summary.IsErrand = f.agent.IsErrand
	}
	l.listDenials(ctx, summary)
	l.listChanges(view.Watch)
	if err = l.conclude(name, result, err); f.learning.file != nil {
		return l.finishLearning(ctx, f, err)
	}
	return err
}

// explainAllow turns the gateway's refusal of an --allow for a host that gets keys into the rule to write instead.
func explainAllow(err error, allow []string) error {
	refused, ok := errors.AsType[*openshell.Error](err)
	if ok && refused.Reason == "OUTSIDE_BOUNDARY" && len(allow) > 0 && strings.Contains(refused.Message, "any program") {
		return fmt.Errorf("%w\n--allow opens a host to every program and every request; for less, write the rule in a file and pass it with --policy", err)
	}
	if !ok || refused.Reason != "INVALID_POLICY" {
		return err
	}
	for _, value := range allow {
		alone, _ := new(policy.Policy{Version: 1}).WithAllowed([]string{value}) // runPolicy has checked it
		for key, rule := range alone.Rules {
			if !strings.Contains(refused.Message, "network_policies."+key+".") {
				continue
			}
			e := &rule.Endpoints[0]
			e.Protocol, e.Enforcement, e.Access, e.AllowEncodedSlash = policy.REST, policy.Enforce, policy.ReadOnly, false
			return fmt.Errorf("--allow %s would let any request go there uninspected, but that host gets a provider's credentials.\n"+
				"Put this rule in a file, with the access that is needed, and pass it with --policy:\n\n%s", value, bytes.TrimSpace(alone.YAML()))
		}
	}
	return err
}

// listDenials comes after the deletion, when no process is left to add to them.
func (l *launch) listDenials(ctx context.Context, summary *denials.Summary) {
	request := &gatewayv1.ReadSandboxEventsRequest{
		Name: l.sandbox.GetName(), Uid: l.sandbox.GetUid(), Query: &auditv1.Query{Filter: &auditv1.Filter{DeniedOnly: true, WithFailures: true}},
	}
	err := l.signals.Interruptible(ctx, func(ctx context.Context) error {
		return l.readEvents(ctx, request, func(events []*auditv1.Event) error {
			for _, event := range events {
				summary.Add(event)
			}
			return nil
		})
	})
	summary.Print(l.stderr)
	if err != nil {
		l.warn(fmt.Sprintf("cannot list what was denied: %v", err))
	}
}
