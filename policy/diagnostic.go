package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy/internal/document"
)

// Bounds on what is reported about one document; a last line says when there was more.
const (
	maxErrors   = 50
	maxWarnings = 500
)

// A Diagnostic is an error or a warning. Line and Column count from 1, and are 0
// for a policy that came from no document. Message quotes the document's text escaped.
type Diagnostic struct {
	File         string
	Line, Column int
	Message      string
}

// String returns "file:line:column: message", without the parts that are unknown.
func (d Diagnostic) String() string {
	place := d.File
	if d.Line > 0 {
		place = strings.TrimPrefix(fmt.Sprintf("%s:%d:%d", d.File, d.Line, d.Column), ":")
	}
	if place == "" {
		return d.Message
	}
	return place + ": " + d.Message
}

// An InvalidError lists what is wrong with a policy.
type InvalidError struct {
	Diagnostics []Diagnostic
}

// Error returns one line for each diagnostic.
func (e *InvalidError) Error() string {
	lines := make([]string, len(e.Diagnostics))
	for i, d := range e.Diagnostics {
		lines[i] = d.String()
	}
	return strings.Join(lines, "\n")
}

// A report gathers what is found in one policy.
type report struct {
	file             string
	tree             *document.Node // nil without a document
	errors, warnings []Diagnostic
	unread           []string // paths of values that could not be decoded
}

func (r *report) full() bool { return len(r.errors) > maxErrors }

func (r *report) add(list *[]Diagnostic, limit int, path *document.Path, at document.Position, message string) {
	if len(*list) > limit {
		return
	}
	if len(*list) == limit {
		*list = append(*list, Diagnostic{File: r.file, Message: fmt.Sprintf("only the first %d are shown", limit)})
		return
	}
	if at.Line == 0 && r.tree != nil {
		at = r.tree.Locate(path)
	}
	// YAML keeps them as part of the value, which is then wrong in a way that is hard to see.
	if strings.Contains(message, `"“`) || strings.Contains(message, `"‘`) {
		cause, _, _ := strings.Cut(message, "; ")
		message = cause + "; replace the curly quotes with straight ones"
	}
	if path != nil {
		message = path.String() + ": " + message
	}
	*list = append(*list, Diagnostic{File: r.file, Line: at.Line, Column: at.Column, Message: message})
}

// fail records an error, unless it may only be the echo of a value that could not be decoded.
func (r *report) fail(path *document.Path, format string, args ...any) {
	if r.full() {
		return
	}
	place := path.String()
	if !slices.ContainsFunc(r.unread, func(unread string) bool { return document.Related(place, unread) }) {
		r.add(&r.errors, maxErrors, path, document.Position{}, fmt.Sprintf(format, args...))
	}
}

func (r *report) warn(path *document.Path, format string, args ...any) {
	r.add(&r.warnings, maxWarnings, path, document.Position{}, fmt.Sprintf(format, args...))
}

func (r *report) err() error {
	if len(r.errors) == 0 {
		return nil
	}
	return &InvalidError{Diagnostics: inFileOrder(r.errors, maxErrors)}
}

func inFileOrder(list []Diagnostic, limit int) []Diagnostic {
	slices.SortStableFunc(list[:min(len(list), limit)], func(a, b Diagnostic) int {
		return cmp.Or(a.Line-b.Line, a.Column-b.Column)
	})
	return list
}

func quote[T ~string](s T) string { return document.Quote(string(s)) }

// checkChoice reports a value that is neither empty nor one of the choices.
func checkChoice[T ~string](r *report, path *document.Path, value T, choices ...T) bool {
	if value == "" || slices.Contains(choices, value) {
		return true
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	advice := "use one of " + strings.Join(names, ", ")
	if replacement, old := retiredValues[path.Name()+": "+string(value)]; old {
		advice = replacement
	} else if near := document.Nearest(string(value), names); near != "" {
		advice += fmt.Sprintf(" (did you mean %q?)", near)
	}
	r.fail(path, "%s is not valid; %s", quote(value), advice)
	return false
}
