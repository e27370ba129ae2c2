package policies

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
)

// A prospect is a sandbox under one base policy, which need not be stored.
type prospect struct {
	sandbox  *store.Sandbox
	revision *store.Revision
	scope    store.Scope
	// unstored is the dry run, if any, whose providers and grants are not in the database.
	unstored *Change
}

// A state is what a sandbox may do at some time.
type state struct {
	store.Allowance
	// when starts a sentence about any but the present one.
	when string
}

// An outlook is all the states of a prospect.
type outlook struct {
	// states are what the sandbox may do now, with the files of its next start, and then after each expiry that may widen.
	states []state
	// lasting is what it may do once every approval has expired.
	lasting state
}

// prospectOf is a sandbox as the transaction has it.
func prospectOf(tx store.Tx, sandbox *store.Sandbox) (prospect, error) {
	revision, scope, err := Applicable(tx, sandbox)
	return prospect{sandbox: sandbox, revision: revision, scope: scope}, err
}

func (k *Keeper) outlookOf(tx store.Tx, p prospect) (o outlook, err error) {
	base, err := parseStored(p.revision)
	if err != nil {
		return o, err
	}
	origins, err := p.origins(tx, base)
	if err != nil {
		return o, err
	}
	var attached []Attached
	if p.scope != store.Global {
		if attached, err = AttachedTo(tx, p.sandbox, cmp.Or(p.unstored, &Change{}).Attach...); err != nil {
			return o, err
		}
	}
	now := k.allowance(p, base, attached, origins)
	o = outlook{states: []state{{Allowance: now}}, lasting: state{now, "even after its approvals have expired, "}}
	if p.scope == store.Global {
		return o, nil
	}
	times := endsOf(origins)
	if coming := times.after(time.Time{}, base); len(coming) > 0 {
		o.lasting.Allowance = k.allowance(p, withoutExpired(base, attached, times.overAt(coming[len(coming)-1])), attached, origins)
	}
	later, err := afterExpiries(tx, p.sandbox, base)
	for _, left := range later {
		o.states = append(o.states, state{k.allowance(p, left, attached, origins), "once an approval has expired, "})
	}
	return o, err
}

// origins returns where the grants came from, as [Keeper.recordProvenance] has stored it or would.
func (p prospect) origins(tx store.Tx, base *policy.Policy) (map[store.Atom]store.Provenance, error) {
	known, err := tx.Grants(p.scope)
	if err != nil || p.unstored == nil {
		return known, err
	}
	current, err := currentRevision(tx, p.scope)
	if err != nil {
		return nil, err
	}
	for _, atom := range claims(*p.unstored, current, known) {
		delete(known, atom)
	}
	for _, grant := range base.Grants() {
		if _, seen := known[atomOf(grant)]; !seen {
			known[atomOf(grant)] = store.Provenance{Origin: string(p.unstored.From.Origin)}
		}
	}
	return known, nil
}

func (k *Keeper) allowance(p prospect, base *policy.Policy, attached []Attached, origins map[store.Atom]store.Provenance) store.Allowance {
	// The prover adds the paths that come with network rules, and names a rule before them.
	next, bare := *p.sandbox, *base
	bare.Rules = nil
	k.fixWorkload(&bare, &next)
	allowed := startup(&next)
	effective, conflict := base, error(nil)
	if p.scope != store.Global {
		effective, conflict = withProviders(base, attached)
	}
	// Providers that do not fit the policy stop all traffic.
	if conflict == nil {
		allowed.Rules, allowed.Middlewares = effective.Rules, effective.Middlewares
	} else if len(base.Rules) > 0 {
		k.fixWorkload(base, &next)
		allowed = startup(&next)
	}
	return store.Allowance{Policy: string(allowed.YAML()), ApprovedHosts: approvedHosts(allowed, origins)}
}

// startup is a policy with the files and identity of a sandbox's workload, and no network rules.
func startup(sandbox *store.Sandbox) *policy.Policy {
	p := &policy.Policy{Version: 1, Filesystem: &policy.Filesystem{}, Landlock: &policy.Landlock{Compatibility: policy.BestEffort}}
	for _, rule := range sandbox.Workload.GetFiles().GetPaths() {
		if rule.GetWritable() {
			p.Filesystem.ReadWrite = append(p.Filesystem.ReadWrite, rule.GetPath())
		} else {
			p.Filesystem.ReadOnly = append(p.Filesystem.ReadOnly, rule.GetPath())
		}
	}
	if sandbox.Workload.GetFiles().GetHardRequirement() {
		p.Landlock.Compatibility = policy.HardRequirement
	}
	if sandbox.User != "" || sandbox.Group != "" {
		p.Process = &policy.Process{RunAsUser: sandbox.User, RunAsGroup: sandbox.Group}
	}
	return p
}

// approvedHosts returns the exact names that no user's or provider's rule has.
func approvedHosts(effective *policy.Policy, origins map[store.Atom]store.Provenance) []string {
	approved := map[string]bool{}
	for key, rule := range effective.Rules {
		for _, grant := range (&policy.Policy{Rules: map[string]policy.Rule{key: rule}}).Grants() {
			if soFar, seen := approved[grant.Host]; grant.Request == "" && (soFar || !seen) {
				approved[grant.Host] = !policy.IsProviderRule(key) && origins[atomOf(grant)].Origin == string(policy.OriginApproval)
			}
		}
	}
	maps.DeleteFunc(approved, func(name string, only bool) bool {
		host, err := pattern.ParseHost(name)
		return !only || err != nil || !host.Exact()
	})
	return slices.Sorted(maps.Keys(approved))
}

// lingering returns the files and identity that a running sandbox started with, unless its policy still gives it all of them.
func (k *Keeper) lingering(p prospect) []state {
	fresh := *p.sandbox
	if p.sandbox.Desired != store.Running || p.sandbox.Stage != store.Planned && p.sandbox.Stage != store.Launched || k.FixWorkloadUnder(p.revision, &fresh) != nil {
		return nil
	}
	running, wanted := p.sandbox.Workload.GetFiles(), fresh.Workload.GetFiles()
	dropped := slices.ContainsFunc(running.GetPaths(), func(rule *runtimev1.PathRule) bool {
		return !slices.ContainsFunc(wanted.GetPaths(), func(other *runtimev1.PathRule) bool {
			return other.GetPath() == rule.GetPath() && other.GetWritable() == rule.GetWritable()
		})
	})
	if !dropped && running.GetHardRequirement() == wanted.GetHardRequirement() && identity(p.sandbox) == identity(&fresh) {
		return nil
	}
	return []state{{store.Allowance{Policy: string(startup(p.sandbox).YAML())}, "until it is stopped and started, "}}
}
