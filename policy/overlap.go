package policy

import (
	"cmp"
	"iter"
	"strings"

	"github.com/openshell/openshell/policy/internal/document"
	"github.com/openshell/openshell/policy/pattern"
)

// maxOverlapWork bounds the pairwise check, in steps of some ten nanoseconds.
// It takes thousands of endpoints with unlike settings under one name, or very long selectors, to reach it.
const maxOverlapWork = 40_000_000

// defaultBodyLimit is the inspection buffer of an endpoint that sets none.
const defaultBodyLimit = 65536

// A site is an endpoint prepared for comparison with others.
type site struct {
	*Endpoint
	at       *document.Path
	host     pattern.Host
	ports    []uint16
	ranges   string // allowed_ips as a canonical set
	selector *pattern.Glob
}

func newSite(at *document.Path, e *Endpoint) *site {
	ranges := make([]string, len(e.AllowedIPs))
	for i, entry := range e.AllowedIPs {
		ranges[i] = quote(entry)
		if prefix, err := ParseAllowedIP(entry); err == nil {
			ranges[i] = prefix.String()
		}
	}
	selector, _ := pattern.Selector(e.Path)
	return &site{Endpoint: e, at: at, host: e.host(), ports: sortedSet(e.Ports), ranges: strings.Join(sortedSet(ranges), " "), selector: selector}
}

// meets reports whether one connection can match both.
func (s *site) meets(other *site) bool {
	for a, b := s.ports, other.ports; len(a) > 0 && len(b) > 0; {
		switch {
		case a[0] == b[0]:
			return s.host.Overlaps(other.host)
		case a[0] < b[0]:
			a = a[1:]
		default:
			b = b[1:]
		}
	}
	return false
}

// checkOverlapsAmong refuses endpoints that one connection can match but that disagree on its treatment.
func (r *report) checkOverlapsAmong(endpoints iter.Seq2[*document.Path, *Endpoint]) {
	// Two hosts can overlap only if the literal suffix of one ends the other's.
	var sites []*site
	bySuffix, mixed := map[string][]*site{}, map[string]bool{}
	for at, e := range endpoints {
		s := newSite(at, e)
		suffix := s.host.Suffix()
		sites, bySuffix[suffix] = append(sites, s), append(bySuffix[suffix], s)
		if !s.agrees(bySuffix[suffix][0]) {
			mixed[suffix] = true
		}
	}
	work := 0
	for _, s := range sites {
		for suffix := range pattern.Suffixes(s.host.Suffix()) {
			others := bySuffix[suffix]
			if len(others) > 0 && !mixed[suffix] && s.agrees(others[0]) {
				continue
			}
			for _, other := range others {
				if other == s {
					break // later ones will come to this one
				}
				if work += 2 + len(s.ports) + len(other.ports); work > maxOverlapWork {
					r.fail(root.Key("network_policies"), "has too many endpoints under the same names to check them against each other; join them, or shorten their paths")
					return
				}
				if !s.meets(other) {
					continue
				}
				if field, remedy := s.conflict(other, &work); field != "" {
					r.fail(s.at, "overlaps %s (host %s) but differs in %s; %s", other.at, quote(other.Host), field, remedy)
					break
				}
			}
		}
	}
}

// agrees reports whether the two are alike in every setting that could conflict.
func (s *site) agrees(other *site) bool {
	return s.TLS == other.TLS && s.ranges == other.ranges && s.differsIn(other.Endpoint) == ""
}

// conflict names the first setting in which two endpoints that meet must agree and do not.
func (s *site) conflict(other *site, work *int) (field, remedy string) {
	switch {
	case s.TLS != other.TLS:
		return "tls", "give both the same value, since one connection can match both"
	case s.ranges != other.ranges:
		return "allowed_ips", "give both the same list, since one connection can match both"
	case !s.carriesSettings() || !other.carriesSettings() || pattern.Specificity(s.Path) != pattern.Specificity(other.Path):
		return "", ""
	}
	*work += 10 + len(s.Path)/4
	if field = s.differsIn(other.Endpoint); field == "" {
		return "", ""
	}
	*work += 2 * (len(s.Path) + 1) * (len(other.Path) + 1)
	if !s.selector.Overlaps(other.selector) {
		return "", ""
	}
	return field, "give both the same value, or give one a more specific path"
}

func (e *Endpoint) carriesSettings() bool {
	return e.Protocol.Inspected() || len(e.AllowedIPs) > 0 || e.TLS != "" || e.CredentialBinding != nil
}

func (e *Endpoint) differsIn(o *Endpoint) string {
	switch {
	case e.Protocol != o.Protocol:
		return "protocol"
	case cmp.Or(e.Enforcement, AuditOnly) != cmp.Or(o.Enforcement, AuditOnly):
		return "enforcement"
	case e.AllowEncodedSlash != o.AllowEncodedSlash:
		return "allow_encoded_slash"
	case e.RequestBodyCredentialRewrite != o.RequestBodyCredentialRewrite:
		return "request_body_credential_rewrite"
	case e.WebSocketCredentialRewrite != o.WebSocketCredentialRewrite:
		return "websocket_credential_rewrite"
	case e.CredentialSigning != o.CredentialSigning || e.SigningService != o.SigningService || e.SigningRegion != o.SigningRegion:
		return "credential_signing, signing_service or signing_region"
	case e.boundProvider() != o.boundProvider():
		return "credential_binding"
	case e.bodyLimits() != o.bodyLimits():
		return "max_body_bytes"
	case e.MCP.StrictNames() != o.MCP.StrictNames():
		return "mcp.strict_tool_names"
	}
	return ""
}

func (e *Endpoint) boundProvider() string {
	if e.CredentialBinding == nil {
		return ""
	}
	return e.CredentialBinding.Provider
}

// BodyLimit returns the size of the largest body that is read to judge a request to the endpoint.
func (e *Endpoint) BodyLimit() int {
	switch limits := e.bodyLimits(); e.Protocol {
	case JSONRPC:
		return limits[1]
	case MCP:
		return limits[2]
	default:
		return limits[0]
	}
}

// bodyLimits returns the limits for GraphQL, JSON-RPC and MCP.
func (e *Endpoint) bodyLimits() [3]int {
	limits := [3]int{e.GraphQLMaxBodyBytes}
	if e.JSONRPC != nil {
		limits[1] = e.JSONRPC.MaxBodyBytes
	}
	if e.MCP != nil {
		limits[2] = e.MCP.MaxBodyBytes
	}
	for i := range limits {
		limits[i] = cmp.Or(limits[i], defaultBodyLimit)
	}
	return limits
}
