package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/parse"
	"github.com/openshell/openshell/cli/internal/relay"
	"github.com/openshell/openshell/internal/driverconfig"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

// restartPolicies are in the order of their numbers in the API.
var restartPolicies = []string{"never", "on-failure", "always"}

type createFlags struct {
	launchFlags
	furnish                                            furnishFlags
	name, workdir, approvalMode, restartPolicy, format string
	exposePort                                         uint32
	template, driverConfig, exposeMode                 string
	labels                                             []string
	detach, noKeep                                     bool
}

func (a *app) sandboxCreateCommand() *cobra.Command {
	var f createFlags
	cmd := &cobra.Command{
		Use:   "create [flags] [-- CMD ARGS...]",
		Short: "Create a sandbox and run its main process",
		Long: `Create a sandbox and run CMD as its main process, or a login shell if there is none.
The sandbox is kept after that process ends. On a terminal, Ctrl-P Ctrl-Q detaches.`,
		Example: `  openshell sandbox create --name work --detach
  openshell sandbox create --upload ./project --editor vscode
  openshell sandbox create --driver docker --from ubuntu:24.04
  openshell sandbox create --policy policy.yaml --mount ./src:/src:rw --workdir /src --no-keep -- make`,
		RunE: func(cmd *cobra.Command, args []string) error {
			request, err := a.createRequest(cmd, &f, args)
			if err != nil {
				return err
			}
			return a.createSandbox(cmd.Context(), &f, request)
		},
	}
	f.register(cmd, "set a variable for every process: `NAME=VALUE` (repeatable)")
	flags := cmd.Flags()
	flags.StringVar(&f.name, "name", "", "the sandbox's `NAME`, of at most 19 characters (default: generated)")
	flags.StringArrayVar(&f.labels, "label", nil, "label for list --selector: `KEY=VALUE` (repeatable)")
	flags.StringVar(&f.workdir, "workdir", "", "working `FOLDER` inside (default: the image's, or the sandbox's home)")
	flags.BoolVar(&f.detach, "detach", false, "return once the sandbox is ready")
	flags.BoolVar(&f.noKeep, "no-keep", false, "delete the sandbox when its main process ends")
	lifetimeFlag(cmd, &f.idleTimeout, "idle-timeout", "stop the sandbox after this long with no client and no network activity, such as 30m")
	flags.Bool("keep", false, "the default")
	choiceFlag(cmd, flags, &f.approvalMode, "approval-mode", "", "this sandbox's proposal_approval_mode", "", "manual", "auto")
	choiceFlag(cmd, flags, &f.restartPolicy, "restart-policy", "", "run the main process again when it exits", restartPolicies...)
	cmd.Flag("keep").Hidden = true
	parsedFlag(cmd, &f.exposePort, "expose", "PORT", "give a web server on that port a URL, as service expose does", parsePort)
	authorizationFlag(cmd, &f.exposeMode, "expose-authorization-mode")
	exclusive(cmd, "expose", "no-keep")
	parsedFlag(cmd, &f.template, "template", "NAME", "take the image, limits, variables and driver settings from a template", func(name string) (string, error) {
		if name == "" {
			return "", errors.New("name a template, or leave the flag out")
		}
		return name, nil
	})
	_ = cmd.RegisterFlagCompletionFunc("template", a.completeNames(a.templateNames)) // the flag exists
	driverConfigFlag(cmd, &f.driverConfig)
	for _, part := range []string{"from", "cpu", "memory", "env", "driver-config-json"} {
		exclusive(cmd, "template", part)
	}
	outputFlag(cmd, &f.format)
	cmd.Flag("output").Usage = "print the sandbox's record; json and yaml imply --detach"
	f.furnish.register(cmd)
	exclusive(cmd, "output", "no-keep")
	exclusive(cmd, "keep", "no-keep")
	exclusive(cmd, "forward", "no-keep")
	exclusive(cmd, "forward", "output")
	return cmd
}

func (a *app) createRequest(cmd *cobra.Command, f *createFlags, args []string) (*gatewayv1.CreateSandboxRequest, error) {
	own, program := splitAtDash(cmd, args)
	if len(own) > 0 {
		return nil, usagef("unexpected argument %q; name the sandbox with --name, and put its command after --", own[0])
	}
	if f.restartPolicy != "never" && f.noKeep {
		return nil, usagef("--restart-policy %s and --no-keep exclude each other; keep one", f.restartPolicy)
	}
	if cmd.Flags().Changed("expose-authorization-mode") && f.exposePort == 0 {
		return nil, usagef("--expose-authorization-mode needs --expose")
	}
	labels, err := parse.Labels(f.labels)
	if err != nil {
		return nil, usagef("--label: %w", err)
	}
	if len(program) == 0 {
		f.terminal.wanted = new(true)
		f.detach = f.detach || !relay.IsTerminal(a.stdin)
	}
	if err := a.planFurnishing(cmd.Context(), &f.furnish, program); err != nil {
		return nil, err
	}
	f.detach = f.detach || f.format != asTable || f.furnish.editor != ""
	spec, err := a.spec(cmd, &f.launchFlags, program, nil)
	if err != nil {
		return nil, err
	}
	spec.Workdir, spec.AwaitClient, spec.Template, spec.DriverConfig = f.workdir, !f.detach, f.template, f.driverConfig
	// An upload may take longer than a sandbox waits for its client. The shell's prompt is replayed.
	spec.AwaitClient = spec.GetAwaitClient() && len(f.furnish.uploads) == 0
	spec.RestartPolicy = gatewayv1.RestartPolicy(slices.Index(restartPolicies, f.restartPolicy))
	if f.noKeep {
		spec.Lifetime = gatewayv1.Lifetime_LIFETIME_MAIN_PROCESS
	}
	request := &gatewayv1.CreateSandboxRequest{SandboxId: f.name, Spec: spec, Labels: labels}
	if f.approvalMode != "" {
		request.Settings = map[string]string{"proposal_approval_mode": f.approvalMode}
	}
	if f.policyFile != "" {
		request.Policy, err = a.policyText(f.policyFile)
	}
	return request, err
}

