package proposal

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

// Fit returns an agent's rule as it must be to stand beside the effective policy. Where that
// has the same endpoint, the rule takes the settings that it left out and the deny rules that
// its programs would otherwise escape. Fields that would have no effect are dropped.
func (r Rule) Fit(effective *policy.Policy) Rule {
	var fitted []policy.Endpoint
	for _, e := range r.Endpoints {
		neighbours := meeting(effective, &e)
		if len(neighbours) > 0 && len(e.AllowedIPs) == 0 {
			e.AllowedIPs = neighbours[0].AllowedIPs
		}
		// A proposal has no selector, so it must agree with the endpoints that have none.
		peers := slices.DeleteFunc(neighbours, func(n placed) bool { return !n.Protocol.Inspected() })
		i := slices.IndexFunc(peers, func(n placed) bool { return pattern.Specificity(n.Path) == 0 })
		switch {
		case i >= 0:
			fitted = append(fitted, r.beside(e, peers[i].Endpoint, peers)...)
		case e.Protocol.Inspected() || e.Access != "" || len(e.Allow)+len(e.Deny) > 0:
			// Without a protocol the limits that it names would be ignored.
			if e.Protocol == "" {
				e.Protocol, e.Enforcement = policy.REST, cmp.Or(e.Enforcement, policy.Enforce)
			}
			e.Deny = r.withDenies(e, peers)
			fitted = append(fitted, e)
		default:
			e.Enforcement = ""
			fitted = append(fitted, e)
		}
	}
	r.Endpoints = fitted
	return r
}

func (r Rule) beside(asked policy.Endpoint, model *policy.Endpoint, peers []placed) []policy.Endpoint {
	if asked.Protocol != "" && asked.Protocol != model.Protocol {
		return []policy.Endpoint{asked} // validation names the conflict
	}
	e := narrowed(model, asked)
	e.Path, e.AllowedIPs, e.Deny, e.AllowUninspectedCredentials = "", asked.AllowedIPs, asked.Deny, false
	// These say where keys go, for every program, so they never spread.
	if !within(&asked, model) {
		e.CredentialBinding, e.RequestBodyCredentialRewrite, e.WebSocketCredentialRewrite = nil, false, false
		e.CredentialSigning, e.SigningService, e.SigningRegion = "", "", ""
	}
	e.Enforcement = cmp.Or(asked.Enforcement, model.Enforcement)
	if asked.Access != "" || len(asked.Allow) > 0 {
		e.Access, e.Allow = asked.Access, asked.Allow
	}
	e.Deny = r.withDenies(e, peers)
	if !asked.AllowEncodedSlash || model.AllowEncodedSlash {
		return []policy.Endpoint{e}
	}
	slashed := e
	slashed.Path, slashed.AllowEncodedSlash = selectEncodedSlashes(""), true
	return []policy.Endpoint{e, slashed}
}

// within reports whether an endpoint that meets another has no host or port beyond it.
func within(inner, outer *policy.Endpoint) bool {
	return (inner.Host == outer.Host || hostOf(inner).Exact()) && slices.Equal(inner.AllowedIPs, outer.AllowedIPs) &&
		!slices.ContainsFunc(inner.Ports, func(port uint16) bool { return !slices.Contains(outer.Ports, port) })
}

// withDenies adds to an endpoint's deny rules those of its peers that do not bind all of the rule's programs already.
func (r Rule) withDenies(e policy.Endpoint, peers []placed) []policy.Matcher {
	denies := slices.Clone(e.Deny)
	for _, peer := range peers {
		bound := !slices.ContainsFunc(r.Binaries, func(b policy.Binary) bool { return !peer.lists(b) })
		if bound || peer.Protocol != e.Protocol {
			continue
		}
		for _, deny := range peer.Deny {
			if !slices.ContainsFunc(denies, func(m policy.Matcher) bool { return reflect.DeepEqual(m, deny) }) {
				denies = append(denies, deny)
			}
		}
	}
	return denies
}
