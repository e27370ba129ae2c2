package proposal

import (
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

// CoveredBy reports whether a policy surely has all that the rule would add. When in doubt
// it says no, which only leaves a proposal open. A policy with the rule in it covers it.
func (r Rule) CoveredBy(p *policy.Policy) bool {
	for i := range r.Endpoints {
		wanted := &r.Endpoints[i]
		neighbours := meeting(p, wanted)
		// The most specific endpoint decides on encoded slashes, and that may be any neighbour.
		slashesPass := !slices.ContainsFunc(neighbours, func(n placed) bool { return n.Protocol.Inspected() && !n.AllowEncodedSlash })
		for _, binary := range r.Binaries {
			for _, port := range wanted.Ports {
				usable := slices.DeleteFunc(slices.Clone(neighbours), func(n placed) bool {
					return !n.lists(binary) || !slices.Contains(n.Ports, port) || !n.reaches(wanted)
				})
				if !provide(usable, wanted, slashesPass) {
					return false
				}
			}
		}
	}
	return true
}

// PartlyIn reports whether a policy surely has some one thing that the rule allows.
func (r Rule) PartlyIn(p *policy.Policy) bool {
	for _, e := range r.Endpoints {
		requests := [][]policy.Matcher{nil}
		if allows := e.Allows(); len(allows) > 0 {
			requests = slices.Collect(slices.Chunk(allows, 1))
		}
		for _, request := range requests {
			for ports := range slices.Chunk(e.Ports, 1) {
				for binaries := range slices.Chunk(r.Binaries, 1) {
					part := e
					part.Ports, part.Access, part.Allow = ports, "", request
					if (Rule{Rule: policy.Rule{Binaries: binaries, Endpoints: []policy.Endpoint{part}}}).CoveredBy(p) {
						return true
					}
				}
			}
		}
	}
	return false
}

func (n placed) lists(wanted policy.Binary) bool {
	return slices.ContainsFunc(n.binaries, func(have policy.Binary) bool {
		if have == wanted || have.Path == "/**" {
			return true
		}
		glob, err := pattern.Binary(have.Path)
		return err == nil && !strings.Contains(wanted.Path, "*") && glob.Match(wanted.Path)
	})
}

// reaches is for an endpoint that meets the wanted one.
func (n placed) reaches(wanted *policy.Endpoint) bool {
	sameRanges := slices.Equal(slices.Sorted(slices.Values(n.AllowedIPs)), slices.Sorted(slices.Values(wanted.AllowedIPs)))
	return (n.Host == wanted.Host || hostOf(wanted).Exact()) && (len(wanted.AllowedIPs) == 0 || sameRanges)
}

// provide reports whether the endpoints, which one connection matches, allow what the wanted one does.
func provide(usable []placed, wanted *policy.Endpoint, slashesPass bool) bool {
	if wanted.AllowEncodedSlash && !slices.ContainsFunc(usable, func(n placed) bool { return n.AllowEncodedSlash && (slashesPass || n.Path == wanted.Path) }) {
		return false
	}
	if wanted.MCP.AllowsAll() && !slices.ContainsFunc(usable, func(n placed) bool { return n.MCP.AllowsAll() && n.Path == wanted.Path }) {
		return false
	}
	for _, m := range wanted.Allows() {
		if !slices.ContainsFunc(usable, func(n placed) bool { return n.allows(wanted, m) }) {
			return false
		}
	}
	return len(usable) > 0
}

func (n placed) allows(wanted *policy.Endpoint, m policy.Matcher) bool {
	if n.Protocol != wanted.Protocol || n.Path != wanted.Path && !coversPath(pattern.Selector, n.Path, m.Path) {
		return false
	}
	return slices.ContainsFunc(n.Allows(), func(have policy.Matcher) bool {
		methodFits := have.Method == "*" || have.Method == m.Method || have.Method == http.MethodGet && m.Method == http.MethodHead
		return reflect.DeepEqual(have, m) || have.Path != "" && methodFits && len(have.Query) == 0 && m.Path != "" && coversPath(pattern.Path, have.Path, m.Path)
	})
}

// coversPath reports whether a pattern surely matches every path that the wanted glob does.
func coversPath(compile func(string) (*pattern.Glob, error), have, wanted string) bool {
	if have == "" || have == "**" || have == "/**" {
		return true
	}
	wide, wideErr := compile(have)
	narrow, narrowErr := pattern.Path(wanted)
	if wideErr != nil || narrowErr != nil {
		return false
	}
	if len(narrow.Steps()) == 0 {
		return wide.Match(wanted)
	}
	stem, below := strings.CutSuffix(have, "/**")
	return have == wanted || below && globEscaper.Replace(stem) == stem && strings.HasPrefix(narrow.Prefix(), stem+"/")
}

// Widens returns a host and port at which the rule meets an endpoint that a policy enforces, or "".
func (r Rule) Widens(p *policy.Policy) string {
	for i := range r.Endpoints {
		for _, n := range meeting(p, &r.Endpoints[i]) {
			if enforces(n.Endpoint) {
				shared := slices.IndexFunc(n.Ports, func(port uint16) bool { return slices.Contains(r.Endpoints[i].Ports, port) })
				return authority(n.Host, n.Ports[shared])
			}
		}
	}
	return ""
}
