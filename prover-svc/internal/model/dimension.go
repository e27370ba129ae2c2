package model

import (
	"context"
	"slices"
	"strconv"

	"github.com/openshell/openshell/prover-svc/internal/classes"
	"github.com/openshell/openshell/prover-svc/internal/logic"
)

// maxRemembered bounds the partitions that a builder keeps for later sites.
const maxRemembered = 64

// A Builder makes the spaces of one check. It is for one goroutine at a time.
type Builder struct {
	// Programs are patterns that [Space.Calling] can be asked about, besides the policies' own.
	Programs []classes.Pattern
	Approved ApprovedHosts

	partitions map[partitionKey]*classes.Partition
}

type partitionKey struct {
	language *classes.Language
	patterns string
}

func (b *Builder) split(ctx context.Context, language *classes.Language, patterns []classes.Pattern) (*classes.Partition, error) {
	var text []byte
	for _, p := range patterns {
		text = append(strconv.AppendInt(text, int64(len(p.Text)), 10), 'a'+byte(p.Dialect))
		text = append(text, p.Text...)
	}
	key := partitionKey{language, string(text)}
	if known := b.partitions[key]; known != nil {
		return known, nil
	}
	partition, err := classes.Split(ctx, language, patterns)
	if b.partitions == nil || len(b.partitions) == maxRemembered {
		b.partitions = map[partitionKey]*classes.Partition{}
	}
	b.partitions[key] = partition
	return partition, err
}

func patternsOf(dialect classes.Dialect, texts ...string) []classes.Pattern {
	patterns := make([]classes.Pattern, len(texts))
	for i, text := range texts {
		patterns[i] = classes.Pattern{Dialect: dialect, Text: text}
	}
	return patterns
}

func matching(partition *classes.Partition, patterns []classes.Pattern) (found []int) {
	for _, p := range patterns {
		found = append(found, partition.Matching(p)...)
	}
	return sortedSet(found)
}

// An option is one of some listed values.
type option[T comparable] struct {
	choice *logic.Choice
	values []T
	index  map[T]int
}

// newOption takes the values plainest first, and drops repeats.
func newOption[T comparable](c *logic.Circuit, values ...T) option[T] {
	o := option[T]{index: map[T]int{}}
	for _, v := range values {
		if _, repeated := o.index[v]; !repeated {
			o.index[v], o.values = len(o.values), append(o.values, v)
		}
	}
	o.choice = c.Choice(len(o.values))
	return o
}

func (o option[T]) is(values ...T) logic.Term {
	var indexes []int
	for _, v := range values {
		if i, listed := o.index[v]; listed {
			indexes = append(indexes, i)
		}
	}
	return o.choice.In(sortedSet(indexes)...)
}

func (o option[T]) where(holds func(T) bool) logic.Term {
	return o.is(slices.DeleteFunc(slices.Clone(o.values), func(v T) bool { return !holds(v) })...)
}

func (o option[T]) value(a logic.Assignment) T { return o.values[o.choice.Value(a)] }

// unlisted returns a text that starts with stem and is none of the texts.
func unlisted(stem string, texts []string) string {
	text := stem
	for n := 2; slices.Contains(texts, text); n++ {
		text = stem + strconv.Itoa(n)
	}
	return text
}

// A text is one value of a language.
type text struct {
	*classes.Partition
	choice *logic.Choice
	known  map[classes.Pattern]logic.Term
}

func newText(c *logic.Circuit, p *classes.Partition) text {
	return text{p, c.Choice(len(p.Witnesses)), map[classes.Pattern]logic.Term{}}
}

func (t text) matches(dialect classes.Dialect, texts ...string) logic.Term {
	patterns := patternsOf(dialect, texts...)
	if len(patterns) != 1 {
		return t.choice.In(matching(t.Partition, patterns)...)
	}
	if _, known := t.known[patterns[0]]; !known {
		t.known[patterns[0]] = t.choice.In(t.Matching(patterns[0])...)
	}
	return t.known[patterns[0]]
}

func (t text) value(a logic.Assignment) string { return t.Witnesses[t.choice.Value(a)] }

// A set is any number of values of a language.
type set struct {
	*classes.Partition
	circuit *logic.Circuit
	members []logic.Term // by class
}

func newSet(c *logic.Circuit, p *classes.Partition) set {
	s := set{Partition: p, circuit: c}
	for range p.Witnesses {
		s.members = append(s.members, c.Flag())
	}
	return s
}

func (s set) inhabited() logic.Term { return s.circuit.Or(s.members...) }

func (s set) hasAnyOf(classes []int) logic.Term {
	terms := make([]logic.Term, len(classes))
	for i, class := range classes {
		terms[i] = s.members[class]
	}
	return s.circuit.Or(terms...)
}

// some is true if a member matches one of the patterns.
func (s set) some(patterns []classes.Pattern) logic.Term {
	return s.hasAnyOf(matching(s.Partition, patterns))
}

// all is true if there are members, and each matches one of the patterns.
func (s set) all(patterns []classes.Pattern) logic.Term {
	strays := slices.Clone(s.members)
	for _, class := range matching(s.Partition, patterns) {
		strays[class] = logic.False
	}
	return s.circuit.And(s.some(patterns), s.circuit.Or(strays...).Not())
}

func (s set) values(a logic.Assignment) (values []string) {
	for class, member := range s.members {
		if a.Holds(member) {
			values = append(values, s.Witnesses[class])
		}
	}
	return values
}
