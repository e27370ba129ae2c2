// Package gateway is the control plane: it serves users, keeps sandboxes' policies and
// settings, runs their life cycle through a driver, and relays their processes' streams.
//
// It is never on the path of a workload's traffic, and sandboxes keep running, under the
// policy they have, while it is away. It serves only the user who runs it, on a Unix socket.
package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/gateway/internal/api"
	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/drivers"
	"github.com/openshell/openshell/gateway/internal/idle"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/lifecycle"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/proposals"
	"github.com/openshell/openshell/gateway/internal/providers"
	"github.com/openshell/openshell/gateway/internal/sessions"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/egress"
	"github.com/openshell/openshell/internal/telemetry"
	"github.com/openshell/openshell/internal/version"
	"github.com/openshell/openshell/policy"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	// maxRequestBytes holds the largest policy file and the rest of its request.
	maxRequestBytes = policy.MaxDocumentBytes + 4<<20
	// windowBytes is how much of a stream is held for a reader that has fallen behind.
	windowBytes = 1 << 20
	// lastReplyWait lets calls under way answer, StopGateway among them, before connections are cut.
	lastReplyWait = 500 * time.Millisecond
	// defaultLease outlasts a restart of the gateway, and bounds how long a detach can go unheard.
	defaultLease = 5 * time.Minute
)

// Gateway is one gateway, which serves once.
type Gateway struct {
	db         *store.DB
	shared     bool
	journal    *journal.Journal
	reconciler *lifecycle.Reconciler
	server     *grpc.Server
	rim        *rim
	// stopped is closed when a caller or idleness asks the gateway to exit.
	stopped  <-chan struct{}
	endCalls func()
	// background ends with rim.serving and the server.
	background sync.WaitGroup
}

// Open opens the gateway's state and takes up its sandboxes.
func Open(ctx context.Context, config Config) (*Gateway, error) {
	db, err := store.Open(ctx, filepath.Join(config.StateDir, "gateway.db"))
	if err != nil {
		return nil, err
	}
	g := &Gateway{db: db, shared: config.Shared != nil}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.timing = cmp.Or(config.timing, lifecycle.DefaultTiming())
	if err := g.wire(ctx, config); err != nil {
		if g.journal != nil {
			g.journal.Close()
		}
		return nil, errors.Join(err, db.Close())
	}
	return g, nil
}

