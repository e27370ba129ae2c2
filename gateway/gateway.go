// Package gateway is the control plane: it serves users, keeps sandboxes' policies and
// settings, runs their life cycle through a driver, and relays their processes' streams.
//
// It is never on the path of a workload's traffic, and sandboxes keep running, under the
// policy they have, while it is away. It serves the user who runs it, on a Unix socket, or many
// on a port, as one of any number of replicas.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/gateway/internal/api"
	"github.com/openshell/openshell/gateway/internal/boundary"
	"github.com/openshell/openshell/gateway/internal/drivers"
	"github.com/openshell/openshell/gateway/internal/idle"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/lifecycle"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/preview"
	"github.com/openshell/openshell/gateway/internal/proposals"
	"github.com/openshell/openshell/gateway/internal/providers"
	"github.com/openshell/openshell/gateway/internal/replicas"
	"github.com/openshell/openshell/gateway/internal/sessions"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/egress"
	"github.com/openshell/openshell/internal/health"
	"github.com/openshell/openshell/internal/version"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	// defaultLease outlasts a restart of the gateway, and bounds how long a detach can go unheard.
	defaultLease = 5 * time.Minute
	// sharedReconnect outlasts an outage of a network or of every replica, which is no reason to end a sandbox.
	sharedReconnect = 24 * time.Hour
)

// Gateway is one gateway, which serves once.
type Gateway struct {
	db     *store.DB
	shared bool
	// replica is nil unless the database is PostgreSQL.
	replica    *replicas.Member
	journal    *journal.Journal
	hub        *sessions.Hub
	reconciler *lifecycle.Reconciler
	server     *grpc.Server
	previews   *preview.Router
	rim        *rim
	unary      underWay
	// stopped is closed when a caller or idleness asks the gateway to exit.
	stopped  <-chan struct{}
	stopping atomic.Bool
	endCalls func()
	// background ends with rim.serving and the server.
	background sync.WaitGroup
}

// Open opens the gateway's state and takes up its sandboxes.
func Open(ctx context.Context, config Config) (_ *Gateway, err error) {
	g := &Gateway{shared: config.Shared != nil}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	if config.timing == (lifecycle.Timing{}) {
		if config.timing = lifecycle.DefaultTiming(); g.shared {
			config.timing.Reconnect = sharedReconnect
		}
	}
	peers := config.peers()
	defer func() {
		if err != nil && peers.Listener != nil {
			peers.Listener.Close()
		}
	}()
	if g.db, err = config.openDatabase(ctx); err != nil {
		return nil, err
	}
	if config.DatabaseURL != "" {
		g.replica, err = replicas.Join(ctx, replicas.Config{DB: g.db, Address: peers.Address, Credentials: peers.Client, Lease: peers.Lease, Logger: config.Logger})
	}
	if err == nil {
		err = g.wire(ctx, config)
	}
	if err != nil {
		return nil, errors.Join(err, g.Close())
	}
	if peers.Listener != nil {
		g.servePeers(peers)
	}
	return g, nil
}

// peers is never nil.
func (c Config) peers() *Peers {
	if c.Shared == nil || c.Shared.Peers == nil {
		return &Peers{}
	}
	return c.Shared.Peers
}

func (c Config) previews() *Previews {
	if c.Shared == nil {
		return nil
	}
	return c.Shared.Previews
}

func (c Config) openDatabase(ctx context.Context) (*store.DB, error) {
	switch peers := c.peers(); {
	case peers.Listener != nil && (peers.Server == nil || peers.Client == nil || peers.Address == ""):
		return nil, errors.New("replicas need an address and certificates to reach each other")
	case c.DatabaseURL != "":
		return store.OpenShared(ctx, c.DatabaseURL, c.Logger)
	case peers.Listener != nil:
		return nil, errors.New("replicas need a PostgreSQL database to share; set OPENSHELL_DB_URL")
	}
	return store.Open(ctx, filepath.Join(c.StateDir, "gateway.db"))
}

