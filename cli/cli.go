// Package cli is the openshell command, built on the Go SDK. Each command has a file
// of its own; docs/usage.md is the manual.
package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/relay"
	"github.com/openshell/openshell/internal/client/gateways"
	"github.com/openshell/openshell/internal/version"
	openshell "github.com/openshell/openshell/sdk/go"
)

// app is what the commands of one invocation share.
type app struct {
	stdin, stdout, stderr *os.File

	gatewayFlag, endpointFlag string
	workspace                 string
	color                     string
	verbosity                 int
	began                     time.Time

	// These are made on first use.
	gateways gateways.Registry
	target   *target
	client   *openshell.Client
}

// Main runs the command line on this process's standard streams, and returns the exit status.
func Main(args []string) int {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, began: time.Now()}
	defer func() {
		if a.client != nil {
			a.client.Close()
		}
	}()
	root := a.rootCommand()
	if i := slices.IndexFunc(args, func(arg string) bool { return !utf8.ValidString(arg) }); i >= 0 {
		return a.report(root, usagef("argument %d is not UTF-8; pass such data in a file or on standard input", i+1))
	}
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		a.installCompletions(root)
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if interrupted, ok := errors.AsType[*relay.Interrupted](err); ok {
		interrupted.Propagate(a.stdin)
	}
	return a.report(cmd, err)
}

func (a *app) rootCommand() *cobra.Command {
	root := group("openshell", "", "Run programs in sandboxes whose files and network a policy decides",
		`  openshell run --agent claude-code
  openshell run --allow pkg.example.com -- make test
  openshell sandbox create --name work --detach
  openshell logs work --since 5m`,
		a.runCommand(), a.agentCommand(), a.homeCommand(), a.sandboxCommand(), a.forwardCommand(), a.serviceCommand(),
		a.logsCommand(), a.termCommand(), a.auditCommand(), a.policyCommand(), a.boundaryCommand(), a.ruleCommand(), a.providerCommand(), a.profileCommand(), a.settingsCommand(),
		a.workspaceCommand(), a.tokenCommand(), a.certsCommand(), a.statusCommand(), a.whoamiCommand(), a.gatewayCommand(), a.doctorCommand(), a.completionsCommand(), a.sshProxyCommand())
	root.SilenceErrors, root.SilenceUsage = true, true
	root.CompletionOptions.DisableDefaultCmd = true
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("openshell " + version.Current + "\n")
	root.SetUsageFunc(printUsage)
	// Cobra insists on a help command. Ours is --help, so this one has no name to type.
	root.SetHelpCommand(&cobra.Command{Hidden: true})
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if refused, ok := errors.AsType[*refusal](err); ok {
			return refused
		}
		return usageError{err}
	})

	flags := root.PersistentFlags()
	flags.StringVarP(&a.gatewayFlag, "gateway", "g", "", "`NAME` of a registered gateway, or local (env "+gatewayVariable+")")
	_ = root.RegisterFlagCompletionFunc("gateway", a.completeGateways) // the flag exists
	flags.StringVar(&a.endpointFlag, "gateway-endpoint", "", "`URL` of a gateway that need not be registered (env "+endpointVariable+")")
	flags.StringVar(&a.workspace, "workspace", defaultWorkspace, "`NAME` of the workspace (env OPENSHELL_WORKSPACE)")
	choiceFlag(root, flags, &a.color, "color", "", "colour in messages (env OPENSHELL_COLOR, NO_COLOR)", "auto", "always", "never")
	flags.CountVarP(&a.verbosity, "verbose", "v", "say what is being done, with timings")
	flags.BoolP("version", "V", false, "print the version")
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		for flag, variable := range map[string]string{"workspace": "OPENSHELL_WORKSPACE", "color": "OPENSHELL_COLOR"} {
			if value := os.Getenv(variable); value != "" && !flags.Changed(flag) {
				if err := flags.Lookup(flag).Value.Set(value); err != nil {
					return usagef("%s: %w", variable, err)
				}
			}
		}
		// An empty variable in a script must not send its command to whichever gateway is selected.
		for _, flag := range []string{"gateway", "gateway-endpoint"} {
			if given := flags.Lookup(flag); given.Changed && given.Value.String() == "" {
				return usagef("--%s needs a value", flag)
			}
		}
		return checkFlags(cmd)
	}

	installRefusals(root)
	walk(root, func(cmd *cobra.Command) { cmd.Version, cmd.DisableFlagsInUseLine = version.Current, true })
	return root
}

// group makes a command that only holds others.
func group(name, alias, short, example string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name + " COMMAND", Short: short, Example: example,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if meant := suggest(cmd, args[0]); meant != "" {
				return usagef("unknown command %q; did you mean %q?", args[0], meant)
			}
			return usagef("unknown command %q", args[0])
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			fmt.Fprint(cmd.ErrOrStderr(), cmd.UsageString())
			return exitStatus(exitUsage)
		},
	}
	if alias != "" {
		cmd.Aliases = []string{alias}
	}
	cmd.AddCommand(members...)
	return cmd
}

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, member := range cmd.Commands() {
		walk(member, visit)
	}
}
