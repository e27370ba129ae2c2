package learn

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/openshell/openshell/cli/internal/generalise"
	"github.com/openshell/openshell/cli/internal/recorded"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

func hasEncodedSlash(r *recorded.Request) bool { return strings.Contains(r.Path, "%2F") }

// withEncodedSlash returns the endpoints for requests whose %2F a listed endpoint refuses.
// That one stays as it is, so these may differ from it only by having more specific paths.
func (s *server) withEncodedSlash(who string, requests []*recorded.Request) (endpoints []policy.Endpoint) {
	var paths []string
	for _, r := range requests {
		paths = append(paths, r.Path)
	}
	shared := s.sharedSelectors(slices.Compact(slices.Sorted(slices.Values(paths))))
	groups := map[string][]*recorded.Request{}
	for _, r := range requests {
		selector := cmp.Or(shared[r.Path], generalise.Literal(r.Path))
		if pattern.Specificity(selector) > pattern.Specificity(s.listed[s.pick(r.Path)].Path) {
			groups[selector] = append(groups[selector], r)
		} else {
			s.cannotName(who, r)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(groups)) {
		e := s.rest(who, -1, groups[path])
		e.Path = path
		endpoints = append(endpoints, e)
	}
	return endpoints
}

// sharedSelectors gives sorted paths that one pattern would cover a selector between them. It is what
// they all start with, since under it the starting policy's own allows accept %2F too.
func (s *server) sharedSelectors(paths []string) map[string]string {
	globs := generalise.Paths("GET", paths)
	if len(globs) > maxSelectors {
		return nil
	}
	shared := map[string]string{}
	for _, text := range globs {
		glob, err := pattern.Path(text)
		if err != nil {
			continue
		}
		group := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !glob.Match(path) })
		if len(group) < 2 {
			continue
		}
		start := group[0]
		for !strings.HasPrefix(group[len(group)-1], start) {
			start = start[:len(start)-1]
		}
		if selector := generalise.Literal(start) + "*"; s.yieldsTo(selector) {
			for _, path := range group {
				shared[path] = selector
			}
		}
	}
	return shared
}

// yieldsTo reports whether an enforcing endpoint with this path would govern all that it
// matches, and take none of that from a listed one that only audits.
func (s *server) yieldsTo(path string) bool {
	selector, err := pattern.Selector(path)
	return err == nil && !slices.ContainsFunc(s.listed, func(e listed) bool {
		return e.Protocol.Inspected() && (e.Enforcement != policy.Enforce || pattern.Specificity(e.Path) >= pattern.Specificity(path)) && e.selector.Overlaps(selector)
	})
}
