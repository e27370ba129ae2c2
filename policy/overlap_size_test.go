package policy_test

import (
	"strings"
	"testing"

	"github.com/openshell/openshell/policy"
)

func TestEndpointsWithLikeSettingsAreNotComparedInPairs(t *testing.T) {
	alike := repeat(4000, "{"+api+", protocol: rest, access: full, path: /v%d/**},")
	if _, _, err := policy.Parse("p.yaml", []byte(withRules("a: {endpoints: ["+alike+"]}"))); err != nil {
		t.Fatal(err)
	}
	few, _, _ := strings.Cut(alike, "{"+api+", protocol: rest, access: full, path: /v9/**},")
	const odd = "{host: '*.example.com', port: 443, tls: skip},"
	for _, endpoints := range []string{few + odd, odd + few} {
		_, _, err := policy.Parse("p.yaml", []byte(withRules("a: {endpoints: ["+endpoints+"]}")))
		wantError(t, err, "differs in tls")
	}
}
