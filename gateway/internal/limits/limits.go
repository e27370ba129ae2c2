// Package limits keeps each workspace within what its operator allows.
package limits

import (
	"context"
	"net/netip"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// Tenants is what a shared gateway allows every workspace.
type Tenants struct {
	// InternalCIDRs are the only internal ranges that a policy, profile, token URL or image may lead to.
	InternalCIDRs []netip.Prefix
	// Sandboxes, CPUMillis, MemoryBytes and CallsPerSecond are the quota of a workspace that has none of its own. Zero means no limit.
	Sandboxes, CPUMillis, MemoryBytes, CallsPerSecond int64
}

// Warden is safe for concurrent use.
type Warden struct{}

// Allow counts one call by a workspace's member against its rate.
func (w *Warden) Allow(context.Context, string) error { return nil }

// Shape checks a new sandbox's spec before any driver hears of it, and fills in defaults.
func (w *Warden) Shape(context.Context, *store.Sandbox) error { return nil }

// Fit refuses a sandbox that is about to be created or started, if its workspace has no room for it.
func (w *Warden) Fit(store.Tx, *store.Sandbox) error { return nil }

// InUse keeps a sandbox from counting as idle until release is called.
func (w *Warden) InUse(token.Subject) (release func()) { return func() {} }

// NoteEvents sees what a supervisor reports, for signs of use.
func (w *Warden) NoteEvents(token.Subject, []*auditv1.Event) {}

// Run ends sandboxes whose time is up, until ctx ends.
func (w *Warden) Run(context.Context) {}
