// Package directory finds the replicas of a service from a list of addresses, and connects to one.
package directory

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/resolver"

	"github.com/openshell/openshell/internal/mtls"
)

const (
	scheme = "openshell"
	// DefaultRefresh is how often a name is looked up.
	DefaultRefresh = 10 * time.Second
	lookupLimit    = 3 * time.Second
	// minRefresh keeps a replica that is down from causing a flood of look-ups.
	minRefresh = time.Second
)

// Directory tells gRPC which replicas there are, each as unix:PATH or HOST@IP:PORT. Unlike gRPC's
// own DNS resolver it takes a list, and finds a new replica without waiting for an old one to fail.
type Directory struct {
	// Service is the identity that a replica must have, What is how a message names it, and Program what a person would start.
	Service, What, Program string
	Addresses              []Address
	// TLS is needed for every address that is not a Unix socket.
	TLS    mtls.Files
	Logger *slog.Logger
	// DNS and Refresh are optional.
	DNS     *net.Resolver
	Refresh time.Duration

	known atomic.Int64
}

// Known is the number of replicas at the last look-up.
func (d *Directory) Known() int { return int(d.known.Load()) }

// Scheme is for gRPC.
func (d *Directory) Scheme() string { return scheme }

// Build is for gRPC.
func (d *Directory) Build(_ resolver.Target, conn resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	ctx, stop := context.WithCancel(context.Background())
	w := watcher{stop, make(chan struct{}, 1)}
	go d.watch(ctx, conn, w.asked)
	return w, nil
}

func (d *Directory) watch(ctx context.Context, conn resolver.ClientConn, asked <-chan struct{}) {
	found := make([][]resolver.Address, len(d.Addresses))
	for ctx.Err() == nil {
		var all []resolver.Address
		var failure error
		for i, address := range d.Addresses {
			// An outage of DNS is not one of the replicas, so the last answer stands.
			if replicas, err := d.lookUp(ctx, address); err == nil {
				found[i] = replicas
			} else if failure = err; ctx.Err() == nil {
				d.Logger.Warn("cannot look up a service", "service", d.Service, "cause", err)
			}
			all = append(all, found[i]...)
		}
		d.known.Store(int64(len(all)))
		wait := cmp.Or(d.Refresh, DefaultRefresh)
		if len(all) == 0 {
			conn.ReportError(failure)
			wait = min(wait, minRefresh)
		} else {
			// It fails only for an empty list.
			_ = conn.UpdateState(resolver.State{Addresses: all})
		}
		due := time.After(wait)
		select {
		case <-ctx.Done():
		case <-time.After(min(wait, minRefresh)):
		}
		select {
		case <-ctx.Done():
		case <-due:
		case <-asked:
		}
	}
}

func (d *Directory) lookUp(ctx context.Context, address Address) (replicas []resolver.Address, err error) {
	if address.Socket != "" {
		return []resolver.Address{{Addr: address.String()}}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	ips, err := d.DNS.LookupNetIP(ctx, "ip", address.Host)
	for _, ip := range ips {
		replicas = append(replicas, resolver.Address{Addr: address.Host + "@" + netip.AddrPortFrom(ip.Unmap(), address.Port).String()})
	}
	return replicas, err
}

type watcher struct {
	stop  context.CancelFunc
	asked chan struct{}
}

// ResolveNow is called when a connection fails.
func (w watcher) ResolveNow(resolver.ResolveNowOptions) {
	select {
	case w.asked <- struct{}{}:
	default:
	}
}

func (w watcher) Close() { w.stop() }
