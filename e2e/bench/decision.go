package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

const decisionRounds = 51

// compareDecisions times both gates on the first flow that a new revision meets. It calls them as a
// supervisor does: through a sandbox, the cost of the connection would hide any difference.
func compareDecisions(ctx context.Context, _ *site) error {
	var policies []*policy.Policy
	sizes := []int{10, 1000}
	for _, size := range sizes {
		text := []byte("version: 1\nnetwork_policies:\n")
		for i := range size {
			text = fmt.Appendf(text, "  rule%d: {binaries: [{path: /usr/bin/curl}], endpoints: [{host: '%s.h%d.example.com', port: 443, protocol: rest, enforcement: enforce, access: read-only}]}\n",
				i, []string{"api", "*"}[i%2], i)
		}
		p, _, err := policy.Parse("policy.yaml", text)
		if err != nil {
			return err
		}
		policies = append(policies, p)
	}
	samples := make([][]float64, len(sizes))
	for round := range decisionRounds {
		for i, p := range policies {
			engine, err := gate.New(p, gate.Options{})
			if err != nil {
				return err
			}
			runtime.GC() // or the decision would pay for the loading
			flow := gate.Flow{Binary: "/usr/bin/curl", Host: fmt.Sprintf("api.h%d.example.com", sizes[i]-1-round%2), Port: 443}
			began := time.Now()
			decision := engine.Connect(ctx, flow).Request(gate.Request{Method: "GET", Target: "/v1/items"})
			samples[i] = append(samples[i], 1000*milliseconds(time.Since(began)))
			if decision.Verdict != policy.Allow {
				return fmt.Errorf("%s was refused: %s", flow.Host, decision.Reason)
			}
		}
	}
	table := newTable()
	fmt.Fprintf(table, "A first decision (median of %d)\t\n", decisionRounds)
	for i, size := range sizes {
		fmt.Fprintf(table, "%d rules\t%.0f µs (%.2fx)\n", size, median(samples[i]), median(samples[i])/median(samples[0]))
	}
	fmt.Fprintln(table)
	return table.Flush()
}
