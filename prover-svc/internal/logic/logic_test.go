package logic

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// settings yields every setting of a circuit's first variables, evaluated.
func settings(c *Circuit, variables int) (all []Assignment) {
	for bits := range 1 << variables {
		a := make(Assignment, c.Nodes())
		for i := range variables {
			a[1+i] = bits>>i&1 == 1
		}
		c.Evaluate(a)
		all = append(all, a)
	}
	return all
}

func TestFoldingAndSharingKeepTheMeaning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := New()
		terms := []Term{False, True, c.Flag(), c.Flag(), c.Flag()}
		for range 12 {
			p := rapid.SliceOfN(rapid.SampledFrom(terms), 3, 3).Draw(t, "operands")
			and, or, choose := c.And(p...), c.Or(p...), c.If(p[0], p[1], p[2])
			for _, a := range settings(c, 3) {
				x, y, z := a.Holds(p[0]), a.Holds(p[1]), a.Holds(p[2])
				if a.Holds(and) != (x && y && z) || a.Holds(or) != (x || y || z) || a.Holds(choose) != (x && y || !x && z) {
					t.Fatalf("wrong for %t, %t and %t", x, y, z)
				}
			}
			terms = append(terms, and.Not(), or, choose)
		}
	})
}

func TestEverySettingOfAChoiceIsOneValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, n := New(), rapid.IntRange(1, 40).Draw(t, "n")
		choice := c.Choice(n)
		values := slices.Compact(slices.Sorted(slices.Values(rapid.SliceOf(rapid.IntRange(0, n-1)).Draw(t, "values"))))
		in, reached := choice.In(values...), map[int]bool{}
		for _, a := range settings(c, len(choice.bits)) {
			value := choice.Value(a)
			if reached[value] = true; value >= n || a.Holds(in) != slices.Contains(values, value) {
				t.Fatalf("wrong for %d", value)
			}
		}
		if len(reached) != n {
			t.Fatalf("only %v can be reached", reached)
		}
	})
}

func TestSimplifyKeepsOnlyWhatTheGoalNeeds(t *testing.T) {
	c := New()
	needed, idle, choice := c.Flag(), c.Flag(), c.Choice(8)
	goal := c.And(needed, choice.In(2, 7))
	a := settings(c, 5)[1<<5-1]
	if c.Simplify(a, goal); !a.Holds(goal) || a.Holds(idle) || choice.Value(a) != 2 {
		t.Errorf("got %v", a)
	}
}

func TestACircuitSaysWhenItIsTooLarge(t *testing.T) {
	c := New()
	var terms []Term
	for wires := 0; wires <= maxWires+1; wires += len(terms) {
		terms = append(terms, c.Flag())
		c.And(terms...)
	}
	if !errors.Is(c.Err(), ErrTooLarge) {
		t.Errorf("got %v", c.Err())
	}
}
