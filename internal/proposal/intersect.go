package proposal

import (
	"cmp"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

// sharedAllows returns rules for the requests that surely both the endpoint and one of the limits allow.
func sharedAllows(e *policy.Endpoint, limits []placed) (shared []policy.Matcher) {
	for _, wanted := range e.Allows() {
		var parts []policy.Matcher
		for _, n := range limits {
			for _, have := range n.Allows() {
				part, overlap := intersect(wanted, have)
				if overlap && n.Path != e.Path && !coversPath(pattern.Selector, n.Path, part.Path) {
					// As a request's path, a selector's text matches no more than it does as a selector.
					overlap, part.Path = part.Path != "" && coversPath(pattern.Path, part.Path, n.Path), n.Path
				}
				if overlap && n.Protocol == e.Protocol {
					parts = append(parts, part)
				}
			}
		}
		if contains(parts, wanted) {
			parts = []policy.Matcher{wanted}
		}
		for _, part := range parts {
			shared = appendNew(shared, part)
		}
	}
	return shared
}

// intersect takes the narrower of each field, and a's if they match the same. It fails where neither surely is.
func intersect(a, b policy.Matcher) (both policy.Matcher, ok bool) {
	if (a.Path == "") != (b.Path == "") || isOperation(a) != isOperation(b) {
		return a, false
	}
	ok = true
	both.Method = narrower(&ok, a.Method, b.Method, coversMethod)
	both.Path = narrower(&ok, a.Path, b.Path, func(wide, narrow string) bool { return coversPath(pattern.Path, wide, narrow) })
	both.OperationType = narrower(&ok, a.OperationType, b.OperationType, isUnset)
	both.OperationName = narrower(&ok, a.OperationName, b.OperationName, isUnset)
	both.Query = narrower(&ok, a.Query, b.Query, isUnset)
	both.Fields = narrower(&ok, a.Fields, b.Fields, isUnset)
	both.Tool = narrower(&ok, a.Tool, b.Tool, isUnset)
	both.Params = narrower(&ok, a.Params, b.Params, isUnset)
	return both, ok && (len(both.Tool) == 0 || len(both.Params) == 0)
}

func narrower[T any](ok *bool, a, b T, covers func(wide, narrow T) bool) T {
	if reflect.DeepEqual(a, b) || covers(b, a) {
		return a
	}
	*ok = *ok && covers(a, b)
	return b
}

func isUnset[T any](wide, _ T) bool { return reflect.ValueOf(wide).IsZero() }

func coversMethod(wide, narrow string) bool {
	return wide == "*" || wide == narrow || wide == http.MethodGet && narrow == http.MethodHead
}

// includes reports whether the first surely matches all that the second does.
func includes(wide, narrow policy.Matcher) bool {
	both, ok := intersect(narrow, wide)
	return ok && reflect.DeepEqual(both, narrow)
}

// mayOverlap says no only of two rules over method and path that no request matches both of.
func mayOverlap(a, b policy.Matcher) bool {
	if a.Path == "" || b.Path == "" {
		return true
	}
	methods := []string{strings.ToUpper(a.Method), strings.ToUpper(b.Method)}
	slices.Sort(methods) // the wider comes first
	return coversMethod(methods[0], methods[1]) && globsOverlap(pattern.Path, a.Path, b.Path)
}

func selectorsOverlap(a, b string) bool { return globsOverlap(pattern.Selector, a, b) }

func globsOverlap(compile func(string) (*pattern.Glob, error), a, b string) bool {
	first, firstErr := compile(a)
	second, secondErr := compile(b)
	return cmp.Or(firstErr, secondErr) != nil || first.Overlaps(second)
}
