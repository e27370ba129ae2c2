package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/openshell/openshell/internal/quantity"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/openshell/openshell/cli/internal/forward"
	"github.com/openshell/openshell/cli/internal/parse"
	"github.com/openshell/openshell/cli/internal/relay"
	"github.com/openshell/openshell/cli/internal/rulefile"
	"github.com/openshell/openshell/internal/client/patient"
	"github.com/openshell/openshell/internal/safetext"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

// resumeWithin is how long a sandbox keeps its main process's output for a client that is away.
const resumeWithin = 60 * time.Second

// terminalFlags are --tty and --no-tty, of which the last one wins.
type terminalFlags struct{ wanted *bool }

func (t *terminalFlags) register(cmd *cobra.Command) {
	add := func(name string, means bool, usage string) {
		parsedFlag(cmd, &t.wanted, name, "bool", usage, func(text string) (*bool, error) {
			on, err := strconv.ParseBool(text)
			return new(on == means), err
		}).NoOptDefVal = "true"
	}
	add("tty", true, "give the command a terminal (default: if input, output and errors are terminals)")
	add("no-tty", false, "give the command no terminal")
}

// terminal returns nil if the program is to have none.
func (a *app) terminal(flags terminalFlags) *processv1.Terminal {
	// A terminal has one stream of output, so it would undo a redirect of errors.
	interactive := relay.Interactive(a.stdin, a.stdout) && relay.IsTerminal(a.stderr)
	if !*cmp.Or(flags.wanted, &interactive) {
		return nil
	}
	return &processv1.Terminal{Type: safetext.Line(os.Getenv("TERM")), Size: relay.WindowSize(a.stdout, a.stdin)}
}

// launchFlags are what `sandbox create` and `run` have in common.
type launchFlags struct {
	policyFile           string
	place                placeFlags
	env, mounts          []string
	limits               gatewayv1.Limits
	terminal             terminalFlags
	providers            providerFlags
	forwards             []netip.AddrPort
	hostPorts            []uint32
	ttl, idleTimeout     *durationpb.Duration
	noCredentialWarnings bool
	ask                  askFlags
	// keptPolicy is the policy file, if `run` can add to it.
	keptPolicy *rulefile.File
}

func (f *launchFlags) register(cmd *cobra.Command, envUsage string) {
	flags := cmd.Flags()
	flags.StringVar(&f.policyFile, "policy", "", "policy `FILE`, in YAML or JSON (env OPENSHELL_SANDBOX_POLICY)")
	flags.StringArrayVar(&f.env, "env", nil, envUsage)
	flags.StringArrayVar(&f.mounts, "mount", nil, "show a host file or folder, read-only by default: `HOST[:PATH][:ro|rw]` (repeatable)")
	flags.BoolVar(&f.noCredentialWarnings, "no-credential-warnings", false, "do not warn of variables that look like credentials")
	limitFlags(cmd, &f.limits)
	lifetimeFlag(cmd, &f.ttl, "ttl", "delete the sandbox this long after its creation, such as 90m or 7d")
	parsedFlag(cmd, &f.forwards, "forward", "[BIND:]PORT", "bring a port of the sandbox out to this machine (repeatable)", func(text string) ([]netip.AddrPort, error) {
		address, err := forward.ParseAddress(text)
		return append(slices.DeleteFunc(f.forwards, func(a netip.AddrPort) bool { return a == address }), address), err
	})
	parsedFlag(cmd, &f.hostPorts, "host-port", "PORT", "let it reach that port of this machine's localhost, at the same address (repeatable)", func(text string) ([]uint32, error) {
		port, err := parsePort(text)
		if err != nil {
			return nil, errors.New("give one port from 1 to 65535; for another machine, use --allow or a rule")
		}
		return append(f.hostPorts, port), nil
	})
	f.ask.register(cmd)
	f.place.register(cmd)
	f.terminal.register(cmd)
	f.providers.register(cmd)
}

func limitFlags(cmd *cobra.Command, limits *gatewayv1.Limits) {
	parsedFlag(cmd, &limits.CpuMillis, "cpu", "CORES", "limit on processor time, such as 250m or 1.5", quantity.CPUMillis)
	parsedFlag(cmd, &limits.MemoryBytes, "memory", "BYTES", "limit on memory, such as 768Mi or 2Gi", quantity.MemoryBytes)
	parsedFlag(cmd, &limits.Processes, "pids-limit", "N", "limit on processes and threads", parseCount)
}

