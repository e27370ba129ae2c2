// Package classes splits the values of one dimension, such as request paths, into classes.
//
// Two values share a class if the same patterns match them. [Split] walks the product of
// the patterns' automata and a [Language], so the split is exact: every value that can occur
// is in a class, and every class has a member. The number of classes can be exponential
// in the number of patterns, which is what [ErrTooLarge] is for.
package classes

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

const (
	// maxSteps bounds the patterns of one split, in characters or so.
	maxSteps = 1 << 20
	// maxWeight bounds the product automaton, in units of some ten bytes.
	maxWeight = 1 << 24
	// stateWeight is what a state weighs besides its live steps.
	stateWeight = 12
)

// ErrTooLarge means that the patterns overlap in too many ways.
var ErrTooLarge = errors.New("the patterns overlap in too many ways")

// A Partition is the classes of a language under some patterns. It is immutable.
type Partition struct {
	// Witnesses holds a shortest member of each class. Those that start alike are neighbours.
	Witnesses []string
	matching  map[Pattern][]int
}

// Matching returns, in order, the classes that p matches. It must be one of the partition's patterns.
func (p *Partition) Matching(pattern Pattern) []int {
	matching, known := p.matching[pattern]
	if !known {
		panic(fmt.Sprintf("classes: the partition was made without %+v", pattern))
	}
	return matching
}

// A state of the product is where the language and the patterns stand after some text.
type state struct {
	language int
	live     []int32
	// That text is the parent's, and one character.
	parent int
	last   rune
}

type class struct {
	text     []rune
	patterns []int32
}

type splitter struct {
	*automaton
	states  []state
	classes []class
	// Both hold keys: of states, and of the sets of patterns that make classes.
	visited, classified map[string]struct{}
	key                 []byte
	weight              int
}

// Split returns the classes of a language under the patterns.
func Split(ctx context.Context, language *Language, patterns []Pattern) (*Partition, error) {
	matching := map[Pattern][]int{}
	patterns = slices.DeleteFunc(slices.Clone(patterns), func(p Pattern) bool {
		_, repeated := matching[p]
		matching[p] = nil
		return repeated
	})
	a, err := newAutomaton(patterns)
	if err != nil {
		return nil, err
	}
	s := splitter{automaton: a, visited: map[string]struct{}{}, classified: map[string]struct{}{}}
	if err := s.explore(ctx, language.states()); err != nil {
		return nil, err
	}
	slices.SortFunc(s.classes, func(a, b class) int { return slices.CompareFunc(a.text, b.text, compareReadability) })
	partition := &Partition{matching: matching}
	for i, c := range s.classes {
		if language.backwards {
			slices.Reverse(c.text)
		}
		partition.Witnesses = append(partition.Witnesses, spell(c.text))
		for _, p := range c.patterns {
			matching[patterns[p]] = append(matching[patterns[p]], i)
		}
	}
	return partition, nil
}

// explore goes breadth first, so each class is first met at a shortest member.
func (s *splitter) explore(ctx context.Context, language []languageState) error {
	var characters []rune
	var next []int32
	s.visit(state{live: s.start()})
	for i := 0; i < len(s.states); i++ {
		from := s.states[i]
		s.states[i].live = nil
		if language[from.language].accepts {
			s.classify(i, from.live)
		}
		named := s.named(from.live)
		for _, m := range language[from.language].moves {
			characters = s.distinct(characters[:0], m.on, &named)
			for _, c := range characters {
				if s.weight > maxWeight {
					return ErrTooLarge
				}
				if err := ctx.Err(); err != nil {
					return err
				}
				next = s.advance(next[:0], from.live, c)
				s.visit(state{language: m.to, live: next, parent: i, last: c})
			}
		}
	}
	return nil
}

// isNew adds the numbers to a set, and reports whether it lacked them.
func (s *splitter) isNew(set map[string]struct{}, first int, rest []int32) bool {
	s.key = binary.AppendUvarint(s.key[:0], uint64(first))
	for _, n := range rest {
		s.key = binary.LittleEndian.AppendUint32(s.key, uint32(n))
	}
	if _, known := set[string(s.key)]; known {
		return false
	}
	set[string(s.key)] = struct{}{}
	s.weight += stateWeight + len(rest)
	return true
}

func (s *splitter) visit(to state) {
	if s.isNew(s.visited, to.language, to.live) {
		to.live = slices.Clone(to.live)
		s.states = append(s.states, to)
	}
}

func (s *splitter) classify(at int, live []int32) {
	var c class
	for _, i := range live {
		if ends := s.steps[i].ends; ends != 0 {
			c.patterns = append(c.patterns, ends-1)
		}
	}
	if !s.isNew(s.classified, 0, c.patterns) {
		return
	}
	for ; at != 0; at = s.states[at].parent {
		c.text = append(c.text, s.states[at].last)
	}
	slices.Reverse(c.text)
	s.classes, s.weight = append(s.classes, c), s.weight+len(c.text)
}

func compareReadability(a, b rune) int {
	if a == b {
		return 0
	}
	rank := func(c rune) int {
		return slices.Index(readable, min(c, beyondASCII)) + int(max(c-beyondASCII, 0))*len(readable)
	}
	return rank(a) - rank(b)
}

func spell(characters []rune) string {
	var text []byte
	for _, c := range characters {
		if c == notUTF8 {
			text = append(text, 0xFF)
		} else {
			text = utf8.AppendRune(text, c)
		}
	}
	return string(text)
}
