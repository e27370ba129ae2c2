package policies

import (
	"cmp"
	"path"
	"slices"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
)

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
	if !slices.ContainsFunc(base.Grants(), func(g policy.Grant) bool { return notable[atomOf(g)].Origin != string(policy.OriginApproval) }) && len(base.Grants()) > 0 {
		base.Rules = nil
	}
	k.fixWorkload(base, sandbox)
	return err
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
	effective, workdir := compose(base, sandbox), cmp.Or(spec.GetWorkdir(), k.Home)
	main := &processv1.Command{Argv: spec.GetCommand(), Terminal: spec.GetTerminal()}
	if len(main.GetArgv()) == 0 && main.GetTerminal() == nil {
		main.Terminal = &processv1.Terminal{}
	}
	forClient := spec.GetLifetime() == gatewayv1.Lifetime_LIFETIME_CLIENT
	await := (spec.GetAwaitClient() || forClient) && sandbox.Status().GetGeneration() == 0
	sandbox.Workload = &runtimev1.Workload{
		Files: k.fileRules(effective, workdir), Env: spec.GetEnv(), Workdir: workdir, Main: main,
		AwaitClient: await, EndWithoutClient: await && forClient, HostPorts: spec.GetHostPorts(),
	}
	process := cmp.Or(effective.Process, &policy.Process{})
	sandbox.User, sandbox.Group = process.RunAsUser, process.RunAsGroup
}

func (k *Keeper) fileRules(effective *policy.Policy, workdir string) *runtimev1.FileRules {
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
	if workdir != k.Home && k.Home != "" {
		add(true, true, k.Home)
	}
	return rules
}