// variables reads --env, and unless quiet warns of what looks like a key.
func (a *app) variables(pairs []string, inherit func(string) (string, bool), quiet bool) (map[string]string, error) {
	env, err := parse.Env(pairs, inherit)
	if err != nil {
		return nil, usagef("--env: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if parse.LooksSecret(name) && !quiet {
			a.warn(name + " looks like a credential, and every program in the sandbox can read it; a provider would keep it outside (--no-credential-warnings silences this)")
		}
	}
	return env, nil
}

// spec also settles which policy file applies.
func (a *app) spec(cmd *cobra.Command, f *launchFlags, program []string, inherit func(string) (string, bool)) (*gatewayv1.SandboxSpec, error) {
	if !cmd.Flags().Changed("policy") {
		f.policyFile = os.Getenv("OPENSHELL_SANDBOX_POLICY")
	} else if f.policyFile == "" {
		return nil, usagef("--policy needs a file")
	}
	env, err := a.variables(f.env, inherit, f.noCredentialWarnings)
	if err != nil {
		return nil, err
	}
	mounts, err := parse.Mounts(f.mounts)
	if err != nil {
		return nil, usagef("--mount %w", err)
	}
	for _, address := range f.forwards {
		if slices.Contains(f.hostPorts, uint32(address.Port())) {
			return nil, usagef("port %d cannot be both the sandbox's (--forward) and this machine's (--host-port); keep one", address.Port())
		}
	}
	askTimeout, err := f.ask.wait(cmd)
	if err != nil {
		return nil, err
	}
	return &gatewayv1.SandboxSpec{
		Command: program, Terminal: a.terminal(f.terminal), Env: env, Mounts: mounts, Limits: &f.limits, HostPorts: f.hostPorts,
		Ttl: f.ttl, IdleTimeout: f.idleTimeout, AskTimeout: askTimeout,
	}, nil
}

// launch is a sandbox that this command has created, and so must answer for.
type launch struct {
	*app
	sandbox              *gatewayv1.Sandbox
	signals              relay.Signals
	provision, lifecycle patience
}

// create records the sandbox, after [app.place]. From then on signals are caught, so that it can be removed again.
func (a *app) create(ctx context.Context, request *gatewayv1.CreateSandboxRequest, providers providerFlags) (*launch, error) {
	provision, err := patienceFrom(provisionTimeout)
	if err != nil {
		return nil, err
	}
	lifecycle, err := patienceFrom(lifecycleTimeout)
	if err != nil {
		return nil, err
	}
	if err := a.ensureProviders(ctx, providers); err != nil {
		return nil, err
	}
	request.Providers = providers.names
	if writable := writableOf(request.GetSpec().GetMounts()); len(writable) > 0 {
		gateway, _ := a.localGateway() // connect has reported any error
		if err := writtenIn(gateway.Dirs).Add(writable); err != nil {
			return nil, fmt.Errorf("note which folders the sandbox can write: %w", err)
		}
	}

	// A signal does not cancel this call: we could not know whether it had taken effect.
	signals := relay.CatchSignals()
	ctx, cancel := context.WithTimeout(ctx, max(provision.limit, time.Second))
	defer cancel()
	request.Parent, request.RequestId = a.parent(), uuid.NewString()
	created, err := a.client.Sandboxes.CreateSandbox(ctx, request)
	if errors.Is(err, openshell.ErrUnavailable) { // the request's id makes a repeat safe
		created, err = a.client.Sandboxes.CreateSandbox(ctx, request)
	}
	if err != nil {
		return nil, err
	}
	a.trace("created sandbox " + shortName(created.GetSandbox().GetName()))
	a.warn(created.GetWarnings()...)
	// An older gateway passes over the fields that it does not know.
	if spec := request.GetSpec(); spec.GetTtl() != nil && created.GetSandbox().GetExpireTime() == nil {
		a.warn("this gateway is too old for --ttl, so the sandbox has none; restart it with `openshell gateway stop`")
	}
	return &launch{a, created.GetSandbox(), signals, provision, lifecycle}, nil
}

