package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy/pattern"
)

// A Class says how far an address can be trusted. The zero Class is the strictest.
type Class int

// The address classes.
const (
	// AlwaysBlocked addresses cannot be opened by any policy.
	AlwaysBlocked Class = iota
	// Internal addresses need an exact host that a user wrote, or allowed_ips.
	Internal
	Public
)

// String returns "always-blocked", "internal" or "public".
func (c Class) String() string {
	switch c {
	case Public:
		return "public"
	case Internal:
		return "internal"
	}
	return "always-blocked"
}

type ranges []netip.Prefix

func parseRanges(texts ...string) ranges {
	list := make(ranges, len(texts))
	for i, text := range texts {
		list[i] = netip.MustParsePrefix(text)
	}
	return list
}

func (list ranges) contain(addr netip.Addr) bool {
	return slices.ContainsFunc(list, func(p netip.Prefix) bool { return p.Contains(addr) })
}

var (
	// localRanges lead to the supervisor's own machine or link.
	localRanges = parseRanges(
		"0.0.0.0/8", "::/128", // unspecified: a connection to it reaches this host
		"127.0.0.0/8", "::1/128", // loopback
		"169.254.0.0/16", "fe80::/10", // link-local, where most clouds serve metadata
		"224.0.0.0/4", "ff00::/8", // multicast
	)
	// metadataRanges are cloud metadata services outside link-local space.
	metadataRanges = parseRanges(
		"100.100.100.200/32",     // Alibaba
		"fd00:100::100:200/128",  // Alibaba
		"168.63.129.16/32",       // Azure's host agent
		"192.0.0.192/32",         // Oracle, classic
		"fd00:c1::a9fe:a9fe/128", // Oracle
		"fd00:ec2::/64",          // AWS: metadata, pod identity and its other local services
		"fd20:ce::254/128",       // Google
		"fd00:42::42/128",        // Scaleway
		"fd00:a9fe:a9fe::1/128",  // Akamai
	)
	internalRanges = parseRanges(
		"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "fec0::/10", // private
		"100.64.0.0/10",                                // carrier-grade NAT, and many VPNs
		"192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4", // protocol use, benchmarks, reserved
		"192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", // documentation
		"64:ff9b:1::/48", "2001::/32", // local NAT64 and Teredo, which lead to IPv4 hosts unseen
	)
	// These carry an IPv4 address in their last four bytes: NAT64, IPv4-compatible and translated.
	ipv4Tails = parseRanges("64:ff9b::/96", "64:ff9b:1::/96", "::/96", "::ffff:0:0:0/96")
	sixToFour = netip.MustParsePrefix("2002::/16")
)

// Classify returns the class of an address. An IPv6 address that embeds an IPv4
// one is trusted no further than that. Invalid and zoned addresses are blocked.
func Classify(addr netip.Addr) Class {
	if !addr.IsValid() || addr.Zone() != "" {
		return AlwaysBlocked
	}
	addr = addr.Unmap()
	class := Public
	switch {
	case localRanges.contain(addr) || metadataRanges.contain(addr):
		return AlwaysBlocked
	case internalRanges.contain(addr):
		class = Internal
	}
	switch b := addr.As16(); {
	case ipv4Tails.contain(addr):
		return min(class, Classify(netip.AddrFrom4([4]byte(b[12:]))))
	case sixToFour.Contains(addr):
		return Classify(netip.AddrFrom4([4]byte(b[2:6])))
	}
	return class
}

// IsPublic reports whether an address is public, or in one of the ranges that an operator treats as such.
func IsPublic(addr netip.Addr, also []netip.Prefix) bool {
	return Classify(addr) == Public || ranges(also).contain(addr.Unmap())
}

// MayBeInternal reports whether a range may hold an internal address, itself or embedded in an IPv6 one.
func MayBeInternal(prefix netip.Prefix) bool {
	return slices.ContainsFunc(internalRanges, prefix.Overlaps) || slices.ContainsFunc(ipv4Tails, prefix.Overlaps) || sixToFour.Overlaps(prefix)
}

// IsGatewayAlias reports whether a normalised host is a name of the machine that runs the sandbox.
func IsGatewayAlias(host string) bool {
	return host == "host.openshell.internal" || host == "host.containers.internal" || host == "host.docker.internal"
}

// IsControlPlanePort reports whether a port is one of etcd, the Kubernetes API or the kubelet. No rule opens those.
func IsControlPlanePort(port uint16) bool {
	return port == 2379 || port == 2380 || port == 6443 || port == 10250 || port == 10255
}

// IsAlwaysBlockedHost reports whether a normalised host is known, without a lookup, to be out of every policy's reach.
func IsAlwaysBlockedHost(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return Classify(addr) == AlwaysBlocked
	}
	return host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// ParseAllowedIP reads an entry of allowed_ips: an address or a CIDR range. It refuses one
// that touches loopback, link-local, unspecified or multicast space. A range may surround
// a metadata address, as 100.64.0.0/10 does; that address stays blocked.
func ParseAllowedIP(entry string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(entry)
	if addr, notAddr := netip.ParseAddr(entry); notAddr == nil && addr.Zone() == "" {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%s is not an IP address or a CIDR range", quote(entry))
	}
	if prefix = prefix.Masked(); prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	if slices.ContainsFunc(localRanges, prefix.Overlaps) || prefix.IsSingleIP() && Classify(prefix.Addr()) == AlwaysBlocked {
		return netip.Prefix{}, fmt.Errorf("%s includes always-blocked addresses (loopback, link-local, multicast or cloud metadata)", quote(entry))
	}
	return prefix, nil
}

// NormalizeHost returns the one spelling of a requested host: lower case, without a
// trailing dot or brackets, an IP literal in canonical form. It refuses whatever a
// resolver might read differently, such as 0x7f.1, 2130706433 or an IPv6 zone.
func NormalizeHost(host string) (string, error) {
	if host == "" || strings.Contains(host, "*") {
		return "", fmt.Errorf("host %s is not one name or address", quote(host))
	}
	parsed, err := pattern.ParseHost(host)
	if err != nil {
		return "", fmt.Errorf("host %s %w", quote(host), err)
	}
	return parsed.String(), nil
}
