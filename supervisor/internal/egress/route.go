// Package egress is the only code in a supervisor that reaches the network.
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

// Route is a destination whose addresses passed the address check.
type Route struct {
	host  string
	port  uint16
	addrs []netip.Addr
	// key is equal for routes that may share an upstream connection.
	key string
}

// Resolve looks a host up and has vet judge its addresses. The route is nil unless vet allows them.
func Resolve(ctx context.Context, lookup Lookup, host string, port uint16, vet func([]netip.Addr) policy.Decision) (*Route, policy.Decision, error) {
	addrs, err := addresses(ctx, lookup, host)
	if err != nil {
		return nil, policy.Decision{}, fmt.Errorf("DNS resolution failed for %s:%d: %w", host, port, err)
	}
	decision := vet(addrs)
	if decision.Verdict == policy.Deny {
		return nil, decision, nil
	}
	addrs = addrs[:min(len(addrs), maxAddresses)]
	sum := sha256.Sum256(fmt.Append(nil, host, " ", port, slices.SortedFunc(slices.Values(addrs), netip.Addr.Compare)))
	return &Route{host: host, port: port, addrs: addrs, key: hex.EncodeToString(sum[:16])}, decision, nil
}

// Addresses returns what the route may dial. Do not change it.
func (r *Route) Addresses() []netip.Addr { return r.addrs }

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