func (l *launch) awaitReady(ctx context.Context) error {
	return l.signals.Interruptible(ctx, func(ctx context.Context) error {
		ready, err := l.awaitStart(ctx, l.sandbox, "created", l.provision)
		if err == nil {
			l.sandbox = ready
			l.warnOfGaps(ready)
		}
		return err
	})
}

// discard deletes the sandbox, and says so if it cannot. A signal ends only the wait.
func (l *launch) discard(ctx context.Context) bool {
	name, uid := l.sandbox.GetName(), l.sandbox.GetUid()
	err := l.signals.Interruptible(ctx, func(ctx context.Context) error {
		_, err := l.remove(ctx, &gatewayv1.DeleteSandboxRequest{Name: name, Uid: uid}, l.lifecycle)
		return err
	})
	if errors.As(err, new(unconfirmed)) {
		l.warn(err.Error())
		return false
	} else if err != nil {
		remedy := "run"
		if l.sandbox.GetSpec().GetLifetime() == gatewayv1.Lifetime_LIFETIME_CLIENT {
			remedy = "the gateway deletes it by itself shortly, or run"
		}
		l.warn(fmt.Sprintf("sandbox %s may still exist (%v); %s `openshell sandbox delete %[1]s`", shortName(name), err, remedy))
		return false
	}
	l.forget(name)
	l.trace("deleted the sandbox")
	return true
}

// abandon discards a sandbox that did not become ready, and returns the error to report.
func (l *launch) abandon(ctx context.Context, cause error) error {
	if l.discard(ctx) && errors.As(cause, new(unconfirmed)) {
		return fmt.Errorf("%w\nIt was deleted again", cause)
	}
	return cause
}

// attachment returns a relay to the main process of a sandbox.
func (a *app) attachment(name string, signals relay.Signals, opened func()) *relay.Relay {
	return &relay.Relay{
		Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr, Signals: signals, ResumeWithin: resumeWithin,
		Open: func(ctx context.Context, offset uint64) (*openshell.Process, error) {
			process, err := a.client.Attach(ctx, name, offset)
			if err == nil && opened != nil {
				opened()
			}
			return process, err
		},
	}
}

// conclude turns the end of a relay into the end of the command.
func (a *app) conclude(name string, result relay.Result, err error) error {
	switch {
	case err != nil:
		return err
	case result.Detached:
		fmt.Fprintln(a.stderr)
		a.say("Detached. To return: openshell sandbox connect %s", shortName(name))
	case result.Interrupt != nil:
		return result.Interrupt
	case result.TimedOut:
		a.complain(errors.New("the command ran out of time and was killed; raise --timeout"))
	}
	return exitStatus(result.Code)
}

// explainKill names the memory limit if that may be what ended a command. The kernel leaves no word of it.
func (a *app) explainKill(result relay.Result, limits *gatewayv1.Limits) {
	if result.Code != exitKilled {
		return
	}
	if bytes := limits.GetMemoryBytes(); bytes > 0 {
		a.say("hint: the command was killed, probably for exceeding the sandbox's %.0f MiB of memory; raise --memory", float64(bytes)/(1<<20))
	}
}

// explainEnd says what became of a sandbox, if that may be what ended a command, which sees only a signal.
// It is only a hint, so a failure to find out gives none.
func (a *app) explainEnd(ctx context.Context, name string, result relay.Result) {
	if !slices.Contains([]int{exitHungUp, exitKilled, exitTerminated}, result.Code) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patient.NoticeAfter)
	defer cancel()
	sandbox, err := a.client.Sandboxes.GetSandbox(ctx, &gatewayv1.GetSandboxRequest{Name: name})
	switch phase := sandbox.GetStatus().GetPhase(); {
	case errors.Is(err, openshell.ErrNotFound):
		a.say("hint: sandbox %s was deleted, by someone or because its --ttl was over", shortName(name))
	case phase == gatewayv1.Phase_PHASE_DELETING && expired(sandbox):
		a.say(expiryHint)
	case phase == gatewayv1.Phase_PHASE_DELETING:
		a.say("hint: sandbox %s was deleted", shortName(name))
	case phase == gatewayv1.Phase_PHASE_STOPPING || phase == gatewayv1.Phase_PHASE_STOPPED:
		a.say("hint: sandbox %s was stopped; `openshell sandbox start %[1]s` brings it back", shortName(name))
	default:
		a.explainKill(result, sandbox.GetSpec().GetLimits())
	}
}
