package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/denials"
	"github.com/openshell/openshell/cli/internal/parse"
	"github.com/openshell/openshell/cli/internal/project"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

const exitNotFound = 127

// What ordinary programs need beyond the default policy's files. The folders come from
// the host, which may lack one; the rest is the sandbox's own.
var (
	everydayFolders   = []string{"/opt", "/sbin", "/lib64"}
	everydayReadWrite = []string{"/dev/zero", "/dev/full", "/dev/random", "/dev/tty", "/dev/pts", "/dev/ptmx", "/dev/shm", "/var/tmp"}
)

func (a *app) runCommand() *cobra.Command {
	var f launchFlags
	var allow []string
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD ARGS...",
		Short: "Run a command on the current folder in a throwaway sandbox",
		Long: `Run CMD in a sandbox that shows the current folder, live and writable, and nothing else
of your home folder. .git and the policy file are read-only. There is no network
beyond --allow and --policy; at exit, what was denied is listed with the flag for it.`,
		Example: `  openshell run -- make test
  openshell run --allow pkg.example.com --mount ~/.cache/pip:/sandbox/.cache/pip:rw -- pip install --target lib demo`,
		RunE: func(cmd *cobra.Command, program []string) error {
			if len(program) == 0 {
				return usagef("name a command, as in `openshell run -- make test`")
			}
			spec, err := a.spec(cmd, &f, program, os.LookupEnv)
			if err != nil {
				return err
			}
			var document []byte
			if f.policyFile != "" {
				if document, err = readDocument("policy", f.policyFile); err != nil {
					return err
				}
				defer a.watchPolicy(f.policyFile, document)()
			}
			rules, err := a.runPolicy(f.policyFile, document, allow)
			if err != nil {
				return err
			}
			view, err := planProject(spec.GetMounts(), f.policyFile)
			if err != nil {
				return err
			}
			a.warn(view.Warnings...)
			explicit := spec.GetMounts()
			spec.Workdir, spec.Mounts = view.Workdir, view.Mounts
			spec.AwaitClient, spec.Lifetime = true, gatewayv1.Lifetime_LIFETIME_CLIENT
			return explainOwnMount(explainAllow(a.run(cmd.Context(), spec, f.providers, rules, view), allow), view, explicit)
		},
	}
	// Whatever follows CMD is its own, with or without "--".
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringArrayVar(&allow, "allow", nil, "let CMD and its children reach `HOST[:PORT]`, 443 by default (repeatable)")
	f.register(cmd, "set a variable, or pass on yours: `NAME[=VALUE]` (repeatable)")
	return cmd
}

func (a *app) runPolicy(file string, document []byte, allow []string) (rules *policy.Policy, err error) {
	rules = &policy.Policy{Version: 1}
	if file != "" {
		if rules, err = a.parsePolicy(file, document); err != nil {
			return nil, err
		}
	}
	if rules.Filesystem == nil {
		files := rules.Files()
		files.ReadOnly = slices.DeleteFunc(slices.Concat(files.ReadOnly, everydayFolders), func(path string) bool {
			_, err := os.Stat(path)
			return err != nil
		})
		files.ReadWrite = slices.Concat(files.ReadWrite, everydayReadWrite)
		rules.Filesystem = &files
	}
	if rules, err = rules.WithAllowed(allow); err != nil {
		return nil, usageError{err}
	}
	return rules, nil
}

func planProject(explicit []*gatewayv1.Mount, policyFile string) (*project.View, error) {
	folder, err := parse.RealPath(".")
	if err != nil {
		return nil, err
	}
	if policyFile != "" && !filepath.IsAbs(policyFile) {
		policyFile = folder + "/" + policyFile
	}
	return project.Plan(project.Request{Folder: folder, Homes: homeFolders(), PolicyFile: policyFile, Explicit: explicit})
}

// homeFolders returns the account's too, since HOME is often pointed elsewhere.
func homeFolders() []string {
	homes := []string{os.Getenv("HOME")}
	if account, err := user.Current(); err == nil {
		homes = append(homes, account.HomeDir)
	}
	return homes
}

func (a *app) run(ctx context.Context, spec *gatewayv1.SandboxSpec, providers providerFlags, rules *policy.Policy, view *project.View) error {
	l, err := a.create(ctx, &gatewayv1.CreateSandboxRequest{Spec: spec, Policy: string(rules.YAML())}, providers)
	if err != nil {
		return err
	}
	if err := l.awaitReady(ctx); err != nil {
		l.discard(ctx)
		return err
	}
	if len(providers.names) > 0 {
		// With the providers' rules in view, the list of denials suggests no flag that would be refused.
		if stored, err := a.client.Policies.GetPolicy(ctx, &gatewayv1.GetPolicyRequest{Scope: l.sandbox.GetName()}); err == nil {
			effective, _ := policy.ParseEffective("policy", []byte(stored.GetEffective()))
			rules = cmp.Or(effective, rules)
		}
	}
	result, err := a.attachment(l.sandbox.GetName(), l.signals, nil).Run(ctx)
	a.trace("the command has ended")
	a.explainKill(result, spec.GetLimits)
	if result.NotLaunched && result.Code == exitNotFound {
		a.suggestMount(spec.GetCommand()[0], view)
	} else if result.Code != 0 && result.Interrupt == nil {
		a.suggestRepository(spec.GetCommand(), result.Code, view)
	}
	l.discard(ctx)
	l.listDenials(ctx, &denials.Summary{Policy: rules, Global: l.sandbox.GetStatus().GetPolicyGlobal()})
	return a.conclude(l.sandbox.GetName(), result, err)
}

// explainAllow turns the gateway's refusal of an --allow for a host that gets keys into the rule to write instead.
func explainAllow(err error, allow []string) error {
	refused, ok := errors.AsType[*openshell.Error](err)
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
