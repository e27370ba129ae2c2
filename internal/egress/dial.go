package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"time"

	"github.com/openshell/openshell/internal/socket"
)

const (
	dialTimeout      = 30 * time.Second
	handshakeTimeout = 30 * time.Second
	// headStart is how long an address has to itself before the next is tried too (RFC 8305).
	headStart = 250 * time.Millisecond
	// cachedSessions bounds the TLS sessions kept for resumption.
	cachedSessions = 128
)

// Config says how servers are reached. The zero value uses the host's network and roots.
type Config struct {
	Roots *x509.CertPool
	// Connect opens a TCP connection to one vetted address, or to the outer proxy.
	Connect func(ctx context.Context, to string) (net.Conn, error)
}

// Dialer opens connections along routes.
type Dialer struct {
	config   Config
	sessions tls.ClientSessionCache
	pools    pools
}

// NewDialer returns a dialer with empty pools.
// It silences package log, to which net/http quotes a server's stray bytes, keys and all.
func NewDialer(config Config) *Dialer {
	log.SetOutput(io.Discard)
	if config.Connect == nil {
		config.Connect = func(ctx context.Context, to string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", to)
		}
	}
	connect := config.Connect
	config.Connect = func(ctx context.Context, to string) (net.Conn, error) {
		conn, err := connect(ctx, to)
		return socket.Wrap(conn), err
	}
	d := &Dialer{config: config, sessions: tls.NewLRUClientSessionCache(cachedSessions)}
	d.pools = newPools(d)
	return d
}

// Dial returns a connection to the first of the route's addresses that answers.
func (d *Dialer) Dial(ctx context.Context, route *Route) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	type attempt struct {
		conn net.Conn
		err  error
	}
	results, returned := make(chan attempt), make(chan struct{})
	defer close(returned)

	connect := d.config.Connect
	if route.proxy != nil {
		connect = func(ctx context.Context, to string) (net.Conn, error) { return d.tunnel(ctx, route.proxy, to) }
	}
	targets := route.targets()
	var firstErr error
	for started, failed := 0, 0; failed < len(targets); {
		var next <-chan time.Time
		if started < len(targets) {
			go func(to string) {
				conn, err := connect(ctx, to)
				select {
				case results <- attempt{conn, err}:
				case <-returned:
					if err == nil {
						conn.Close()
					}
				}
			}(targets[started])
			started++
			next = time.After(headStart)
		}
		select {
		case <-next:
		case result := <-results:
			if result.err == nil {
				return result.conn, nil
			}
			if failed++; firstErr == nil {
				firstErr = result.err
			}
		}
	}
	return nil, firstErr
}

// DialTLS is Dial with a handshake that verifies the route's host.
func (d *Dialer) DialTLS(ctx context.Context, route *Route, protocols []string) (net.Conn, error) {
	raw, err := d.Dial(ctx, route)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(raw, &tls.Config{
		ServerName: route.host, RootCAs: d.config.Roots, NextProtos: protocols, ClientSessionCache: d.sessions,
	})
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		raw.Close()
		return nil, fmt.Errorf("TLS handshake with %s: %w", route.host, err)
	}
	return conn, nil
}
