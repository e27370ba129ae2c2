package gateway

import (
	"slices"

	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/lifecycle"
	"github.com/openshell/openshell/gateway/internal/limits"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/proposals"
	"github.com/openshell/openshell/gateway/internal/providers"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
)

// newWarden also tells the two keepers what tenants may reach.
func (c Config) newWarden(db *store.DB, rules *policies.Keeper, keys *providers.Keeper) *limits.Warden {
	config := limits.Config{DB: db, Logger: c.Logger, End: ender{rules.Journal}.end}
	config.Expire = func(tx store.Tx, sandbox *store.Sandbox) error { return proposals.Expire(tx, rules, sandbox) }
	if c.Shared != nil {
		config.Tenants = c.Shared.Tenants
		config.Floor = &policy.Floor{Open: slices.Concat(config.InternalCIDRs, c.PublicCIDRs), Closed: config.ClosedCIDRs}
		rules.Floor, keys.Issuers.Floor = config.Floor, config.Floor
		if c.OuterProxy.GetResolvesNames() {
			c.Logger.Warn("OPENSHELL_PROXY_RESOLVES_NAMES has no effect on a shared gateway, which must check every address itself")
		}
	}
	return limits.New(config)
}

// ender does for the warden what it cannot import.
type ender struct{ journal *journal.Journal }

func (e ender) end(tx store.Tx, sandbox *store.Sandbox, desired store.Desired, state, why string) error {
	e.journal.RecordOnCommit(tx, sandbox, journal.Config(state, "gateway", nil, "the sandbox is being "+string(desired)+", since "+why))
	return lifecycle.Edit(tx, sandbox, func() error {
		if desired == store.Stopped {
			return lifecycle.Stop(sandbox)
		}
		lifecycle.Delete(sandbox, why)
		return nil
	})
}
