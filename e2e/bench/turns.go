package main

import (
	"context"
	"fmt"
	"time"

	"github.com/openshell/openshell/e2e/internal/harness"
)

// A trial does a job once, and returns how many milliseconds it took.
type trial struct {
	name string
	once func(round int) (float64, error)
}

// timed is the trial of a whole command.
func (c contender) timed(ctx context.Context, user *harness.User, argv ...string) trial {
	return trial{c.name, func(int) (float64, error) {
		began := time.Now()
		_, err := c.run(ctx, user, argv...)
		return milliseconds(time.Since(began)), err
	}}
}

// takeTurns prints the median of each trial, and returns its ratio to the first one's.
func takeTurns(title string, rounds int, trials ...trial) ([]bar, error) {
	samples := make([][]float64, len(trials))
	// Round zero warms caches, and starts the gateway.
	for round := range 1 + rounds {
		for i, t := range trials {
			took, err := t.once(round)
			if err != nil {
				return nil, err
			}
			if round > 0 {
				samples[i] = append(samples[i], took)
			}
		}
	}
	var ratios []bar
	table := newTable()
	fmt.Fprintf(table, "%s (median of %d)\t\n", title, rounds)
	for i, t := range trials {
		ratios = append(ratios, bar{t.name, median(samples[i]) / median(samples[0])})
		fmt.Fprintf(table, "%s\t%.1f ms (%.2fx)\n", t.name, median(samples[i]), ratios[i].ratio)
	}
	fmt.Fprintln(table)
	return ratios, table.Flush()
}
