package z3

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/internal/testenv"
	"github.com/openshell/openshell/prover-svc/internal/logic"
)

func newSolver(t *testing.T) *Solver {
	s, err := New()
	if err != nil {
		testenv.Unavailable(t, "%v", err)
	}
	t.Cleanup(s.Close)
	return s
}

func TestSolveMatchesATruthTable(t *testing.T) {
	const variables = 4
	s := newSolver(t)
	rapid.Check(t, func(t *rapid.T) {
		c := logic.New()
		var literals []logic.Term
		for range variables {
			flag := c.Flag()
			literals = append(literals, flag, flag.Not())
		}
		goal := logic.True
		for _, clause := range rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(literals), 1, 3), 0, 16).Draw(t, "clauses") {
			goal = c.And(goal, c.Or(clause...))
		}
		possible := false
		for bits := range 1 << variables {
			a := make(logic.Assignment, c.Nodes())
			for i := range variables {
				a[1+i] = bits>>i&1 == 1
			}
			c.Evaluate(a)
			possible = possible || a.Holds(goal)
		}
		if a, err := s.Solve(t.Context(), c, goal); err != nil || (a != nil) != possible || possible && !a.Holds(goal) {
			t.Fatalf("got %v and %v, though possible is %t", a, err, possible)
		}
	})
}

// pigeons says that each has a hole of its own, with one hole too few. Refuting that takes a solver ages.
func pigeons(c *logic.Circuit, holes int) logic.Term {
	var terms []logic.Term
	var placed []*logic.Choice
	for range holes + 1 {
		pigeon := c.Choice(holes)
		for _, other := range placed {
			for hole := range holes {
				terms = append(terms, c.And(pigeon.In(hole), other.In(hole)).Not())
			}
		}
		placed = append(placed, pigeon)
	}
	return c.And(terms...)
}

func TestADeadlineStopsTheSolverAndIsNoProof(t *testing.T) {
	s, c := newSolver(t), logic.New()
	goal := pigeons(c, 20)
	s.Warm()
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if a, err := s.Solve(ctx, c, goal); a != nil || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v and %v", a, err)
	}
	if _, err := newSolver(t).Solve(ctx, c, logic.False); err == nil {
		t.Error("a question was answered after the deadline")
	}
}

func TestAFailureToLoadNamesItsRemedyAndIsNotKept(t *testing.T) {
	newSolver(t)
	for library, cause := range map[string]string{filepath.Join(t.TempDir(), "absent.so"): "absent.so", "libm.so.6": "some other library"} {
		t.Run(cause, func(t *testing.T) {
			t.Setenv(LibraryVariable, library)
			if err := Load(); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "libz3-4") {
				t.Errorf("got %v", err)
			}
		})
	}
	if err := Load(); err != nil {
		t.Error(err)
	}
}
