package check

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/openshell/openshell/internal/testenv"
	"github.com/openshell/openshell/policy"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

const (
	commandTimeout = 10 * time.Second
	// These are in percent. A sample of the pairs may fall a little short by chance.
	decidedOfAll, decidedOfSample = 95, 90
)

type corpusPolicy struct {
	Document
	*policy.Policy
}

// corpus returns public policies, which are not ours to ship.
func corpus(t *testing.T) (policies []corpusPolicy) {
	paths, err := filepath.Glob(filepath.Join(testenv.Dir(t, "OPENSHELL_TEST_CORPUS"), "policies", "*.yaml"))
	if err != nil || len(paths) < 2 {
		t.Fatalf("the corpus has %d policies: %v", len(paths), err)
	}
	needZ3(t)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		p, err := policy.ParseEffective(path, text)
		if err != nil {
			t.Fatal(err)
		}
		policies = append(policies, corpusPolicy{Document{filepath.Base(path), text}, p})
	}
	return policies
}

func checkInTime(t *testing.T, candidate, boundary Document) *proverv1.BoundaryReport {
	ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
	defer cancel()
	return BoundaryOf(ctx, candidate, boundary, nil)
}

func TestEveryCorpusPolicyIsWithinItself(t *testing.T) {
	t.Parallel()
	for _, p := range corpus(t) {
		if report := checkInTime(t, p.Document, p.Document); report.GetResult() != proverv1.BoundaryReport_RESULT_WITHIN_BOUNDARY {
			t.Errorf("%s: %v", p.Name, report)
		}
	}
}

func TestCorpusPairsAreDecided(t *testing.T) {
	t.Parallel()
	policies := slices.DeleteFunc(corpus(t), func(p corpusPolicy) bool { return len(p.Middlewares) > 0 })
	t.Run("whole", func(t *testing.T) { wantDecided(t, policies) })
	// Many pairs differ in their files, and so never get as far as the solver.
	t.Run("network only", func(t *testing.T) {
		for i, p := range policies {
			policies[i].Text = (&policy.Policy{Version: 1, Rules: p.Rules}).YAML()
		}
		wantDecided(t, policies)
	})
}

func wantDecided(t *testing.T, policies []corpusPolicy) {
	var pairs [][2]Document
	for _, candidate := range policies {
		for _, boundary := range policies {
			if candidate.Name != boundary.Name {
				pairs = append(pairs, [2]Document{candidate.Document, boundary.Document})
			}
		}
	}
	newDice(1).Shuffle(len(pairs), func(i, j int) { pairs[i], pairs[j] = pairs[j], pairs[i] })
	percent := decidedOfAll
	if pairCount(t) < len(pairs) {
		pairs, percent = pairs[:pairCount(t)], decidedOfSample
	}
	outcomes, decided, slowest := map[string]int{}, 0, time.Duration(0)
	for _, pair := range pairs {
		began := time.Now()
		report := checkInTime(t, pair[0], pair[1])
		slowest = max(slowest, time.Since(began))
		outcomes[outcome(report)]++
		switch report.GetReasonCode() {
		case "":
			decided++
		case codeInvalidInput, codeInvalidWitness:
			t.Errorf("%s in %s: %v", pair[0].Name, pair[1].Name, report)
		}
	}
	t.Logf("%d of %d pairs are decided, the slowest in %v: %#v", decided, len(pairs), slowest, outcomes)
	if 100*decided < percent*len(pairs) {
		t.Errorf("that is under %d%%", percent)
	}
}

// outcome names the result, and its domain or its cause.
func outcome(report *proverv1.BoundaryReport) string {
	if report.GetReasonCode() != "" {
		cause, _, _ := strings.Cut(report.GetReason(), ",")
		return report.GetReasonCode() + ": " + cause
	}
	if c := report.GetCounterexample(); c != nil {
		message := c.ProtoReflect()
		return fmt.Sprint("exceeds: ", message.WhichOneof(message.Descriptor().Oneofs().Get(0)).Name())
	}
	if len(report.GetAssumptions()) > 0 {
		return "within, with assumptions"
	}
	return "within"
}
