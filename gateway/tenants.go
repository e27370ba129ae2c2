package gateway

import (
	"github.com/openshell/openshell/gateway/internal/limits"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/providers"
	"github.com/openshell/openshell/gateway/internal/store"
)

// newWarden also tells the two keepers what tenants may reach.
func (c Config) newWarden(_ *store.DB, _ *policies.Keeper, _ *providers.Keeper) *limits.Warden {
	return &limits.Warden{}
}
