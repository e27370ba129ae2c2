package policy

import (
	"slices"
	"strings"

	"github.com/openshell/openshell/policy/pattern"
)

// CredentialSlot stands for the key in a credential's path_template.
const CredentialSlot = "{credential}"

// A Binding is a destination that a key may be sent to.
type Binding struct {
	// Host is a pattern, as an endpoint's. Empty matches every host within AllowedIPs.
	Host  string   `json:"host"`
	Ports []uint16 `json:"ports"`
	// Path is a selector, as an endpoint's.
	Path       string   `json:"path,omitempty"`
	AllowedIPs []string `json:"allowed_ips,omitempty"`
	// InBodies and InMessages mean that the endpoint has keys put into request bodies, or WebSocket messages.
	InBodies   bool `json:"in_bodies,omitempty"`
	InMessages bool `json:"in_messages,omitempty"`
}

// Places are the parts of a request that a key may be put in, besides Authorization.
type Places struct {
	Anywhere     bool   `json:"anywhere,omitempty"`
	Header       string `json:"header,omitempty"`
	QueryParam   string `json:"query_param,omitempty"`
	PathTemplate string `json:"path_template,omitempty"`
}

// A Reach is where a profile lets one key go. It is recorded when the key is
// entered, so that no later change of the profile can send that key further.
type Reach struct {
	// ByPolicy means that each sandbox's policy supplies the bindings.
	ByPolicy bool      `json:"by_policy,omitempty"`
	Bindings []Binding `json:"bindings,omitempty"`
	Places   Places    `json:"places"`
}

func bindingOf(e *Endpoint) Binding {
	return Binding{
		Host: e.Host, Ports: e.Ports, Path: e.Path, AllowedIPs: e.AllowedIPs,
		InBodies: e.RequestBodyCredentialRewrite, InMessages: e.WebSocketCredentialRewrite,
	}
}

// meets disregards paths: the question is whether one connection can match both.
func (b Binding) meets(e *Endpoint) bool {
	host, _ := pattern.ParseHost(b.Host)
	return host.Overlaps(e.host()) && slices.ContainsFunc(b.Ports, func(port uint16) bool { return slices.Contains(e.Ports, port) })
}

// Reach returns where the key stored under a variable may go.
func (p Provider) Reach(variable string) Reach {
	reach := Reach{ByPolicy: p.endpointless()}
	if c := p.Profile.CredentialFor(variable); c != nil {
		reach.Places = Places{Header: strings.ToLower(c.HeaderName), QueryParam: c.QueryParam, PathTemplate: c.PathTemplate}
		reach.Places.Anywhere = reach.Places == Places{} && c.AuthStyle == ""
	}
	if !reach.ByPolicy {
		reach.Bindings = p.Profile.bindings()
	}
	return reach
}

// Within reports whether r surely goes nowhere that limit does not. When in doubt it says no.
func (r Reach) Within(limit Reach) bool {
	if r.ByPolicy != limit.ByPolicy || !r.Places.within(limit.Places) {
		return false
	}
	for _, b := range r.Bindings {
		for _, port := range b.Ports {
			if !slices.ContainsFunc(limit.Bindings, func(wide Binding) bool { return slices.Contains(wide.Ports, port) && wide.covers(b) }) {
				return false
			}
		}
	}
	return true
}

func (p Places) within(limit Places) bool {
	fits := func(place, allowed string) bool { return place == "" || place == allowed }
	return limit.Anywhere || !p.Anywhere && (p.Header == "authorization" || fits(p.Header, limit.Header)) &&
		fits(p.QueryParam, limit.QueryParam) && fits(p.PathTemplate, limit.PathTemplate)
}

func (b Binding) covers(narrow Binding) bool {
	wideHost, _ := pattern.ParseHost(b.Host)
	narrowHost, _ := pattern.ParseHost(narrow.Host)
	prefix, below := strings.CutSuffix(b.Path, "**")
	pathFits := b.Path == "" || b.Path == narrow.Path || b.Path == "/**" ||
		below && !isGlob(prefix) && strings.HasPrefix(narrow.Path, prefix)
	return surelyCovers(wideHost, narrowHost) && pathFits && (b.InBodies || !narrow.InBodies) && (b.InMessages || !narrow.InMessages) &&
		(len(b.AllowedIPs) == 0 || slices.Equal(sortedSet(b.AllowedIPs), sortedSet(narrow.AllowedIPs)))
}