func (g *Gateway) wire(ctx context.Context, config Config) error {
	keyring, err := openKeyring(ctx, g.db, config)
	if err != nil {
		return err
	}
	outerProxy, err := egress.NewOuterProxy(config.OuterProxy)
	if err != nil {
		return err
	}
	capabilities, err := config.Driver.GetCapabilities(ctx, &driverv1.GetCapabilitiesRequest{})
	if err != nil {
		return fmt.Errorf("ask the driver what it can do: %w", err)
	}
	var others []drivers.Driver
	for _, other := range config.Drivers {
		others = append(others, drivers.Driver{Name: other.Name, DriverServiceClient: other.Client, Found: other.Found})
	}
	offered, err := drivers.NewSet(drivers.Driver{Name: capabilities.GetName(), DriverServiceClient: config.Driver}, others, config.DefaultDriver)
	if err != nil {
		return err
	}
	// The options are part of every supervisor's configuration, and may have changed.
	if err := g.db.Write(ctx, func(tx store.Tx) error { return tx.Touch(store.Global) }); err != nil {
		return err
	}
	if g.journal, err = journal.Open(ctx, g.db, config.Audit, config.Logger); err != nil {
		return err
	}
	stopped := make(chan struct{})
	stop := sync.OnceFunc(func() { close(stopped) })
	g.stopped = stopped
	events := g.journal
	keeper := &policies.Keeper{Journal: events, Home: capabilities.GetHome(), RetainLastValid: config.RetainLastValid}
	for _, prefix := range config.PublicCIDRs {
		keeper.PublicCIDRs = append(keeper.PublicCIDRs, prefix.String())
	}
	keys := &providers.Keeper{
		DB: g.db, Secrets: config.Secrets, Policies: keeper, Journal: events, Logger: config.Logger, Lease: cmp.Or(config.CredentialLease, defaultLease),
		Issuers: &providers.Issuers{
			Resolver: egress.Resolver{Lookup: egress.SystemLookup, Proxy: outerProxy}, Dialer: egress.NewDialer(egress.Config{}), PublicCIDRs: config.PublicCIDRs,
		},
	}
	warden := config.newWarden(g.db, keeper, keys)
	desk := proposals.New(proposals.Config{DB: g.db, Policies: keeper, Prover: config.Prover, PublicCIDRs: config.PublicCIDRs, Logger: config.Logger})
	door, err := config.newDoor(ctx, g.db, keyring, warden)
	if err != nil {
		return err
	}
	hub := sessions.NewHub(sessions.Config{DB: g.db, Policies: keeper, Providers: keys, Proposals: desk, Journal: events, Keyring: keyring, Warden: warden, PollInterval: config.PollInterval})
	g.rim = &rim{
		door:   door,
		idle:   idle.New(config.IdleTimeout, stop),
		logger: config.Logger, journal: events,
	}
	g.rim.serving, g.endCalls = context.WithCancel(context.Background())
	// Idleness counts from here, unless a sandbox is running.
	defer g.rim.idle.Hold()()
	g.reconciler, err = lifecycle.Start(ctx, lifecycle.Config{
		DB: g.db, Drivers: offered, Sessions: hub, Policies: keeper, Journal: events, Idle: g.rim.idle,
		Keyring: keyring, OuterProxy: config.OuterProxy, Timing: config.timing, Logger: config.Logger,
	})
	if err != nil {
		return err
	}
	g.server = grpc.NewServer(append(g.rim.options(),
		grpc.MaxRecvMsgSize(maxRequestBytes), grpc.StaticStreamWindowSize(windowBytes), grpc.StaticConnWindowSize(4*windowBytes),
		grpc.WaitForHandlers(true), telemetry.ServerOption())...)
	healthv1.RegisterHealthServer(g.server, health.NewServer())
	sessionv1.RegisterSessionServiceServer(g.server, hub)
	api.Register(g.server, api.Config{
		DB: g.db, Policies: keeper, Providers: keys, Proposals: desk, Sessions: hub, Reconciler: g.reconciler, Journal: events,
		Drivers: offered, Timing: config.timing, Keyring: keyring, Warden: warden, Shared: config.Shared != nil,
		Door: door, Status: config.status(), Stop: stop, Serving: g.rim.serving,
	})
	g.background.Go(func() { keys.KeepFresh(g.rim.serving) })
	warden.StayUp = g.rim.idle.Hold
	g.background.Go(func() { warden.Run(g.rim.serving) })
	return nil
}

func (o Options) status() *gatewayv1.GatewayStatus {
	described := &gatewayv1.GatewayStatus{
		Version: version.Current, Pid: int32(os.Getpid()),
		ConfigDeliveryMode: "push", PolicyValidationFailureMode: "fail_closed",
	}
	if o.PollInterval > 0 {
		described.ConfigDeliveryMode = "poll"
	}
	if o.RetainLastValid {
		described.PolicyValidationFailureMode = "retain_last_valid"
	}
	return described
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

// Ready returns why the gateway cannot take calls just now, or nil.
func (g *Gateway) Ready(ctx context.Context) error {
	if g.rim.serving.Err() != nil {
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
	// First, so that the streams cut below are not taken for clients that have gone.
	g.reconciler.Close()
	g.endCalls()
	defer time.AfterFunc(lastReplyWait, g.server.Stop).Stop()
	g.server.GracefulStop()
	if err := <-failed; !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// AlsoServe answers calls on a further listener for as long as the gateway serves. It returns at once.
func (g *Gateway) AlsoServe(listener *net.UnixListener) {
	g.background.Go(func() {
		if err := g.server.Serve(listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			g.rim.logger.Error("cannot serve on a socket any more", "error", err)
		}
	})
}

// Close releases the gateway's state. Sandboxes keep running.
func (g *Gateway) Close() error {
	g.reconciler.Close()
	g.endCalls()
	g.server.Stop()
	g.background.Wait()
	g.journal.Close()
	return g.db.Close()
}
