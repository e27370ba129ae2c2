package proverpool

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/resolver"
)

const (
	scheme      = "prover"
	lookupLimit = 3 * time.Second
	// minRefresh keeps a replica that is down from causing a flood of look-ups.
	minRefresh = time.Second
)

// directory tells gRPC which replicas there are, each as unix:PATH or HOST@IP:PORT. Unlike gRPC's
// own DNS resolver it takes a list, and finds a new replica without waiting for an old one to fail.
type directory struct {
	addresses []Address
	dns       *net.Resolver
	refresh   time.Duration
	logger    *slog.Logger
	// known is the number of replicas at the last look-up.
	known atomic.Int64
}

func (d *directory) Scheme() string { return scheme }

func (d *directory) Build(_ resolver.Target, conn resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	ctx, stop := context.WithCancel(context.Background())
	w := watcher{stop, make(chan struct{}, 1)}
	go d.watch(ctx, conn, w.asked)
	return w, nil
}

func (d *directory) watch(ctx context.Context, conn resolver.ClientConn, asked <-chan struct{}) {
	found := make([][]resolver.Address, len(d.addresses))
	for ctx.Err() == nil {
		var all []resolver.Address
		var failure error
		for i, address := range d.addresses {
			// An outage of DNS is not one of the replicas, so the last answer stands.
			if replicas, err := d.lookUp(ctx, address); err == nil {
				found[i] = replicas
			} else if failure = err; ctx.Err() == nil {
				d.logger.Warn("cannot look up provers", "cause", err)
			}
			all = append(all, found[i]...)
		}
		d.known.Store(int64(len(all)))
		wait := d.refresh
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

func (d *directory) lookUp(ctx context.Context, address Address) (replicas []resolver.Address, err error) {
	if address.Socket != "" {
		return []resolver.Address{{Addr: address.String()}}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	ips, err := d.dns.LookupNetIP(ctx, "ip", address.Host)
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
