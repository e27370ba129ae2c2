package keys

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// Server is the other end of a connection.
type Server struct {
	Host  string
	Port  uint16
	Addrs []netip.Addr
}

// Destination is where one request goes.
type Destination struct {
	Server
	// Path is canonical, and has been through [Redact].
	Path string
	// Protected means verified TLS, or else an address that is not public.
	Protected bool
	// Opaque means that the policy does not have this traffic looked into, so it gets no key.
	Opaque bool
}

type reach struct {
	*sessionv1.Reach
	bindings []binding
}

type binding struct {
	host                 pattern.Host
	ports                []uint32
	selector             *pattern.Glob
	ranges               []string
	inBodies, inMessages bool
}

// compileReaches leaves out a binding that it cannot read, which only narrows the key.
func compileReaches(sources []*sessionv1.Reach) []reach {
	reaches := make([]reach, len(sources))
	for i, source := range sources {
		reaches[i].Reach = source
		for _, b := range source.GetBindings() {
			host, hostErr := pattern.ParseHost(b.GetHost())
			selector, pathErr := pattern.Selector(b.GetPath())
			if hostErr == nil && pathErr == nil {
				reaches[i].bindings = append(reaches[i].bindings, binding{host, b.GetPorts(), selector, b.GetAllowedIps(), b.GetInBodies(), b.GetInMessages()})
			}
		}
	}
	return reaches
}

func (b binding) serves(server Server) bool {
	if !slices.Contains(b.ports, uint32(server.Port)) {
		return false
	}
	// Most bindings name the very host, which then needs no parsing.
	if !b.host.Exact() || b.host.String() != server.Host {
		if host, err := pattern.ParseHost(server.Host); err != nil || !host.Exact() || !b.host.Overlaps(host) {
			return false
		}
	}
	if len(b.ranges) == 0 {
		return b.host.String() != ""
	}
	outside := func(addr netip.Addr) bool {
		return !slices.ContainsFunc(b.ranges, func(entry string) bool {
			prefix, err := policy.ParseAllowedIP(entry)
			return err == nil && prefix.Contains(addr)
		})
	}
	return len(server.Addrs) > 0 && !slices.ContainsFunc(server.Addrs, outside)
}

// knownTo reports whether the key may go, or may once have gone, to the server.
func knownTo(reaches []reach, server Server) bool {
	return slices.ContainsFunc(reaches, func(r reach) bool {
		return slices.ContainsFunc(r.bindings, func(b binding) bool { return b.serves(server) })
	})
}

func (k *key) reachesTo(to Destination) bool {
	return k.boundBy(func(b binding) bool { return b.serves(to.Server) && b.selector.Match(to.Path) })
}

// boundBy needs a fitting binding in each reach that has bindings, and one such reach at least.
func (k *key) boundBy(fits func(binding) bool) (bound bool) {
	for _, r := range k.reaches {
		if !r.GetAnyDestination() {
			if bound = slices.ContainsFunc(r.bindings, fits); !bound {
				return false
			}
		}
	}
	return bound
}

// place is one part of a request.
type place struct {
	kind string
	// name is the header's or parameter's. For the path, it is all that comes before the placeholder.
	name string
	// byUser says that a user's own rule, and not a profile's, asks for keys in this body or message.
	byUser bool
}

const (
	inHeader  = "header"
	inQuery   = "query parameter"
	inPath    = "path"
	inBody    = "body"
	inMessage = "message"
)

func (k *key) mayGoIn(p place, to Destination) bool {
	if p.kind == inBody || p.kind == inMessage {
		return p.byUser || k.boundBy(func(b binding) bool {
			asks := p.kind == inBody && b.inBodies || p.kind == inMessage && b.inMessages
			return asks && b.serves(to.Server) && b.selector.Match(to.Path)
		})
	}
	return !slices.ContainsFunc(k.reaches, func(r reach) bool { return !r.GetAnywhere() && !r.names(p) })
}

func (r reach) names(p place) bool {
	switch p.kind {
	case inHeader:
		return strings.EqualFold(p.name, "Authorization") || strings.EqualFold(p.name, r.GetHeader())
	case inQuery:
		return p.name != "" && p.name == r.GetQueryParam()
	}
	before, _, named := strings.Cut(r.GetPathTemplate(), policy.CredentialSlot)
	return named && p.name == "/"+strings.TrimPrefix(before, "/")
}
