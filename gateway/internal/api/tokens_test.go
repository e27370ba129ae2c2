package api

import (
	"slices"
	"testing"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/identity"
)

func TestTokenHasNoScopeThatItsCreatorLacks(t *testing.T) {
	creator := authz.Principal{User: identity.User{Scoped: true, Scopes: []string{"openid", "workspace:write", "sandbox:read"}}}
	if inherited, err := tokenScopes(creator, nil); err != nil || !slices.Equal(inherited, []string{"sandbox:read", "workspace:write"}) {
		t.Errorf("got %q, %v", inherited, err)
	}
	for _, more := range []string{"sandbox:write", authz.AllScopes} {
		if _, err := tokenScopes(creator, []string{"sandbox:read", more}); !fault.ScopeNeeded.Is(err) {
			t.Errorf("%s: got %v", more, err)
		}
	}
}
