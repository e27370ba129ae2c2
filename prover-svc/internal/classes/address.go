package classes

import (
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/openshell/openshell/policy"
)

// landmarks are the ranges at whose edges [policy.Classify] changes its answer. A test keeps them in step.
const landmarks = `
	0.0.0.0/8 ::/128 127.0.0.0/8 ::1/128 169.254.0.0/16 fe80::/10 224.0.0.0/4 ff00::/8
	100.100.100.200/32 fd00:100::100:200/128 168.63.129.16/32 192.0.0.192/32 fd00:c1::a9fe:a9fe/128
	fd00:ec2::/64 fd20:ce::254/128 fd00:42::42/128 fd00:a9fe:a9fe::1/128
	10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 fc00::/7 fec0::/10 100.64.0.0/10 192.0.0.0/24 198.18.0.0/15 240.0.0.0/4
	192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 64:ff9b:1::/48 2001::/32 ::ffff:0:0/96`

// carriers are the IPv6 ranges in which an IPv4 address follows the prefix.
const carriers = `64:ff9b::/96 64:ff9b:1::/96 ::/96 ::ffff:0:0:0/96 2002::/16`

// These stand for any public address and any internal one. They are never dialled.
var (
	somePublic   = netip.AddrFrom4([4]byte{192, 88, 99, 1})
	someInternal = netip.AddrFrom4([4]byte{10, 0, 0, 1})
)

var fixedEdges = sync.OnceValue(func() (edges []netip.Addr) {
	for text := range strings.FieldsSeq(landmarks + " " + carriers) {
		landmark := netip.MustParsePrefix(text)
		edges = appendEdges(edges, landmark)
		if !landmark.Addr().Is4() {
			continue
		}
		for text := range strings.FieldsSeq(carriers) {
			carrier := netip.MustParsePrefix(text)
			image := carrier.Addr().As16()
			copy(image[carrier.Bits()/8:], landmark.Addr().AsSlice())
			edges = appendEdges(edges, netip.PrefixFrom(netip.AddrFrom16(image), carrier.Bits()+landmark.Bits()))
		}
	}
	return edges
})

// appendEdges appends the first address of p, and the first after it.
func appendEdges(edges []netip.Addr, p netip.Prefix) []netip.Addr {
	last := p.Addr().AsSlice()
	for bit := p.Bits(); bit < p.Addr().BitLen(); bit++ {
		last[bit/8] |= 0x80 >> (bit % 8)
	}
	end, _ := netip.AddrFromSlice(last)
	return append(edges, p.Addr(), end.Next())
}

// Addresses returns a member of each class of the addresses that are not always blocked.
// Two share a class if both are public or both internal, and the same lists of ranges hold them.
func Addresses(lists ...[]netip.Prefix) (members []netip.Addr) {
	trials := []netip.Addr{somePublic, someInternal}
	ranges := slices.Concat(lists...)
	for _, p := range ranges {
		trials = appendEdges(append(trials, p.Addr().Next()), p)
	}
	if len(ranges) > 0 {
		trials = append(trials, fixedEdges()...)
	}
	seen := map[string]bool{}
	for _, addr := range trials {
		class := policy.Classify(addr)
		key := []byte{byte(class)}
		for i, list := range lists {
			if Holds(list, addr) {
				key = append(key, byte(i))
			}
		}
		if class != policy.AlwaysBlocked && !addr.Is4In6() && !seen[string(key)] {
			seen[string(key)], members = true, append(members, addr)
		}
	}
	return members
}

// Holds reports whether one of the ranges has the address.
func Holds(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
}
