// Package limits keeps each workspace within what its operator allows, and ends sandboxes and grants whose time is up.
//
// Quotas and deadlines are in the database, and are checked inside the transaction that depends on
// them, so any number of replicas may each have a [Warden]. Only the rate of calls is counted by each alone.
package limits

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
)

// Tenants is what a shared gateway allows every workspace.
type Tenants struct {
	// InternalCIDRs are the only internal ranges that a policy, profile, token URL or image may lead to.
	InternalCIDRs []netip.Prefix
	// ClosedCIDRs are public ranges that count as internal.
	ClosedCIDRs []netip.Prefix
	// OperatorImages are fetched as the operator would: from any address, with the driver's logins, or
	// from an engine's own store. Each is a repository, one tag of it, or a prefix that ends in '/'.
	OperatorImages []string
	// AllowDriverConfig lets a workspace's admin give settings to a driver, directly or in a template.
	AllowDriverConfig bool
	// Sandboxes, CPUMillis, MemoryBytes and CallsPerSecond are the quota of a workspace that has none of its own. Zero means no limit.
	Sandboxes, CPUMillis, MemoryBytes, CallsPerSecond int64
}

// Config is what a warden needs.
type Config struct {
	Tenants
	// Floor is nil unless the gateway is shared.
	Floor  *policy.Floor
	DB     *store.DB
	Logger *slog.Logger
	// End records the wish that a sandbox be stopped or deleted, and an event with that state.
	End func(tx store.Tx, sandbox *store.Sandbox, desired store.Desired, state, why string) error
	// Expire removes those of a sandbox's grants whose time is up, and sets its next expiry.
	Expire func(tx store.Tx, sandbox *store.Sandbox) error
}

// Warden is safe for concurrent use.
type Warden struct {
	// StayUp, if it is set before Run, keeps the gateway from exiting while a deadline is pending.
	StayUp func() (release func())

	config Config
	rates  rates
	uses   uses
}

// New returns a warden, which must also be run.
func New(config Config) *Warden {
	return &Warden{config: config, rates: rates{buckets: map[string]*bucket{}}, uses: uses{known: map[string]use{}}}
}

// Shape checks a new sandbox's spec before any driver hears of it, and fills in defaults.
func (w *Warden) Shape(ctx context.Context, sandbox *store.Sandbox) error {
	spec := sandbox.Resource.GetSpec()
	if err := w.checkApart(spec); err != nil {
		return err
	}
	if err := checkLifetimes(spec); err != nil {
		return err
	}
	return w.config.DB.Read(ctx, func(tx store.Tx) error { return w.fillLimits(tx, sandbox) })
}

// Fit refuses a sandbox that is about to be created or started, if its workspace has no room for it.
// Otherwise it starts the sandbox's clocks.
func (w *Warden) Fit(tx store.Tx, sandbox *store.Sandbox) error {
	// Its record may date from before the gateway was shared.
	if err := w.checkApart(sandbox.Resource.GetSpec()); err != nil {
		return err
	}
	if err := w.checkRoom(tx, sandbox); err != nil {
		return err
	}
	return startClocks(tx, sandbox)
}

func isNew(sandbox *store.Sandbox) bool { return sandbox.Resource.GetResourceVersion() == 0 }

// Run ends sandboxes and grants whose time is up, and follows changes to quotas, until ctx ends.
func (w *Warden) Run(ctx context.Context) {
	var others sync.WaitGroup
	others.Go(func() { w.followQuotas(ctx) })
	others.Go(func() { w.keepExpiries(ctx) })
	w.keepDeadlines(ctx)
	others.Wait()
}

// makeRoom drops entries at random until one more fits.
func makeRoom[V any](entries map[string]V, most int) {
	for key := range entries {
		if len(entries) < most {
			return
		}
		delete(entries, key)
	}
}
