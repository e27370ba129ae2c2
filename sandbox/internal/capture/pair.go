package capture

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// pairTimeout ends a loopback handshake that the caller's socket options have stalled.
	pairTimeout = 2 * time.Second
	// backlog leaves room for a few strangers.
	backlog = 16
)

// pair connects s to a listener made for it alone, and returns the accepted end.
// It leaves O_NONBLOCK as it is, since the workload shares that flag.
func pair(s *socket) (int, error) {
	listener, address, err := listenOnce()
	if err != nil {
		return -1, err
	}
	defer unix.Close(listener)

	var mu sync.Mutex
	finished, expired := false, false
	deadline := time.AfterFunc(pairTimeout, func() {
		mu.Lock()
		defer mu.Unlock()
		if expired = !finished; expired {
			// This wakes a blocked connect or accept, and fails harmlessly otherwise.
			_, _ = unix.Shutdown(s.fd, unix.SHUT_RDWR), unix.Shutdown(listener, unix.SHUT_RDWR)
		}
	})
	defer deadline.Stop()
	accepted := -1
	if err = dial(s, address); err == nil {
		accepted, err = acceptFrom(listener, s)
	}
	mu.Lock()
	defer mu.Unlock()
	finished = true
	if expired {
		if err == nil {
			unix.Close(accepted)
		}
		return -1, unix.ETIMEDOUT
	}
	return accepted, err
}

// listenOnce picks one of many loopback addresses. A single one would run out of
// ports, as each stays taken for a minute after its connection.
func listenOnce() (int, netip.AddrPort, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, netip.AddrPort{}, err
	}
	random := rand.Uint32()
	var bound unix.Sockaddr
	if err = unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 64, byte(random >> 8), byte(random)}}); err == nil {
		err = unix.Listen(fd, backlog)
	}
	if err == nil {
		bound, err = unix.Getsockname(fd)
	}
	if err != nil {
		unix.Close(fd)
		return -1, netip.AddrPort{}, err
	}
	return fd, unmapped(bound), nil
}

// dial may return while the handshake is still under way.
func dial(s *socket, to netip.AddrPort) error {
	// Either option would defer or prevent the handshake. If one cannot be cleared, connect says so.
	_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_FASTOPEN_CONNECT, 0)
	var address unix.Sockaddr = &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	if s.family == unix.AF_INET6 {
		_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
		address = &unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())}
	}
	err := unix.Connect(s.fd, address)
	if errors.Is(err, unix.EINPROGRESS) || errors.Is(err, unix.EINTR) {
		return nil
	}
	return err
}

// acceptFrom closes the connections of other processes, which would otherwise get the caller's
// verdict. It asks both sockets afresh: the address from accept also fits an earlier,
// reset connection from the same port.
func acceptFrom(listener int, s *socket) (int, error) {
	for {
		fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.ECONNABORTED) {
			continue
		}
		if err != nil {
			return -1, err
		}
		peer, peerErr := unix.Getpeername(fd)
		own, ownErr := unix.Getsockname(s.fd)
		if peerErr == nil && ownErr == nil && unmapped(peer) == unmapped(own) {
			return fd, nil
		}
		unix.Close(fd)
	}
}
