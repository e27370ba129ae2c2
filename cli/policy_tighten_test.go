package cli

import (
	"slices"
	"testing"

	"github.com/openshell/openshell/policy"
)

func TestTheBaselineGoesWithTheLastWrittenRule(t *testing.T) {
	allowing := func(hosts ...string) *policy.Policy {
		p := &policy.Policy{Version: 1, Filesystem: &policy.Filesystem{}, Rules: map[string]policy.Rule{}}
		for _, host := range hosts {
			p.Rules[host] = policy.Rule{Binaries: []policy.Binary{{Path: "/bin/c"}}, Endpoints: []policy.Endpoint{{Host: host, Ports: []uint16{443}}}}
		}
		return p
	}
	provenance := map[policy.Grant]policy.Provenance{allowing("approved").Grants()[0]: {Origin: policy.OriginApproval}}
	for name, c := range map[string]struct {
		before, after *policy.Policy
		lost          bool
	}{
		"nothing is left":      {allowing("own"), allowing(), true},
		"an approval is left":  {allowing("own", "approved"), allowing("approved"), true},
		"a written rule stays": {allowing("own", "approved"), allowing("own"), false},
		"none was written":     {allowing("approved"), allowing(), false},
	} {
		if lost := lostBaseline(c.before, c.after, provenance); slices.Contains(lost, "/tmp") != c.lost {
			t.Errorf("%s: %v", name, lost)
		}
	}
}
