package classes

import (
	"slices"

	"github.com/openshell/openshell/policy/pattern"
)

// A Dialect says how a pattern's text is read.
type Dialect int

// The dialects. Most are those of package pattern.
const (
	Literal Dialect = iota
	Path
	Selector
	Value
	Binary
	// Host is a name or a wildcard, and goes with [HostNames] only.
	Host
	// Subdomain is every name below a host, however few labels that has.
	Subdomain
)

// A Pattern is a set of texts.
type Pattern struct {
	Dialect Dialect
	Text    string
}

var compilers = map[Dialect]func(string) (*pattern.Glob, error){
	Path: pattern.Path, Selector: pattern.Selector, Value: pattern.Value, Binary: pattern.Binary,
}

// compile returns the literal text that a match starts with, and the automaton for the rest.
func (p Pattern) compile() (prefix string, steps []pattern.Step, err error) {
	switch p.Dialect {
	case Literal:
		return p.Text, nil, nil
	case Host, Subdomain:
		host, err := pattern.ParseHost(p.Text)
		if p.Dialect == Subdomain {
			return "", hostSteps(slices.Insert(host.Labels(), 0, "**")), err
		}
		return "", hostSteps(host.Labels()), err
	}
	glob, err := compilers[p.Dialect](p.Text)
	if err != nil {
		return "", nil, err
	}
	return glob.Prefix(), glob.Steps(), nil
}

func only(r rune) pattern.Class { return pattern.Class{Ranges: []pattern.Range{{Lo: r, Hi: r}}} }

// hostSteps reads a name from its end, where patterns differ, so that few of them stay live for long.
func hostSteps(labels []string) (steps []pattern.Step) {
	repeat := func(except ...pattern.Range) {
		steps = append(steps, pattern.Step{On: pattern.Class{Negated: true, Ranges: except}, Loop: true, Skip: []int{len(steps) + 1}})
	}
	for i, label := range slices.Backward(labels) {
		if label == "**" {
			break
		}
		for _, c := range slices.Backward([]byte(label)) {
			if c == '*' {
				repeat(only('.').Ranges...)
			} else {
				steps = append(steps, pattern.Step{On: only(rune(c))})
			}
		}
		if i > 0 {
			steps = append(steps, pattern.Step{On: only('.')})
		}
	}
	if len(labels) == 0 || labels[0] == "**" {
		repeat()
	}
	return steps
}
