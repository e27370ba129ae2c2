package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const (
	// checkLimit is the prover's default time-out, which z3 gets too.
	checkLimit = 10 * time.Second
	// A contender is run again, up to checkRounds times, while its runs on that pair have taken less than repeatFor.
	checkRounds = 11
	repeatFor   = time.Second
)

var ruleCounts = []int{10, 100, 1000}

// checker is a command, and what the first line of its output is when it is right and when it runs out of time.
type checker struct {
	argv          []string
	right, gaveUp string
}

// timing is a median, or how long it took to give up.
type timing struct {
	milliseconds float64
	answered     bool
}

// compareProver times whole processes: start, parsing, classes, solving and the replay of a witness.
func compareProver(ctx context.Context, bin string) error {
	dir, err := os.MkdirTemp("", "openshell-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	candidateFile, boundaryFile, queryFile := dir+"/candidate.yaml", dir+"/boundary.yaml", dir+"/query.smt2"
	version, err := exec.CommandContext(ctx, "z3", "--version").Output()
	if err != nil {
		return err
	}
	fmt.Printf("%s/%s, %d cores, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), version)

	table := newTable()
	fmt.Fprintln(table, "Boundary check\topenshell-prover\tz3, string theory\tRatio")
	for _, rules := range ruleCounts {
		for _, c := range []struct{ name, result, verdict string }{{"contained", "within_boundary", "unsat"}, {"violating", "exceeds_boundary", "sat"}} {
			candidate, boundary := policyPair(rules, c.name == "violating")
			if err := errors.Join(
				os.WriteFile(candidateFile, []byte(policyFile(candidate)), 0o600),
				os.WriteFile(boundaryFile, []byte(policyFile(boundary)), 0o600),
				os.WriteFile(queryFile, []byte(stringQuery(candidate, boundary)), 0o600),
			); err != nil {
				return err
			}
			ours, ourErr := checker{
				[]string{filepath.Join(bin, "openshell-prover"), "check", candidateFile, "--boundary", boundaryFile}, "result: " + c.result, "result: inconclusive",
			}.measure(ctx)
			theirs, theirErr := checker{[]string{"z3", fmt.Sprint("-T:", checkLimit.Seconds()), queryFile}, c.verdict, "timeout"}.measure(ctx)
			if err := errors.Join(ourErr, theirErr); err != nil {
				return fmt.Errorf("%d rules, %s: %w", rules, c.name, err)
			}
			fmt.Fprintf(table, "%d rules, %s\t%v\t%v\t%s\n", rules, c.name, ours, theirs, ratio(ours, theirs))
		}
	}
	return table.Flush()
}

func (c checker) measure(ctx context.Context) (timing, error) {
	var samples []float64
	for first := time.Now(); len(samples) < checkRounds && time.Since(first) < repeatFor; {
		began := time.Now()
		// The status differs with the verdict, so only the output tells a failure.
		out, err := exec.CommandContext(ctx, c.argv[0], c.argv[1:]...).CombinedOutput()
		took := milliseconds(time.Since(began))
		switch verdict, _, _ := strings.Cut(string(out), "\n"); verdict {
		case c.right:
			samples = append(samples, took)
		case c.gaveUp:
			return timing{took, false}, nil
		default:
			return timing{}, errors.Join(fmt.Errorf("%s should print %q, but printed %q", c.argv[0], c.right, out), err)
		}
	}
	return timing{median(samples), true}, nil
}

func (t timing) String() string {
	if !t.answered {
		return fmt.Sprintf("no answer after %.1f s", t.milliseconds/1000)
	}
	return fmt.Sprintf("%.0f ms", t.milliseconds)
}

func ratio(ours, theirs timing) string {
	switch {
	case !ours.answered:
		return "-"
	case !theirs.answered:
		return fmt.Sprintf("over %.0fx", theirs.milliseconds/ours.milliseconds)
	}
	return fmt.Sprintf("%.1fx", theirs.milliseconds/ours.milliseconds)
}
