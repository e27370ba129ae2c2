package classes

import (
	"slices"
	"unicode/utf8"

	"github.com/openshell/openshell/policy/pattern"
)

// An automaton is the steps of many patterns, side by side.
type automaton struct {
	steps  []step
	starts []int32
	// wide holds one character past ASCII for each run that no step tells apart.
	wide []rune

	seen  []int // by step: the round in which it was last reached
	round int
}

type step struct {
	pattern.Step
	base int32 // the step that Skip counts from
	// ends is one more than the number of the pattern that has matched here, or 0.
	ends int32
}

func newAutomaton(patterns []Pattern) (*automaton, error) {
	a := &automaton{wide: []rune{'é', beyondASCII, afterSurrogates}}
	for i, p := range patterns {
		prefix, steps, err := p.compile()
		if err != nil {
			return nil, err
		}
		a.starts = append(a.starts, int32(len(a.steps)))
		for _, c := range prefix {
			a.add(pattern.Step{On: only(c)}, 0)
		}
		base := int32(len(a.steps))
		for _, s := range steps {
			a.add(s, base)
		}
		a.steps = append(a.steps, step{ends: int32(i) + 1})
		if len(a.steps) > maxSteps {
			return nil, ErrTooLarge
		}
	}
	slices.Sort(a.wide[1:])
	a.wide, a.seen = slices.Compact(a.wide), make([]int, len(a.steps))
	return a, nil
}

// afterSurrogates starts a run of its own, since the code points before it are no characters.
const afterSurrogates = 0xE000

func (a *automaton) add(s pattern.Step, base int32) {
	a.steps = append(a.steps, step{Step: s, base: base})
	for _, span := range s.On.Ranges {
		for _, edge := range [...]rune{span.Lo, span.Hi + 1} {
			if edge > beyondASCII && utf8.ValidRune(edge) {
				a.wide = append(a.wide, edge)
			}
		}
	}
}

func (s *step) consumes(c rune) bool {
	for _, span := range s.On.Ranges {
		if span.Lo <= c && c <= span.Hi {
			return !s.On.Negated
		}
	}
	return s.On.Negated
}

// start returns the steps that are live before anything is read.
func (a *automaton) start() (live []int32) {
	a.round++
	for _, at := range a.starts {
		live = a.reach(live, at)
	}
	slices.Sort(live)
	return live
}

// advance appends to next the steps that are live once c is read.
func (a *automaton) advance(next, live []int32, c rune) []int32 {
	a.round++
	for _, at := range live {
		switch s := &a.steps[at]; {
		case !s.consumes(c):
		case s.Loop:
			next = a.reach(next, at)
		default:
			next = a.reach(next, at+1)
		}
	}
	slices.Sort(next)
	return next
}

func (a *automaton) reach(live []int32, at int32) []int32 {
	if a.seen[at] == a.round {
		return live
	}
	a.seen[at] = a.round
	s := &a.steps[at]
	if s.ends != 0 || s.On.Negated || len(s.On.Ranges) > 0 {
		live = append(live, at)
	}
	for _, to := range s.Skip {
		live = a.reach(live, s.base+int32(to))
	}
	return live
}

// named marks the characters that some live step lists. It treats all others alike.
type named struct {
	ascii [utf8.RuneSelf]bool
	wide  bool
}

func (a *automaton) named(live []int32) (n named) {
	for _, at := range live {
		for _, span := range a.steps[at].On.Ranges {
			for c := span.Lo; c <= min(span.Hi, utf8.RuneSelf-1); c++ {
				n.ascii[c] = true
			}
			n.wide = n.wide || span.Hi >= utf8.RuneSelf
		}
	}
	return n
}

// distinct appends those of the characters that need trying: the named ones, and the first of the rest.
func (a *automaton) distinct(out, characters []rune, n *named) []rune {
	triedUnnamed := false
	for _, c := range characters {
		switch {
		case c == beyondASCII && n.wide:
			out = append(out, a.wide...)
		case c != beyondASCII && c != notUTF8 && n.ascii[c]:
			out = append(out, c)
		case triedUnnamed:
		case c == beyondASCII:
			out, triedUnnamed = append(out, a.wide[0]), true
		default:
			out, triedUnnamed = append(out, c), true
		}
	}
	return out
}
