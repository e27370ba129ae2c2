package policy

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy/internal/document"
	"github.com/openshell/openshell/policy/pattern"
)

// A Provider is a named instance of a profile, without its secrets.
type Provider struct {
	Name    string
	Profile *Profile
	Config  map[string]string
}

// endpointless reports whether only a policy's credential_binding says where the keys go.
// That is so too when a setting points the client at some other server than the profile's.
func (p Provider) endpointless() bool {
	for key, value := range p.Config {
		if strings.HasSuffix(key, "_BASE_URL") && !p.Profile.serves(value) {
			return true
		}
	}
	return len(p.Profile.Endpoints) == 0
}

func (p *Profile) serves(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	host, err := pattern.ParseHost(u.Hostname())
	return err == nil && host.Exact() && slices.ContainsFunc(p.Endpoints, func(e Endpoint) bool { return e.host().Overlaps(host) })
}

func (p *Profile) rule(key string) Rule {
	return document.Copy(Rule{Name: key, Endpoints: p.Endpoints, Binaries: p.Binaries})
}

// MayCarryCredentials reports whether the endpoint may be one that gets credentials.
func (e *Endpoint) MayCarryCredentials() bool {
	return e.Protocol.Inspected() && e.TLS != TLSSkip || e.AllowUninspectedCredentials
}

// WithProviders returns the policy with one rule for each provider. It fails, with an
// [*InvalidError], if the rules conflict, if a credential_binding names no fitting
// provider, or if traffic to a host that gets credentials would go uninspected.
func (p *Policy) WithProviders(providers []Provider) (*Policy, error) {
	composed := p.Clone()
	for _, provider := range providers {
		if provider.endpointless() {
			continue
		}
		if composed.Rules == nil {
			composed.Rules = map[string]Rule{}
		}
		key := composed.freeProviderKey(provider.Name)
		composed.Rules[key] = provider.Profile.rule(key)
	}
	if len(providers) > 0 {
		if err := composed.Validate(); err != nil {
			return nil, err
		}
	}
	r := &report{}
	for at, e := range composed.endpoints {
		r.checkBinding(at, e, providers)
	}
	for _, provider := range providers {
		if len(provider.Profile.Credentials) > 0 {
			r.checkInspected(composed, provider)
		}
	}
	return composed, r.err()
}

func (p *Policy) freeProviderKey(name string) string {
	stem := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(name))
	stem = providerPrefix + cmp.Or(strings.Trim(stem, "_"), "unnamed")
	for key, n := stem, 2; ; key, n = fmt.Sprintf("%s_%d", stem, n), n+1 {
		if _, taken := p.Rules[key]; !taken {
			return key
		}
	}
}

func (r *report) checkBinding(at *document.Path, e *Endpoint, providers []Provider) {
	name := e.boundProvider()
	if name == "" {
		return
	}
	switch i := slices.IndexFunc(providers, func(p Provider) bool { return p.Name == name }); {
	case i < 0:
		r.fail(at.Key("credential_binding"), "names provider %s, which is not attached to the sandbox; attach it, or remove the binding", quote(name))
	case !providers[i].endpointless():
		r.fail(at.Key("credential_binding"), "names provider %s, whose profile already says where its keys go; remove the binding", quote(name))
	}
}

func (r *report) checkInspected(p *Policy, provider Provider) {
	bindings := provider.Bindings(p)
	for at, e := range p.endpoints {
		if e.MayCarryCredentials() {
			continue
		}
		if i := slices.IndexFunc(bindings, func(b Binding) bool { return b.meets(e) }); i >= 0 {
			r.fail(at, "%s gets the credentials of provider %s, so its traffic must be inspected. In a policy file, write the endpoint as "+
				"{host: %q, port: %d, protocol: rest, enforcement: enforce, access: read-only}, with read-write or rules if it needs more",
				bindings[i].Host, quote(provider.Name), e.Host, e.Ports[0])
		}
	}
}

// Bindings returns where the provider's keys may go in a sandbox with that base policy.
func (p Provider) Bindings(base *Policy) []Binding {
	if !p.endpointless() {
		return p.Profile.bindings()
	}
	var bindings []Binding
	for _, e := range base.endpoints {
		if e.boundProvider() == p.Name {
			bindings = append(bindings, bindingOf(e))
		}
	}
	return bindings
}

func (p *Profile) bindings() []Binding {
	bindings := make([]Binding, len(p.Endpoints))
	for i := range p.Endpoints {
		bindings[i] = bindingOf(&p.Endpoints[i])
	}
	return bindings
}

// IsProviderRule reports whether a rule's key is one that [Policy.WithProviders] makes.
func IsProviderRule(key string) bool { return strings.HasPrefix(key, providerPrefix) }
