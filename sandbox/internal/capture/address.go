package capture

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// shortSockaddrInet6 is the form without a scope id, which the kernel still accepts.
const shortSockaddrInet6 = 24

// decodeAddress reads a struct sockaddr_in or sockaddr_in6. An IPv4-mapped address stays mapped.
func decodeAddress(raw []byte) (netip.AddrPort, bool) {
	if len(raw) < unix.SizeofSockaddrInet4 {
		return netip.AddrPort{}, false
	}
	port := binary.BigEndian.Uint16(raw[2:])
	switch family := binary.NativeEndian.Uint16(raw); {
	case family == unix.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:])), port), true
	case family == unix.AF_INET6 && len(raw) >= shortSockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw[8:])), port), true
	}
	return netip.AddrPort{}, false
}

func encodeAddress(address netip.AddrPort) []byte {
	size, offset := unix.SizeofSockaddrInet6, 8
	if address.Addr().Is4() {
		size, offset = unix.SizeofSockaddrInet4, 4
	}
	raw := make([]byte, size)
	binary.NativeEndian.PutUint16(raw, uint16(familyOf(address)))
	binary.BigEndian.PutUint16(raw[2:], address.Port())
	copy(raw[offset:], address.Addr().AsSlice())
	return raw
}

func familyOf(address netip.AddrPort) int {
	if address.Addr().Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// staysInside covers the unspecified addresses too, which Linux treats as loopback.
func staysInside(address netip.AddrPort) bool {
	ip := address.Addr().Unmap()
	return ip.IsLoopback() || ip.IsUnspecified()
}

// isHosts reports whether an address that would stay inside stands for the host's own.
func isHosts(address netip.AddrPort, hostPorts []uint32) bool {
	ip := address.Addr().Unmap()
	return slices.Contains(hostPorts, uint32(address.Port())) && (ip == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || ip == netip.IPv6Loopback())
}

// unmapped returns an address from the kernel in the form in which both families compare equal.
func unmapped(address unix.Sockaddr) netip.AddrPort {
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr).Unmap(), uint16(a.Port))
	}
	return netip.AddrPort{}
}
