package gate_test

import (
	"encoding/json"
	"net/netip"
	"os"
	"testing"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

func TestDecisionCases(t *testing.T) {
	data, err := os.ReadFile("testdata/decisions.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Name, Policy, Expect, Why string
		Gate                      policy.Gate
		Request                   struct {
			gate.Flow
			IP           netip.Addr
			Method, Path string
		}
	}
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			p, _, err := policy.Parse("case.yaml", []byte(c.Policy))
			if (err != nil) != (c.Expect == "invalid_policy") {
				t.Fatalf("want %s (%s), and Parse gave: %v", c.Expect, c.Why, err)
			}
			if err != nil {
				t.Log(err)
				return
			}
			d, err := gate.Explain(t.Context(), p, gate.Query(c.Request))
			if err != nil || d.Verdict.String() != c.Expect || d.Gate != c.Gate || d.Reason == "" || d.Cause == policy.CauseError {
				t.Errorf("got %+v, %v; want %s at gate %q: %s", d, err, c.Expect, c.Gate, c.Why)
			}
		})
	}
}
