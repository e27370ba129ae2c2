package api

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/settings"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// mayWiden holds a deed at creation to what it would take a moment later, by `policy set` or `settings set`.
func mayWiden(caller authz.Principal, deed string) error {
	if deed == "" {
		return nil
	}
	return cmp.Or(caller.RequireAdmin(deed), fault.Within("to "+deed, caller.RequireScope(authz.ConfigWrite)))
}

// mayChoose is mayWiden for a deed that a boundary covers. Under one, admission proves it, so it needs no admin.
func mayChoose(caller authz.Principal, deed string) error {
	if deed != "" && caller.Bounded {
		return fault.Within("to "+deed, caller.RequireScope(authz.ConfigWrite))
	}
	return mayWiden(caller, deed)
}

// widerChoice is like widerRequest, for what a boundary covers.
func widerChoice(spec *gatewayv1.SandboxSpec, values map[string]string) string {
	if len(spec.GetProviderPrograms()) > 0 {
		return "let more programs use a provider than its profile lists"
	}
	if mode, set := values[settings.ApprovalMode]; set && !settings.IsDefault(settings.ApprovalMode, mode) {
		return fmt.Sprintf("create a sandbox with the setting %s=%s", settings.ApprovalMode, mode)
	}
	return ""
}

// widerRequest names what a new sandbox asks for beyond the defaults that no boundary covers. Or it returns "".
func widerRequest(spec *gatewayv1.SandboxSpec, values map[string]string) string {
	switch {
	case spec.GetLearn():
		return "let a sandbox learn, which opens every public host"
	case spec.GetDriverConfig() != "":
		return "give a driver settings that are not a template's"
	case len(spec.GetMounts()) > 0 || len(spec.GetHostPorts()) > 0:
		return "give a sandbox the host's folders or ports"
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if key != settings.ApprovalMode && !settings.IsDefault(key, values[key]) {
			return fmt.Sprintf("create a sandbox with the setting %s=%s", key, values[key])
		}
	}
	return ""
}

// widerWorkdir is like widerRequest. The file policy opens the working directory for writing.
func widerWorkdir(sandbox *store.Sandbox) string {
	workdir := sandbox.Resource.GetSpec().GetWorkdir()
	if workdir == "" || covered(workdir, append(policy.Default().Files().ReadWrite, sandbox.Status().GetHome())) {
		return ""
	}
	return fmt.Sprintf("open %.200q for writing, as that working directory would", workdir)
}

// widerPolicy names a way in which a policy allows more than the default one, or returns "".
func widerPolicy(p *policy.Policy) string {
	files, base := p.Files(), policy.Default().Files()
	for _, writable := range files.ReadWrite {
		if !covered(writable, base.ReadWrite) {
			return fmt.Sprintf("opens %.200q for writing", writable)
		}
	}
	for _, readable := range files.ReadOnly {
		if !covered(readable, slices.Concat(base.ReadOnly, base.ReadWrite)) {
			return fmt.Sprintf("opens %.200q for reading", readable)
		}
	}
	switch {
	case len(p.Rules) > 0 || len(p.Middlewares) > 0:
		return "has network rules"
	case p.Process != nil && *p.Process != policy.Process{}:
		return "chooses the workload's user or group"
	case len(files.ReadOnly)+len(files.ReadWrite) == 0:
		return "lists no paths"
	}
	return ""
}

// covered takes no path below another for granted: in an image it may be a symlink that leads out.
func covered(p string, paths []string) bool { return slices.Contains(paths, path.Clean(p)) }

// checkWidening refuses a placed sandbox that would allow more than its creator may grant. The source names the policy's.
func checkWidening(caller authz.Principal, sandbox *store.Sandbox, document, source string) error {
	if err := mayChoose(caller, widerWorkdir(sandbox)); err != nil || document == "" || mayChoose(caller, "widen") == nil {
		return err
	}
	parsed, _, err := policy.Parse("policy", []byte(document))
	if err != nil {
		return fault.InvalidPolicy.New("%v", err)
	}
	if how := widerPolicy(parsed); how != "" {
		return fault.Within(source+" "+how, mayChoose(caller, "give a sandbox more than the default policy"))
	}
	return nil
}

// checkDetach refuses a detach that would drop a deny rule for a host that another rule allows.
func checkDetach(tx store.Tx, caller authz.Principal, sandbox *store.Sandbox, provider string) error {
	refusal := mayChoose(caller, "detach a provider whose deny rules narrow another rule")
	if refusal == nil || provider == "" {
		return nil
	}
	attached, err := policies.AttachedTo(tx, sandbox)
	if err != nil || len(attached) == 0 {
		return err
	}
	// Providers' rules never join a global policy, but the detach outlasts one.
	base, err := policies.Own(tx, sandbox)
	if fault.StoredPolicy.Is(err) {
		base = &policy.Policy{} // it allows nothing
	} else if err != nil {
		return err
	}
	var leaving, staying []policy.Endpoint
	for _, rule := range base.Rules {
		staying = append(staying, rule.Endpoints...)
	}
	for _, a := range attached {
		if a.Name == provider {
			leaving = a.Profile.Endpoints
		} else {
			staying = append(staying, a.Profile.Endpoints...)
		}
	}
	for _, gone := range leaving {
		if len(gone.Deny) > 0 && slices.ContainsFunc(staying, func(e policy.Endpoint) bool { return mayOverlap(e.Host, gone.Host) }) {
			return refusal
		}
	}
	return nil
}

// mayOverlap takes an endpoint that has only addresses to cover any host.
func mayOverlap(a, b string) bool {
	first, firstErr := pattern.ParseHost(a)
	second, secondErr := pattern.ParseHost(b)
	return firstErr != nil || secondErr != nil || first.Overlaps(second)
}
