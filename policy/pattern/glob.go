// Package pattern holds the pattern languages of a policy: hosts, executables,
// request paths, endpoint selectors and dotted values.
//
// A [Glob] is a literal prefix followed by a small automaton, which [Glob.Steps]
// exposes so that an analyser reasons about exactly what the matcher runs.
// Matching never backtracks: it takes at most steps × characters operations.
package pattern

import (
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaxBytes bounds a glob's text, and with it the work done per character matched.
const MaxBytes = 1024

// A Range is the characters from Lo to Hi, both included.
type Range struct{ Lo, Hi rune }

// A Class is a set of characters. The zero Class is empty.
// A byte that is not UTF-8 belongs to negated classes only.
type Class struct {
	Negated bool
	Ranges  []Range
}

func (c Class) has(r rune) bool {
	for _, span := range c.Ranges {
		if span.Lo <= r && r <= span.Hi {
			return !c.Negated
		}
	}
	return c.Negated
}

// A Step is one state of a glob's automaton. Matching starts at step 0 and
// succeeds if the text can end one past the last step.
type Step struct {
	// On is what the step consumes, moving to the next step, or staying if Loop is set.
	On   Class
	Loop bool
	// Skip lists steps, all later ones, that are reached without consuming anything.
	Skip []int
}

// A Glob is a compiled pattern. It is immutable and safe for concurrent use.
type Glob struct {
	prefix string
	steps  []Step
	open   bool // whatever follows the prefix matches
}

// Prefix returns the literal text that every match starts with.
func (g *Glob) Prefix() string { return g.prefix }

// Steps returns the automaton for what follows the prefix. Callers must not change it.
func (g *Glob) Steps() []Step { return g.steps }

// stateSet has room for every step, since no byte of a pattern makes more than one.
type stateSet [MaxBytes/64 + 1]uint64

// Match reports whether the whole of s matches.
func (g *Glob) Match(s string) bool {
	s, ok := strings.CutPrefix(s, g.prefix)
	if !ok || g.open {
		return ok
	}
	var a, b stateSet
	end := len(g.steps)
	live, next := a[:end/64+1], b[:end/64+1]
	live[0] = 1
	g.followSkips(live)
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 {
			r = -1
		}
		s = s[size:]
		if !g.consume(live, next, r) {
			return false
		}
		g.followSkips(next)
		live, next = next, live
	}
	return live[end/64]&(1<<(end%64)) != 0
}

func (g *Glob) consume(live, next []uint64, r rune) (alive bool) {
	clear(next)
	for w, word := range live {
		for ; word != 0; word &= word - 1 {
			i := w*64 + bits.TrailingZeros64(word)
			if i < len(g.steps) && g.steps[i].On.has(r) {
				to := g.steps[i].after(i)
				next[to/64] |= 1 << (to % 64)
				alive = true
			}
		}
	}
	return alive
}

func (s *Step) after(i int) int {
	if s.Loop {
		return i
	}
	return i + 1
}

// followSkips needs only one pass because skips lead forward.
func (g *Glob) followSkips(set []uint64) {
	for w := range set {
		for done := uint64(0); set[w]&^done != 0; {
			bit := bits.TrailingZeros64(set[w] &^ done)
			done |= 1 << bit
			if i := w*64 + bit; i < len(g.steps) {
				for _, to := range g.steps[i].Skip {
					set[to/64] |= 1 << (to % 64)
				}
			}
		}
	}
}

// Overlaps reports whether some text matches both globs.
func (g *Glob) Overlaps(other *Glob) bool {
	if len(g.prefix) > len(other.prefix) {
		g, other = other, g
	}
	rest, ok := strings.CutPrefix(other.prefix, g.prefix)
	if !ok {
		return false
	}
	a, b := g.steps, prepend(rest, other.steps)
	seen := make([]bool, (len(a)+1)*(len(b)+1))
	var todo [][2]int
	visit := func(i, j int) {
		if at := i*(len(b)+1) + j; !seen[at] {
			seen[at] = true
			todo = append(todo, [2]int{i, j})
		}
	}
	for visit(0, 0); len(todo) > 0; {
		i, j := todo[len(todo)-1][0], todo[len(todo)-1][1]
		todo = todo[:len(todo)-1]
		if i < len(a) {
			for _, to := range a[i].Skip {
				visit(to, j)
			}
		}
		if j < len(b) {
			for _, to := range b[j].Skip {
				visit(i, to)
			}
		}
		if i < len(a) && j < len(b) && a[i].On.meets(b[j].On) {
			visit(a[i].after(i), b[j].after(j))
		}
	}
	return seen[len(seen)-1]
}

// prepend returns an automaton that consumes literal and then runs steps.
func prepend(literal string, steps []Step) []Step {
	var out []Step
	for _, r := range literal {
		out = append(out, Step{On: only(r)})
	}
	shift := len(out)
	for _, s := range steps {
		s.Skip = slices.Clone(s.Skip)
		for i := range s.Skip {
			s.Skip[i] += shift
		}
		out = append(out, s)
	}
	return out
}

// meets reports whether two classes share a character. The smallest shared one
// starts a range or follows one, so only those are tried.
func (c Class) meets(other Class) bool {
	if c.Negated && other.Negated {
		return true
	}
	for _, ranges := range [][]Range{c.Ranges, other.Ranges} {
		for _, span := range ranges {
			if c.has(span.Lo) && other.has(span.Lo) || c.has(span.Hi+1) && other.has(span.Hi+1) {
				return true
			}
		}
	}
	return false
}