// offerDrivers also returns the built-in driver's capabilities, or nil.
func (c Config) offerDrivers(ctx context.Context) (_ *drivers.Set, capabilities *driverv1.Capabilities, err error) {
	if c.Driver != nil {
		if capabilities, err = c.Driver.GetCapabilities(ctx, &driverv1.GetCapabilitiesRequest{}); err != nil {
			return nil, nil, fmt.Errorf("ask the driver what it can do: %w", err)
		}
	}
	var others []drivers.Driver
	for _, other := range c.Drivers {
		others = append(others, drivers.Driver{Name: other.Name, DriverServiceClient: other.Client, Found: other.Found})
	}
	offered, err := drivers.NewSet(drivers.Driver{Name: capabilities.GetName(), DriverServiceClient: c.Driver}, others, c.DefaultDriver)
	return offered, capabilities, err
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
	offered, capabilities, err := config.offerDrivers(ctx)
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
	keeper := &policies.Keeper{Journal: events, Home: capabilities.GetHome(), RetainLastValid: config.RetainLastValid, Prover: boundary.NewProver(config.Prover)}
	for _, prefix := range config.PublicCIDRs {
		keeper.PublicCIDRs = append(keeper.PublicCIDRs, prefix.String())
	}
	keys := &providers.Keeper{
		DB: g.db, Secrets: config.Secrets, Policies: keeper, Journal: events, Logger: config.Logger,
		Replica: g.replica, Lease: cmp.Or(config.CredentialLease, defaultLease),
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
	g.hub = sessions.NewHub(sessions.Config{
		DB: g.db, Policies: keeper, Providers: keys, Proposals: desk, Journal: events, Keyring: keyring, Warden: warden,
		Replica: g.replica, PollInterval: config.PollInterval, Logger: config.Logger,
	})
	g.rim = &rim{
		door:   door,
		idle:   idle.New(config.IdleTimeout, stop),
		logger: config.Logger, journal: events,
	}
	if config.peers().Listener != nil {
		g.rim.replica = g.replica
	}
	g.rim.serving, g.endCalls = context.WithCancel(context.Background())
	// Idleness counts from here, unless a sandbox is running.
	defer g.rim.idle.Hold()()
	g.reconciler, err = lifecycle.Start(ctx, lifecycle.Config{
		DB: g.db, Drivers: offered, Sessions: g.hub, Policies: keeper, Journal: events, Idle: g.rim.idle,
		Keyring: keyring, Replica: g.replica, OuterProxy: config.OuterProxy, Timing: config.timing, Logger: config.Logger,
	})
	if err != nil {
		return err
	}
	g.server = grpc.NewServer(g.serverOptions()...)
	// The heartbeat logs an outage.
	health.Register(g.rim.serving, g.server, health.NewMonitor(g.rim.serving, g.Ready, slog.New(slog.DiscardHandler)))
	sessionv1.RegisterSessionServiceServer(g.server, g.hub)
	api.RegisterBoundaries(g.server, g.db, keeper, config.Prover)
	calls := api.Config{
		DB: g.db, Policies: keeper, Providers: keys, Proposals: desk, Sessions: g.hub, Reconciler: g.reconciler, Journal: events,
		Drivers: offered, Timing: config.timing, Keyring: keyring, Warden: warden, Shared: config.Shared != nil,
		AllowDriverConfig: config.Shared != nil && config.Shared.Tenants.AllowDriverConfig,
		Door:              door, Status: config.status(), Info: g.info, Stop: stop, Serving: g.rim.serving,
	}
	if g.previews, err = preview.New(ctx, preview.Config{
		DB: g.db, Shared: g.shared, Public: config.previews(), Dial: calls.Dial, InUse: warden.InUse, Logger: config.Logger,
	}); err != nil {
		return err
	}
	calls.Previews = g.previews
	api.Register(g.server, calls)
	g.background.Go(func() { keys.KeepFresh(g.rim.serving) })
	g.background.Go(func() { keeper.KeepSurveying(g.rim.serving, g.db, config.Logger) })
	warden.StayUp = g.rim.idle.Hold
	g.background.Go(func() { warden.Run(g.rim.serving) })
	return nil
}

func (g *Gateway) info(ctx context.Context) (info *gatewayv1.GatewayInfo, err error) {
	info = &gatewayv1.GatewayInfo{Database: "sqlite"}
	g.rim.door.Describe(info)
	if g.replica != nil {
		info.Database = "postgresql"
		info.Replicas, err = g.replica.List(ctx)
	}
	return info, err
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

// Close releases the gateway's state. Sandboxes keep running.
func (g *Gateway) Close() error {
	g.stopping.Store(true)
	// Open may have failed before any of these was made.
	if g.previews != nil {
		g.previews.Close()
	}
	if g.reconciler != nil {
		g.reconciler.Close()
	}
	if g.server != nil {
		g.endCalls()
		g.server.Stop()
		g.background.Wait()
		g.hub.Close()
	}
	if g.journal != nil {
		g.journal.Close()
	}
	if g.replica != nil {
		g.replica.Leave()
	}
	return g.db.Close()
}
