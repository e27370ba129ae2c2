package policies

import (
	"cmp"
	"path"
	"reflect"
	"regexp"
	"slices"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
)

var rootFile = regexp.MustCompile(`^/\w[\w.-]{0,254}$`)

// FixWorkload settles, from the policy that applies now, what a sandbox's next generation runs and as whom.
func (k *Keeper) FixWorkload(tx store.Tx, sandbox *store.Sandbox) error {
	revision, scope, err := Applicable(tx, sandbox)
	if err != nil {
		return err
	}
	base, err := parseStored(revision)
	if err != nil {
		return err
	}
	notable, err := tx.GrantsOtherThan(scope, string(policy.OriginUser))
	// Network rules bring the baseline paths with them, which nobody who approves one is shown.
	written := func(g policy.Grant) bool {
		return notable[atomOf(g)].Origin != string(policy.OriginApproval) && !proposal.IsFiller(g)
	}
	if !slices.ContainsFunc(base.Grants(), written) && len(base.Grants()) > 0 {
		base.Rules = nil
	}
	if err != nil {
		return err
	}
	k.fixWorkload(base, sandbox)
	return k.bindWorkload(tx, sandbox)
}

// FixWorkloadUnder is [Keeper.FixWorkload] for a revision that need not be stored.
func (k *Keeper) FixWorkloadUnder(revision *store.Revision, sandbox *store.Sandbox) error {
	base, err := parseStored(revision)
	if err == nil {
		k.fixWorkload(base, sandbox)
	}
	return err
}

func (k *Keeper) fixWorkload(base *policy.Policy, sandbox *store.Sandbox) {
	spec := sandbox.Resource.GetSpec()
	home := cmp.Or(sandbox.Status().GetHome(), k.Home)
	effective, workdir := compose(base, sandbox), cmp.Or(spec.GetWorkdir(), sandbox.Status().GetImage().GetWorkdir(), home)
	main := &processv1.Command{Argv: spec.GetCommand(), Terminal: spec.GetTerminal()}
	if len(main.GetArgv()) == 0 && main.GetTerminal() == nil {
		main.Terminal = &processv1.Terminal{}
	}
	forClient := spec.GetLifetime() == gatewayv1.Lifetime_LIFETIME_CLIENT
	await := (spec.GetAwaitClient() || forClient) && sandbox.Status().GetGeneration() == 0
	sandbox.Workload = &runtimev1.Workload{
		Files: fileRules(effective, workdir, home), Env: spec.GetEnv(), Workdir: workdir, Main: main,
		AwaitClient: await, EndWithoutClient: await && forClient, HostPorts: spec.GetHostPorts(),
	}
	if runsImageByDefault(base, sandbox) {
		// Nobody asked for these paths, and an image need not have them.
		for _, rule := range sandbox.Workload.GetFiles().GetPaths() {
			if slices.Contains(base.Files().ReadOnly, rule.GetPath()) || rule.GetPath() == mainProgram(sandbox) {
				rule.Optional = true
			}
		}
	}
	process := cmp.Or(effective.Process, &policy.Process{})
	sandbox.User, sandbox.Group = process.RunAsUser, process.RunAsGroup
}

// runsImageByDefault reports whether a sandbox runs an image under the default file policy.
func runsImageByDefault(base *policy.Policy, sandbox *store.Sandbox) bool {
	return sandbox.Status().GetImage() != nil && reflect.DeepEqual(base.Files(), policy.Default().Files())
}

// mainProgram is the main command if that lies directly in /, as in many an image that has nothing else.
func mainProgram(sandbox *store.Sandbox) string {
	command := sandbox.Resource.GetSpec().GetCommand()
	if len(command) == 0 || !rootFile.MatchString(command[0]) {
		return ""
	}
	return command[0]
}

func fileRules(effective *policy.Policy, workdir, home string) *runtimev1.FileRules {
	rules := &runtimev1.FileRules{
		HardRequirement: effective.Landlock != nil && effective.Landlock.Compatibility == policy.HardRequirement,
	}
	add := func(writable, optional bool, paths ...string) {
		for _, p := range paths {
			p = path.Clean(p)
			if !slices.ContainsFunc(rules.GetPaths(), func(r *runtimev1.PathRule) bool { return r.GetPath() == p && r.GetWritable() == writable }) {
				rules.Paths = append(rules.Paths, &runtimev1.PathRule{Path: p, Writable: writable, Optional: optional})
			}
		}
	}
	files, baseline := effective.Files(), effective.BaselinePaths()
	add(false, false, files.ReadOnly...)
	add(true, false, files.ReadWrite...)
	if files.IncludeWorkdir {
		add(true, false, workdir)
	}
	add(false, true, baseline.ReadOnly...)
	add(true, true, baseline.ReadWrite...)
	if workdir != home && home != "" {
		add(true, true, home)
	}
	return rules
}
