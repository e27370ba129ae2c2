package uplink

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/grpc/credentials"
)

// headStart is how long one try may take before the next begins beside it.
const headStart = 300 * time.Millisecond

// replicas connects to any one of a gateway's replicas. It resolves names for every connection
// and picks at random, so supervisors spread, and follow replicas that come and go.
type replicas struct {
	addresses []Address
	// roots is nil for the system's.
	roots  *x509.CertPool
	lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	// unreachable may be nil.
	unreachable func(error)

	mu      sync.Mutex
	failing bool
}

func (r *replicas) dial(ctx context.Context) (net.Conn, error) {
	conn, err := race(ctx, r.addresses, r.dialName)
	r.mu.Lock()
	news := err != nil && !r.failing && !errors.Is(ctx.Err(), context.Canceled)
	r.failing = err != nil
	r.mu.Unlock()
	if news && r.unreachable != nil {
		r.unreachable(err)
	}
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (r *replicas) dialName(ctx context.Context, address Address) (*tls.Conn, error) {
	ips, err := r.lookup(ctx, "ip", address.Host)
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{Config: &tls.Config{ServerName: address.Host, RootCAs: r.roots, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2"}}}
	return race(ctx, ips, func(ctx context.Context, ip netip.Addr) (*tls.Conn, error) {
		conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(ip.Unmap(), address.Port).String())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", address, err)
		}
		return conn.(*tls.Conn), nil
	})
}

// race tries targets in random order and returns the first connection. The handshake is part of
// a try, since the kernel still accepts connections for a replica that hangs.
func race[T any](ctx context.Context, targets []T, try func(context.Context, T) (*tls.Conn, error)) (winner *tls.Conn, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		conn *tls.Conn
		err  error
	}
	outcomes := make(chan outcome)
	waiting := rand.Perm(len(targets))[:min(len(targets), maxAddresses)]
	var failures []error
	for running := 0; running > 0 || len(waiting) > 0; {
		var next <-chan time.Time
		if len(waiting) > 0 {
			target := targets[waiting[0]]
			waiting, next = waiting[1:], time.After(headStart)
			running++
			go func() {
				conn, err := try(ctx, target)
				outcomes <- outcome{conn, err}
			}()
		}
		select {
		case <-next:
		case ended := <-outcomes:
			switch running--; {
			case ended.err != nil:
				failures = append(failures, ended.err)
			case winner != nil:
				ended.conn.NetConn().Close()
			default:
				winner, waiting = ended.conn, nil
				cancel()
			}
		}
	}
	if winner != nil {
		return winner, nil
	}
	if len(failures) == 0 {
		return nil, errors.New("the gateway's name has no address")
	}
	return nil, errors.Join(failures...)
}

// shaken tells gRPC that the dialer has done the TLS handshake.
type shaken struct {
	credentials.TransportCredentials
}

func (shaken) ClientHandshake(_ context.Context, _ string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secured, ok := conn.(*tls.Conn)
	if !ok {
		return nil, nil, errors.New("the connection to the gateway has no TLS")
	}
	return conn, credentials.TLSInfo{
		State: secured.ConnectionState(), CommonAuthInfo: credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity},
	}, nil
}

func (s shaken) Clone() credentials.TransportCredentials { return s }
