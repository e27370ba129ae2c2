package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/openshell/openshell/gateway/internal/store"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
)

// maxNamed keeps a warning to a few lines. The rest is counted.
const maxNamed = 20

// Drift warns if a sandbox runs with other file rules, or as another user or group, than
// the policy that applies now would give it. Those are fixed at each start.
func (k *Keeper) Drift(tx store.Tx, sandbox *store.Sandbox) (warnings []string, err error) {
	if sandbox == nil || sandbox.Desired != store.Running || sandbox.Stage != store.Planned && sandbox.Stage != store.Launched {
		return nil, nil
	}
	revision, _, err := Applicable(tx, sandbox)
	if err != nil {
		return nil, err
	}
	fresh := *sandbox
	if k.FixWorkloadUnder(revision, &fresh) != nil {
		return nil, nil //nolint:nilerr // the supervisor reports a policy that no longer parses
	}
	running, wanted, protection := sandbox.Workload.GetFiles().GetPaths(), fresh.Workload.GetFiles().GetPaths(), sandbox.Status().GetProtection()
	// Paths that come with network rules count only where they were really granted.
	granted := slices.Concat(protection.GetReadOnly(), protection.GetReadWrite())
	var differences []string
	if extra := uncovered(running, wanted, granted); len(extra) > 0 {
		differences = append(differences, "it can still "+enumerate(extra))
	}
	if missing := uncovered(wanted, running, nil); len(missing) > 0 {
		differences = append(differences, "it has no rule yet to "+enumerate(missing))
	}
	if sandbox.User != fresh.User || sandbox.Group != fresh.Group {
		differences = append(differences, fmt.Sprintf("it runs as %s, not %s", identity(sandbox), identity(&fresh)))
	}
	if differences == nil {
		return nil, nil
	}
	return []string{fmt.Sprintf("sandbox %s started under other rules than those of its policy now: %s; to apply them, run `openshell sandbox stop %[1]s` and `openshell sandbox start %[1]s`",
		sandbox.Name, strings.Join(differences, "; "))}, nil
}

// Drifting warns of all the sandboxes that have a [Keeper.Drift].
func (k *Keeper) Drifting(tx store.Tx) (warnings []string, err error) {
	var running []*store.Sandbox
	err = tx.Sandboxes(store.AllWorkspaces, "", "", func(sandbox *store.Sandbox) bool {
		if sandbox.Desired == store.Running {
			running = append(running, sandbox)
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, sandbox := range running {
		if drift, err := k.Drift(tx, sandbox); err != nil {
			return nil, err
		} else if drift != nil {
			names = append(names, sandbox.Name)
		}
	}
	if names == nil {
		return nil, nil
	}
	return []string{"these sandboxes keep the file rules, user and group that they started with until you stop and start them: " + enumerate(names)}, nil
}

// uncovered describes the rules that the others lack. An optional one counts only if its path is among present.
func uncovered(rules, others []*runtimev1.PathRule, present []string) (described []string) {
	for _, rule := range rules {
		covers := func(other *runtimev1.PathRule) bool {
			return other.GetPath() == rule.GetPath() && (other.GetWritable() || !rule.GetWritable())
		}
		switch {
		case slices.ContainsFunc(others, covers), rule.GetOptional() && !slices.Contains(present, rule.GetPath()):
		case rule.GetWritable():
			described = append(described, "write "+rule.GetPath())
		default:
			described = append(described, "read "+rule.GetPath())
		}
	}
	return described
}

func identity(sandbox *store.Sandbox) string {
	return cmp.Or(sandbox.User, "default") + ":" + cmp.Or(sandbox.Group, "default")
}

func enumerate(items []string) string {
	if len(items) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxNamed], ", "), len(items)-maxNamed)
	}
	return strings.Join(items, ", ")
}
