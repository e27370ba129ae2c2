// Package gateway is the control plane: it serves users, keeps sandboxes' policies and
// settings, runs their life cycle through a driver, and relays their processes' streams.
//
// It is never on the path of a workload's traffic, and sandboxes keep running, under the
// policy they have, while it is away. It serves only the user who runs it, on a Unix socket.
package gateway

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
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
	"github.com/openshell/openshell/internal/signing"
	"github.com/openshell/openshell/internal/telemetry"
	"github.com/openshell/openshell/internal/version"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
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

// Config is what a gateway needs.
type Config struct {
	// StateDir holds the database and the signing key. It must exist, and be owner-only.
	StateDir string
	// SocketPath is where supervisors find a listener that is given to [Gateway.Serve] or [Gateway.AlsoServe].
	// A driver may show them its folder, which should then hold nothing else.
	SocketPath string
	// Owner is how records and events name the user who runs the gateway.
	Owner string
	// Driver must answer from the start. It goes by the name in its capabilities.
	Driver driverv1.DriverServiceClient
	// Drivers are the others. None is called until a sandbox needs it.
	Drivers []NamedDriver
	// DefaultDriver is for sandboxes that name none. Empty means Driver.
	DefaultDriver string
	Audit         auditv1.AuditServiceClient
	Secrets       credstorev1.CredentialStoreServiceClient
	Prover        proverv1.ProverServiceClient
	// OuterProxy, if it is set, is the way out for sandboxes and for the refresh of keys.
	OuterProxy *sessionv1.OuterProxy
	Logger     *slog.Logger
	Options

	// timing is shortened by tests.
	timing lifecycle.Timing
}

// NamedDriver is a driver that users can choose.
type NamedDriver struct {
	Name   string
	Client driverv1.DriverServiceClient
	// Found, if it is set, says whether to list the driver just now.
	Found func() bool
}

// Options are an operator's choices. The zero value is the default.
type Options struct {
	// PollInterval, if it is not zero, has supervisors ask for changes instead of being told.
	PollInterval time.Duration
	// RetainLastValid keeps a sandbox's previous policy when a new one does not load, rather than stop its traffic.
	RetainLastValid bool
	// PublicCIDRs are internal ranges to treat as public.
	PublicCIDRs []netip.Prefix
	// IdleTimeout, if it is not zero, ends Serve after that long with no open call and no running sandbox.
	IdleTimeout time.Duration
	// CredentialLease is how long a supervisor that is cut off keeps its keys. Zero means five minutes.
	CredentialLease time.Duration
}

// Gateway is one gateway, which serves once.
type Gateway struct {
	db         *store.DB
	journal    *journal.Journal
	reconciler *lifecycle.Reconciler
	server     *grpc.Server
	rim        *rim
	// stopped ends when a caller or idleness asks the gateway to exit.
	stopped  context.Context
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
	g := &Gateway{db: db}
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
	key, err := signing.Load(filepath.Join(config.StateDir, "signing-key.json"))
	if errors.Is(err, signing.ErrDamaged) {
		return fmt.Errorf("%w, which ends running sandboxes", err)
	} else if err != nil {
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
	var stop func()
	g.stopped, stop = context.WithCancel(context.Background())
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
	desk := proposals.New(proposals.Config{DB: g.db, Policies: keeper, Prover: config.Prover, PublicCIDRs: config.PublicCIDRs, Logger: config.Logger})
	hub := sessions.NewHub(sessions.Config{DB: g.db, Policies: keeper, Providers: keys, Proposals: desk, Journal: events, PollInterval: config.PollInterval})
	g.rim = &rim{
		door:   authz.Door{DB: g.db, Key: key.Public().(ed25519.PublicKey), Owner: config.Owner},
		idle:   idle.New(config.IdleTimeout, stop),
		logger: config.Logger, journal: events,
	}
	g.rim.serving, g.endCalls = context.WithCancel(context.Background())
	// Idleness counts from here, unless a sandbox is running.
	defer g.rim.idle.Hold()()
	g.reconciler, err = lifecycle.Start(ctx, lifecycle.Config{
		DB: g.db, Drivers: offered, Sessions: hub, Policies: keeper, Journal: events, Idle: g.rim.idle,
		Key: key, Address: "unix:" + config.SocketPath, OuterProxy: config.OuterProxy, Timing: config.timing, Logger: config.Logger,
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
		Drivers: offered, Timing: config.timing,
		Status: config.status(), Stop: stop,
	})
	g.background.Go(func() { keys.KeepFresh(g.rim.serving) })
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
	failed := make(chan error, 1)
	go func() { failed <- g.server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	case <-g.stopped.Done():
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
