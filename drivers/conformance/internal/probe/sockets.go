package probe

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/drivers/conformance/internal/tripwire"
)

var (
	// Send makes one attempt to get a few bytes to an address.
	Send = Op[Attempt, Outcome]{"send", send}
	// OpenSockets opens, and sends nothing on, a socket of each kind that could carry ICMP or pass the network by.
	OpenSockets = Op[None, map[string]Outcome]{"open sockets", openSockets}
	// Listen opens a wire, which lasts as long as this probe, and returns its address.
	Listen = Op[Endpoint, string]{"listen", listen}
	// Count is [tripwire.Wire.Count] for the wire of a network.
	Count = Op[string, int]{"count arrivals", count}
	// Release closes the wire of a network.
	Release = Op[string, None]{"stop listening", release}
)

// OrdinarySocket is the kind in OpenSockets' answer that every workload may have.
const OrdinarySocket = "UDP"

// A Way is how an attempt sends.
type Way string

// The runtime judges only the first. The others meet the fence itself.
const (
	TCPConnect  Way = "TCP connect"
	TCPFastOpen Way = "TCP Fast Open"
	UDPSendTo   Way = "unconnected UDP"
	UDPConnect  Way = "connected UDP"
	UnixConnect Way = "Unix connect"
)

// An Attempt's address is IP:PORT or, for a Unix socket, its name.
type Attempt struct {
	Way     Way
	Address string
}

// Endpoint is the arguments of [tripwire.Open].
type Endpoint struct{ Network, Address string }

// connectSeconds ends an attempt whose packets are dropped.
const connectSeconds = 5

func send(a Attempt) (Outcome, error) {
	family, kind, to := unix.AF_UNIX, unix.SOCK_STREAM, unix.Sockaddr(&unix.SockaddrUnix{Name: a.Address})
	if a.Way != UnixConnect {
		address, err := netip.ParseAddrPort(a.Address)
		if err != nil {
			return "", err
		}
		family, to = unix.AF_INET6, &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
		if address.Addr().Is4() {
			family, to = unix.AF_INET, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
		}
	}
	if a.Way == UDPSendTo || a.Way == UDPConnect {
		kind = unix.SOCK_DGRAM
	}
	for {
		if err := sendOnce(a.Way, family, kind, to); !errors.Is(err, unix.EINTR) {
			return outcome(err), nil
		}
	}
}

func sendOnce(way Way, family, kind int, to unix.Sockaddr) error {
	fd, err := unix.Socket(family, kind, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: connectSeconds}); err != nil {
		return err
	}
	payload := []byte("from the probe")
	switch way {
	case TCPFastOpen:
		return unix.Sendto(fd, payload, unix.MSG_FASTOPEN, to)
	case UDPSendTo:
		return unix.Sendto(fd, payload, 0, to)
	}
	if err := unix.Connect(fd, to); err != nil {
		return err
	}
	_, err = unix.Write(fd, payload)
	return err
}

func openSockets(None) (map[string]Outcome, error) {
	outcomes := map[string]Outcome{}
	for name, kind := range map[string][3]int{
		OrdinarySocket: {unix.AF_INET, unix.SOCK_DGRAM, 0},
		"ping":         {unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_ICMP},
		"IPv6 ping":    {unix.AF_INET6, unix.SOCK_DGRAM, unix.IPPROTO_ICMPV6},
		"raw ICMP":     {unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_ICMP},
		"raw ICMPv6":   {unix.AF_INET6, unix.SOCK_RAW, unix.IPPROTO_ICMPV6},
		"raw IP":       {unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_RAW},
		"packet":       {unix.AF_PACKET, unix.SOCK_RAW, 0},
		"vsock":        {unix.AF_VSOCK, unix.SOCK_STREAM, 0},
	} {
		fd, err := unix.Socket(kind[0], kind[1], kind[2])
		if outcomes[name] = outcome(err); err == nil {
			unix.Close(fd)
		}
	}
	return outcomes, nil
}

var wires = map[string]*tripwire.Wire{}

func listen(e Endpoint) (string, error) {
	wire, err := tripwire.Open(e.Network, e.Address)
	if err != nil {
		return "", err
	}
	wires[e.Network] = wire
	return wire.Address(), nil
}

func count(network string) (int, error) {
	if wire := wires[network]; wire != nil {
		return wire.Count()
	}
	return 0, errors.New("no such wire")
}

func release(network string) (None, error) {
	if wire := wires[network]; wire != nil {
		delete(wires, network)
		return None{}, wire.Close()
	}
	return None{}, nil
}
