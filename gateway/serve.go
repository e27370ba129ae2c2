package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/replicas"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/bulk"
	"github.com/openshell/openshell/internal/telemetry"
	"github.com/openshell/openshell/policy"
	replicav1 "github.com/openshell/openshell/proto/openshell/replica/v1"
)

const (
	// maxRequestBytes holds the largest policy file and the rest of its request.
	maxRequestBytes = policy.MaxDocumentBytes + 4<<20
	// maxStreams bounds the calls on one connection to a shared gateway. More wait their turn.
	maxStreams = 1024
	// maxHeaderBytes holds any token that an identity provider is likely to make.
	maxHeaderBytes = 64 << 10
	// lastReplyWait lets calls under way answer, StopGateway among them, before connections are cut.
	lastReplyWait = 500 * time.Millisecond
	// drainWait is how long a shared gateway that is stopping lets calls that are not streams go on.
	drainWait = 5 * time.Second
	// streamWorkers keep their stacks from call to call, where a new goroutine would grow its own several times.
	// They limit nothing: a call that finds them all busy gets a goroutine.
	streamWorkers = 8
)

// transportOptions are for users, supervisors and other replicas alike.
func transportOptions(overNetwork bool) []grpc.ServerOption {
	options := []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxRequestBytes), grpc.StaticStreamWindowSize(replicas.WindowBytes), grpc.StaticConnWindowSize(4 * replicas.WindowBytes),
		grpc.WaitForHandlers(true), telemetry.ServerOption(),
	}
	if !overNetwork {
		return append(options, bulk.ServerOptions()...)
	}
	// A peer on a network can vanish without a word.
	return append(options,
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.MaxHeaderListSize(maxHeaderBytes))
}

func (g *Gateway) serverOptions() []grpc.ServerOption {
	options := append(g.rim.options(), transportOptions(g.shared)...)
	if !g.shared {
		return append(options, grpc.NumStreamWorkers(streamWorkers))
	}
	g.unary.ended = make(chan struct{}, 1)
	return append(options, grpc.MaxConcurrentStreams(maxStreams), grpc.ChainUnaryInterceptor(g.unary.count))
}

// servePeers answers other replicas until the gateway stops.
func (g *Gateway) servePeers(peers *Peers) {
	server := grpc.NewServer(append(transportOptions(true), grpc.Creds(peers.Server))...)
	replicav1.RegisterReplicaServiceServer(server, g.hub.ForPeers())
	context.AfterFunc(g.rim.serving, server.Stop)
	g.background.Go(func() {
		if err := server.Serve(peers.Listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			g.rim.logger.Error("cannot serve other replicas any more", "error", err)
		}
		server.Stop()
	})
}

// Serve answers calls until ctx ends, a caller stops the gateway, or it has been idle for long enough.
// It closes the listener.
func (g *Gateway) Serve(ctx context.Context, listener *net.UnixListener) error {
	return g.serve(ctx, listener)
}

// ServeTLS is Serve for a shared gateway. The configuration gives its certificate, and asks
// for a client's if users may have one, which the gateway then verifies by itself.
func (g *Gateway) ServeTLS(ctx context.Context, listener net.Listener, config *tls.Config) error {
	if !g.shared {
		return errors.Join(errors.New("only a shared gateway serves on a port"), listener.Close())
	}
	return g.serve(ctx, authz.ListenTLS(listener, config))
}

// AlsoServe answers calls on a further listener for as long as the gateway serves. It returns at once.
func (g *Gateway) AlsoServe(listener *net.UnixListener) {
	g.background.Go(func() {
		if err := g.server.Serve(listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			g.rim.logger.Error("cannot serve on a socket any more", "error", err)
		}
	})
}

// Ready returns why the gateway cannot take calls just now, or nil.
func (g *Gateway) Ready(ctx context.Context) error {
	if g.stopping.Load() {
		return errors.New("the gateway is stopping")
	}
	return g.db.Read(ctx, func(tx store.Tx) error {
		_, err := tx.ScopeState(store.Global)
		return err
	})
}

func (g *Gateway) serve(ctx context.Context, listener net.Listener) error {
	failed := make(chan error, 1)
	go func() { failed <- g.server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	case <-g.stopped:
	}
	g.stopping.Store(true)
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		// This sends new calls to the other replicas.
		g.server.GracefulStop()
	}()
	g.unary.await(drainWait)
	// First, so that the streams cut below are not taken for clients that have gone.
	g.reconciler.Close()
	g.endCalls()
	defer time.AfterFunc(lastReplyWait, g.server.Stop).Stop()
	<-drained
	if err := <-failed; !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// underWay counts calls.
type underWay struct {
	calls atomic.Int64
	ended chan struct{}
}

func (u *underWay) count(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	u.calls.Add(1)
	defer func() {
		u.calls.Add(-1)
		select {
		case u.ended <- struct{}{}:
		default:
		}
	}()
	return handler(ctx, request)
}

func (u *underWay) await(limit time.Duration) {
	for expired := time.After(limit); u.calls.Load() > 0; {
		select {
		case <-u.ended:
		case <-expired:
			return
		}
	}
}
