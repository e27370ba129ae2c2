package gate

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/openshell/openshell/policy"
)

// Mode says how far the supervisor looks into a connection.
type Mode int

// The modes. The zero Mode, that of a denied connection, is the strictest.
const (
	// Inspected connections must carry HTTP, and each request is judged by the rules.
	Inspected Mode = iota
	// Parsed connections have their HTTP checked for form only; other bytes are relayed.
	Parsed
	// Opaque connections are relayed untouched.
	Opaque
)

// String returns "inspected", "parsed" or "opaque".
func (m Mode) String() string {
	switch m {
	case Parsed:
		return "parsed"
	case Opaque:
		return "opaque"
	}
	return "inspected"
}

// A Connection is a judged flow. If Decision denies it, so does every method.
type Connection struct {
	Decision policy.Decision

	mode                   Mode
	binaries               map[string]string // by rule, the pattern that matched the caller
	routes                 []*route          // the inspected endpoints that matched
	encodedSlash           bool              // for Parsed mode
	uninspectedCredentials bool              // every matching endpoint allows them
	learner                *learner          // nil unless learning may add to the rules

	// What Vet accepts.
	fixed    netip.Addr     // if valid, only this
	gateway  bool           // fixed is the host gateway
	ranges   []netip.Prefix // if any, only these
	declared bool           // internal addresses too
	public   []netip.Prefix
	floor    *policy.Floor
	// approved means that the host is named exactly, but only by an approval.
	approved bool
}

// admit builds the connection for endpoints that matched. Validation has made sure
// that they agree on tls and allowed_ips, so the first speaks for all.
func (g *Engine) admit(f Flow, matched []*endpoint, binaries map[string]string, declared bool) (*Connection, error) {
	c := &Connection{
		Decision: policy.Decision{Verdict: policy.Allow, Engine: policy.EngineOPA, Rule: matched[0].rule,
			Grant: policy.Grant{Binary: binaries[matched[0].rule], Host: matched[0].canonicalHost, Port: f.Port}},
		mode: Parsed, binaries: binaries, declared: declared, public: g.options.PublicCIDRs, floor: g.options.Floor, uninspectedCredentials: true,
	}
	for _, e := range matched {
		c.uninspectedCredentials = c.uninspectedCredentials && e.AllowUninspectedCredentials
		c.approved = c.approved || e.host.Exact() && !declared
		c.encodedSlash = c.encodedSlash || e.AllowEncodedSlash
		c.gateway = c.gateway || e.host.Exact() && g.options.HostGateway.IsValid() && policy.IsGatewayAlias(f.Host)
		if e.TLS == policy.TLSSkip || e.Protocol == policy.TCP {
			c.mode = Opaque
		}
		if e.Protocol.Inspected() {
			r, err := e.route()
			if err != nil {
				return nil, err
			}
			c.routes = append(c.routes, r)
		}
	}
	if len(c.routes) > 0 {
		c.mode = Inspected
	}
	if c.gateway {
		c.fixed = g.options.HostGateway
	} else if literal, err := netip.ParseAddr(f.Host); err == nil {
		c.fixed, c.declared = literal, true
	}
	c.Decision = c.checkWithoutLookup(f, matched[0].AllowedIPs)
	return c, nil
}

func (c *Connection) checkWithoutLookup(f Flow, allowedIPs []string) policy.Decision {
	if c.gateway {
		allowedIPs = nil // the driver's address stands in for the list
	}
	for _, entry := range allowedIPs {
		prefix, err := policy.ParseAllowedIP(entry)
		if err != nil {
			d := c.blocked(policy.CauseBrokenAllowedIPs, "invalid allowed_ips in policy: "+err.Error())
			d.Detail = "blocked: invalid allowed_ips in policy"
			return d
		}
		c.ranges = append(c.ranges, prefix)
	}
	switch {
	case policy.IsControlPlanePort(f.Port):
		return c.blocked(policy.CauseControlPlanePort, fmt.Sprintf("port %d is a blocked control-plane port, connection rejected", f.Port))
	case c.fixed.IsValid():
		return c.Vet([]netip.Addr{c.fixed})
	case policy.IsAlwaysBlockedHost(f.Host):
		return c.blocked(policy.CauseForbiddenAddress, f.Host+" resolves to always-blocked address (loopback), connection rejected")
	}
	return c.Decision
}

