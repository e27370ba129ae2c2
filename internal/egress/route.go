// Package egress is the only code in a supervisor or gateway that reaches the network.
// It dials nothing but a [Route], and a Route exists only once its addresses were vetted.
package egress

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/openshell/openshell/policy"
)

const (
	lookupTimeout = 10 * time.Second
	// maxAddresses bounds how many of a name's addresses are tried. All are vetted.
	maxAddresses = 16
)

// Lookup returns a name's addresses, best first.
type Lookup func(ctx context.Context, host string) ([]netip.Addr, error)

// SystemLookup resolves names as the host does.
func SystemLookup(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

// Resolver makes routes.
type Resolver struct {
	Lookup Lookup
	Proxy  *OuterProxy
}

// Check is the address check for one destination.
type Check interface {
	Vet([]netip.Addr) policy.Decision
	// AcceptsAnyAddress reports whether Vet refuses only what is always blocked.
	AcceptsAnyAddress() bool
	// HasFloor reports whether a [policy.Floor] is part of Vet. That is never left to an outer proxy.
	HasFloor() bool
}

// NamedHost is the address check for a host that is reached for being named, not by a rule.
type NamedHost struct{ Floor *policy.Floor }

// AcceptsAnyAddress implements [Check].
func (h NamedHost) AcceptsAnyAddress() bool { return h.Floor == nil }

// HasFloor implements [Check].
func (h NamedHost) HasFloor() bool { return h.Floor != nil }

// Vet implements [Check].
func (h NamedHost) Vet(addrs []netip.Addr) policy.Decision {
	if slices.ContainsFunc(addrs, func(addr netip.Addr) bool {
		return policy.Classify(addr) == policy.AlwaysBlocked || h.Floor.Stops(addr)
	}) {
		return policy.Decision{}
	}
	return policy.Decision{Verdict: policy.Allow}
}

// Route is a destination whose addresses passed the address check.
type Route struct {
	host  string
	port  uint16
	addrs []netip.Addr
	proxy *url.URL
	// byName lets the outer proxy resolve the host. Most insist on that, and it is safe
	// enough where no class of address matters but those that any proxy must guard.
	byName bool
	// key is equal for routes that may share an upstream connection.
	key string
}

// Resolve looks a host up and has its addresses checked. It returns a route, a denial or an error.
func (r Resolver) Resolve(ctx context.Context, host string, port uint16, check Check) (*Route, policy.Decision, error) {
	route := &Route{host: host, port: port, proxy: r.Proxy.via(host, port)}
	lookup := r.Lookup
	// A driver has said where this machine is, which neither a name server nor an outer proxy knows.
	if fixed, ok := check.(interface{ Addr() netip.Addr }); ok && policy.IsGatewayAlias(host) && fixed.Addr().IsValid() {
		route.proxy = nil
		lookup = func(context.Context, string) ([]netip.Addr, error) { return []netip.Addr{fixed.Addr()}, nil }
	}
	route.byName = route.proxy != nil && r.Proxy.mayResolve(check)
	addrs, err := addresses(ctx, lookup, host)
	// Behind a proxy, outside names often do not resolve at all.
	if err != nil && !route.byName {
		if route.proxy != nil && check.HasFloor() {
			err = fmt.Errorf("%w; a shared gateway checks every address itself, so its operator must make the name resolve on this side of the proxy", err)
		} else if route.proxy != nil {
			err = fmt.Errorf("%w; its address must be checked, so list the exact host, or start the gateway with OPENSHELL_PROXY_RESOLVES_NAMES=true", err)
		}
		return nil, policy.Decision{}, fmt.Errorf("DNS resolution failed for %s:%d: %w", host, port, err)
	}
	if err == nil {
		if decision := check.Vet(addrs); decision.Verdict == policy.Deny {
			return nil, decision, nil
		}
	}
	route.addrs = addrs[:min(len(addrs), maxAddresses)]
	sum := sha256.Sum256(fmt.Append(nil, host, " ", port, route.byName, slices.SortedFunc(slices.Values(route.addrs), netip.Addr.Compare)))
	route.key = hex.EncodeToString(sum[:16])
	return route, policy.Decision{}, nil
}

// Recheck reports whether another check would have let the route be made, and its denial if it has one.
func (r Resolver) Recheck(route *Route, check Check) (denial *policy.Decision, holds bool) {
	if len(route.addrs) > 0 {
		if decision := check.Vet(route.addrs); decision.Verdict == policy.Deny {
			return &decision, false
		}
	}
	return nil, !route.byName || r.Proxy.mayResolve(check)
}

// Addresses returns what the host resolved to, which is nothing if only an outer proxy knows. Do not change it.
func (r *Route) Addresses() []netip.Addr { return r.addrs }

// Proxied reports whether the route leads through the outer proxy.
func (r *Route) Proxied() bool { return r.proxy != nil }

// StaysPrivate reports whether the route leads straight to addresses of which none is public.
func (r *Route) StaysPrivate(isPublic func(netip.Addr) bool) bool {
	return r.proxy == nil && !slices.ContainsFunc(r.addrs, isPublic)
}

// targets returns what to dial, or to ask the outer proxy for, best first.
func (r *Route) targets() []string {
	if r.byName {
		return []string{joinHostPort(r.host, r.port)}
	}
	targets := make([]string, len(r.addrs))
	for i, addr := range r.addrs {
		targets[i] = netip.AddrPortFrom(addr, r.port).String()
	}
	return targets
}

func addresses(ctx context.Context, lookup Lookup, host string) ([]netip.Addr, error) {
	if literal, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{literal.Unmap()}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, err := lookup(ctx, host)
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		// The workload reads this, and has no business knowing the host's name server.
		switch {
		case dnsErr.IsNotFound:
			return nil, errors.New("no such host")
		case dnsErr.IsTimeout:
			return nil, errors.New("the name server did not answer in time")
		default:
			return nil, errors.New("the name server failed or cannot be reached")
		}
	}
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, errors.New("no address")
	}
	addrs := make([]netip.Addr, len(found))
	for i, addr := range found {
		addrs[i] = addr.Unmap()
	}
	return addrs, nil
}