func (a *app) createSandbox(ctx context.Context, f *createFlags, request *gatewayv1.CreateSandboxRequest) error {
	listeners, err := a.listenAll(f.forwards)
	if err != nil {
		return err
	}
	if err := a.placeShaped(ctx, f.place, request.GetSpec()); err != nil {
		return err
	}
	l, err := a.create(ctx, request, f.providers)
	if err != nil {
		return err
	}
	name := l.sandbox.GetName()
	if f.exposePort != 0 {
		service, err := a.expose(ctx, name, "", f.exposePort, f.exposeMode)
		if err != nil {
			return l.abandon(ctx, unconfirmed{fmt.Errorf("sandbox %s was created, but --expose failed: %w", shortName(name), err)})
		}
		a.say("✓ Port %d is at %s", f.exposePort, service.URL)
	}
	switch err := l.awaitReady(ctx); {
	case err == nil:
	case f.noKeep && f.detach && errors.Is(err, openshell.ErrNotFound):
		return a.print("Sandbox %s has already ended and been deleted.", shortName(name))
	case errors.As(err, new(*relay.Interrupted)):
		if l.discard(ctx) {
			a.say("Interrupted: sandbox %s was deleted again.", shortName(name))
		}
		return err
	case f.noKeep:
		return l.abandon(ctx, err)
	default:
		return fmt.Errorf("%w\nIt is kept for `openshell logs %s`; remove it with `openshell sandbox delete %[2]s`", err, shortName(name))
	}
	if f.restartPolicy != "never" && l.sandbox.GetStatus().GetMainStartTime() == nil {
		a.warn("this gateway is too old for --restart-policy, so nothing will restart; restart it with `openshell gateway stop`")
	}
	if !f.noKeep {
		a.remember(name)
	}
	a.sayWhoAnswers(l.sandbox)
	if err := l.furnish(ctx, &f.furnish, f.noKeep); err != nil {
		return err
	}
	if err := a.forwardInBackground(l.sandbox, listeners); err != nil {
		return fmt.Errorf("sandbox %s was created, but: %w", shortName(name), err)
	}
	if f.detach {
		if err := a.announce(ctx, l.sandbox, f.format); err != nil {
			return fmt.Errorf("sandbox %s was created, but cannot be shown: %w", shortName(name), err)
		}
		return nil
	}

	if !f.noKeep {
		a.say("Created sandbox: %s", shortName(name))
	}
	attachment := a.attachment(name, l.signals, nil)
	attachment.Detachable = true
	result, err := attachment.Run(ctx)
	a.explainKill(result, request.GetSpec().GetLimits())
	l.explainExpiry(result)
	if f.noKeep && !result.Detached {
		l.discard(ctx)
	}
	return a.conclude(name, result, err)
}

// placeShaped is [app.place] for a spec that may have a template or driver settings, which an older gateway would pass over.
func (a *app) placeShaped(ctx context.Context, f placeFlags, spec *gatewayv1.SandboxSpec) (err error) {
	var template *gatewayv1.Template
	if spec.GetTemplate() != "" {
		if template, err = a.template(ctx, spec.GetTemplate()); err != nil {
			return err
		}
		f.from = template.GetImage()
	}
	at, err := a.place(ctx, f, spec)
	if err != nil {
		return err
	}
	if template.GetImage() != "" {
		spec.Image = ""
	}
	if name := at.driver.GetName(); driverconfig.For(name, spec.GetDriverConfig()) != "" && !at.driver.GetConfig() {
		return fmt.Errorf("--driver-config-json: the %s driver has no settings; remove its part", name)
	}
	return nil
}

// announce reports a sandbox that is left to run by itself.
func (a *app) announce(ctx context.Context, sandbox *gatewayv1.Sandbox, format string) error {
	a.warnIfEnded(sandbox)
	if format != asTable {
		return a.showSandbox(ctx, sandbox, format)
	}
	if err := a.print("Created sandbox: %s", shortName(sandbox.GetName())); err != nil {
		return err
	}
	return a.showProtection(sandbox.GetStatus().GetProtection())
}

func (a *app) warnIfEnded(sandbox *gatewayv1.Sandbox) {
	if code := sandbox.GetStatus().GetExitCode(); code != 0 {
		a.warn(fmt.Sprintf("the main process has already ended with status %d", code))
	}
}
