package policies

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/settings"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// currentRevision returns nil if the scope has no policy.
func currentRevision(tx store.Tx, scope store.Scope) (*store.Revision, error) {
	state, err := tx.ScopeState(scope)
	if err != nil || state.PolicyVersion == 0 {
		return nil, err
	}
	revision, err := tx.Revision(scope, state.PolicyVersion)
	if err == nil && revision == nil {
		err = fmt.Errorf("revision %d of scope %s is missing", state.PolicyVersion, scope.ID)
	}
	return revision, err
}

// Applicable returns the global revision if there is one, and else the sandbox's own.
// It is nil only when the sandbox is nil or not yet stored.
func Applicable(tx store.Tx, sandbox *store.Sandbox) (*store.Revision, store.Scope, error) {
	global, err := currentRevision(tx, store.Global)
	if err != nil || global != nil || sandbox == nil {
		return global, store.Global, err
	}
	own, err := currentRevision(tx, sandbox.Scope())
	return own, sandbox.Scope(), err
}

func parseStored(revision *store.Revision) (*policy.Policy, error) {
	parsed, _, err := policy.Parse(fmt.Sprintf("policy version %d", revision.Info.GetVersion()), []byte(revision.Policy))
	if err != nil {
		return nil, fault.StoredPolicy.New("the stored policy is no longer valid; replace it with `openshell policy set`: %v", err)
	}
	return parsed, nil
}

// compose adds to a base policy what the gateway adds for one sandbox.
func compose(base *policy.Policy, sandbox *store.Sandbox) *policy.Policy {
	if sandbox == nil {
		return base
	}
	effective, files := *base, base.Files()
	for _, mount := range sandbox.Resource.GetSpec().GetMounts() {
		list := &files.ReadOnly
		if mount.GetWritable() {
			list = &files.ReadWrite
		}
		if !slices.Contains(*list, mount.GetPath()) {
			*list = append(*list, mount.GetPath())
		}
	}
	if program := mainProgram(sandbox); program != "" && runsImageByDefault(base, sandbox) && !slices.Contains(files.ReadOnly, program) {
		files.ReadOnly = append(files.ReadOnly, program)
	}
	effective.Filesystem = &files
	return &effective
}

// Effective returns a scope's revision as it applies to a sandbox, which may be nil. One that no
// longer parses is returned as it is: the supervisor then fails closed and says why. If the
// sandbox's providers do not fit it, which a detach can bring about, conflict says how.
func (k *Keeper) Effective(tx store.Tx, scope store.Scope, revision *store.Revision, sandbox *store.Sandbox) (text, conflict string, err error) {
	base, unreadable := parseStored(revision)
	if unreadable != nil {
		return revision.Policy, "", nil //nolint:nilerr // the supervisor reports it
	}
	effective := compose(base, sandbox)
	// A global policy takes the place of the providers' rules too.
	if scope != store.Global {
		attached, err := AttachedTo(tx, sandbox)
		if err != nil {
			return "", "", err
		}
		if composed, err := withProviders(effective, attached); err != nil {
			conflict = err.Error()
		} else {
			effective = composed
		}
	}
	return string(effective.YAML()), conflict, nil
}

// ConfigRevision is the sum of two counters that only grow, so it grows when either does.
func ConfigRevision(tx store.Tx, scope store.Scope) (revision int64, err error) {
	for _, layer := range slices.Compact([]store.Scope{scope, store.Global}) {
		state, err := tx.ScopeState(layer)
		if err != nil {
			return 0, err
		}
		revision += state.ConfigRevision
	}
	return revision, nil
}

// Config returns what a sandbox's supervisor must enforce now.
func (k *Keeper) Config(tx store.Tx, sandbox *store.Sandbox) (*sessionv1.Config, error) {
	revision, scope, err := Applicable(tx, sandbox)
	if err != nil {
		return nil, err
	}
	resolved, err := settings.Resolve(tx, sandbox.Scope())
	if err != nil {
		return nil, err
	}
	config := &sessionv1.Config{
		PolicyVersion: revision.Info.GetVersion(), PolicyHash: revision.Info.GetHash(), PolicyGlobal: scope == store.Global,
		Settings: settings.InForce(resolved), RetainLastValid: k.RetainLastValid, PublicCidrs: k.PublicCIDRs,
		InternalRestricted: k.Floor != nil, InternalCidrs: k.Floor.CIDRs(), ClosedCidrs: k.Floor.ClosedCIDRs(),
		AskTimeout: sandbox.Resource.GetSpec().GetAskTimeout(), Learn: sandbox.Resource.GetSpec().GetLearn() && scope != store.Global,
	}
	if timeout := sandbox.Resource.GetSpec().GetIdleTimeout(); timeout != nil {
		config.TrafficInterval = durationpb.New(timeout.AsDuration() / 4)
	}
	if config.Policy, config.PolicyError, err = k.Effective(tx, scope, revision, sandbox); err != nil {
		return nil, err
	}
	attached, base, err := AttachedUnder(tx, sandbox)
	if err != nil {
		return nil, err
	}
	config.Env = environment(attached)
	for _, a := range attached {
		config.Credentials = append(config.Credentials, a.Credentials(base)...)
	}
	if config.Revision, err = ConfigRevision(tx, sandbox.Scope()); err != nil {
		return nil, err
	}
	state, err := tx.ScopeState(scope)
	if config.Traceparent = state.Traceparent; err != nil {
		return nil, err
	}
	if config.Attachers, err = attachers(tx, sandbox, attached); err != nil {
		return nil, err
	}
	if config.Grants, err = notableGrants(tx, scope, revision); err != nil {
		return nil, err
	}
	return config, bound(tx, sandbox, config)
}