// Mode says how the connection's bytes are to be handled.
func (c *Connection) Mode() Mode { return c.mode }

// MayCarryCredentials reports whether the connection may go to a host that gets credentials.
func (c *Connection) MayCarryCredentials() bool {
	return c.mode == Inspected || c.uninspectedCredentials
}

// AcceptsAnyAddress reports whether Vet refuses nothing but what is always blocked.
func (c *Connection) AcceptsAnyAddress() bool {
	return c.Decision.Verdict == policy.Allow && c.declared && len(c.ranges) == 0 && !c.fixed.IsValid() && c.floor == nil
}

// HasFloor reports whether Vet applies [Options.Floor].
func (c *Connection) HasFloor() bool { return c.floor != nil }

// IsPublic reports whether an address counts as public here.
func (c *Connection) IsPublic(addr netip.Addr) bool {
	return policy.IsPublic(addr, c.public)
}

// Addr returns the address to dial when no lookup is needed: that of an IP literal
// or of the host gateway. Otherwise it returns the zero Addr.
func (c *Connection) Addr() netip.Addr { return c.fixed }

// Vet judges the addresses that the host resolved to. One bad address denies them all.
func (c *Connection) Vet(addrs []netip.Addr) policy.Decision {
	if c.Decision.Verdict != policy.Allow {
		return c.Decision
	}
	if len(addrs) == 0 {
		return c.blocked(policy.CauseForbiddenAddress, "resolves to no address, connection rejected")
	}
	for _, addr := range addrs {
		if policy.Classify(addr) != policy.AlwaysBlocked && (c.floor.Stops(addr) || c.gateway && c.floor.StopsMachine(addr)) {
			// The address is not named: a tenant has no business mapping the operator's network.
			d := c.blocked(policy.CauseForbiddenAddress, "resolves to an internal address, connection rejected; "+policy.FloorRemedy)
			d.Detail = "blocked: internal address"
			return d
		}
		if objection := c.objection(addr); objection != "" {
			return c.blocked(policy.CauseForbiddenAddress, "resolves to "+objection)
		}
	}
	if c.learner != nil {
		c.learner.public.Store(!slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return !c.IsPublic(addr) }))
	}
	return c.Decision
}

func (c *Connection) objection(addr netip.Addr) string {
	class := policy.Classify(addr)
	addr = addr.Unmap()
	within := func(p netip.Prefix) bool { return p.Contains(addr) }
	switch {
	case class == policy.AlwaysBlocked:
		return fmt.Sprintf("always-blocked address %s, connection rejected", addr)
	case c.fixed.IsValid() && addr != c.fixed:
		return fmt.Sprintf("%s and not to %s, connection rejected", addr, c.fixed)
	case len(c.ranges) > 0 && !slices.ContainsFunc(c.ranges, within):
		return fmt.Sprintf("%s which is not in allowed_ips, connection rejected", addr)
	case c.IsPublic(addr), c.gateway, c.declared, len(c.ranges) > 0:
		return ""
	case c.approved:
		return fmt.Sprintf("internal address %s, connection rejected; an approved rule reaches only public addresses, "+
			"so declare the endpoint with `openshell policy update --add-endpoint`, or add allowed_ips", addr)
	}
	return fmt.Sprintf("internal address %s, connection rejected; name the exact host in your own policy, or add allowed_ips", addr)
}

func (c *Connection) blocked(cause policy.Cause, reason string) policy.Decision {
	check := "internal address"
	switch {
	case c.gateway:
		check = "trusted-gateway check failed"
	case len(c.ranges) > 0:
		check = "allowed_ips check failed"
	case c.declared:
		check = "declared endpoint check failed"
	}
	return policy.Decision{
		Gate: policy.GateConnection, Engine: policy.EngineSSRF, Rule: c.Decision.Rule,
		Code: policy.CodeSSRFDenied, Cause: cause, Reason: reason, Detail: "blocked: " + check,
	}
}
