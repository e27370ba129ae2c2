package tighten

import (
	"maps"
	"slices"
	"strings"

	"github.com/openshell/openshell/cli/internal/generalise"
	"github.com/openshell/openshell/cli/internal/recorded"
	"github.com/openshell/openshell/cli/internal/replay"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

// maxNarrowed is how many programs, or paths, may replace one pattern. More would not be read.
const maxNarrowed = 32

// byRule returns the uses of each rule's endpoints, in order.
func (t *tightener) byRule() map[string][]*use {
	rules := map[string][]*use{}
	for _, e := range t.index.All {
		rules[e.Rule] = append(rules[e.Rule], t.uses[e])
	}
	return rules
}

// cut returns the base policy at the present levels.
func (t *tightener) cut() *policy.Policy {
	cut := *t.Base
	cut.Rules = map[string]policy.Rule{}
	for key, uses := range t.byRule() {
		uses = slices.DeleteFunc(uses, func(u *use) bool { return !u.kept() })
		if len(uses) == 0 || policy.IsProviderRule(key) {
			continue
		}
		rule := policy.Rule{Name: t.Base.Rules[key].Name, Binaries: t.binaries(uses)}
		for _, u := range uses {
			rule.Endpoints = append(rule.Endpoints, t.endpoint(u))
		}
		cut.Rules[key] = rule
	}
	return &cut
}

// binaries takes the endpoints that one rule keeps.
func (t *tightener) binaries(uses []*use) (kept []policy.Binary) {
	all, narrow, used := false, !t.DropOnly, map[string]bool{}
	for _, u := range uses {
		all, narrow = all || u.level > asUsed, narrow && !u.approved
		maps.Copy(used, u.programs)
	}
	for _, binary := range uses[0].Binaries {
		programs := slices.DeleteFunc(slices.Sorted(maps.Keys(used)), func(program string) bool { return binary.Nearest([]string{program}) == "" })
		nameless := func(program string) bool { return strings.Contains(program, "*") || safetext.Line(program) != program }
		if all || len(programs) > 0 && (!narrow || len(programs) > maxNarrowed || slices.ContainsFunc(programs, nameless)) {
			programs = []string{binary.Path}
		}
		for _, program := range programs {
			if !slices.Contains(kept, policy.Binary{Path: program}) {
				kept = append(kept, policy.Binary{Path: program})
			}
		}
	}
	return kept
}

func (t *tightener) endpoint(u *use) policy.Endpoint {
	e := *u.Endpoint.Endpoint
	if u.level == asUsed {
		e.Ports = slices.Sorted(maps.Keys(u.ports))
	}
	if u.level == asWritten || u.whole != "" || len(u.requests) == 0 {
		return e
	}
	var allows []policy.Matcher
	seen := map[string]bool{}
	for i, m := range u.Allowed {
		kept := []policy.Matcher{m.Matcher}
		if len(u.requests[i]) == 0 {
			continue
		} else if !t.DropOnly && !u.approved {
			kept = narrowed(m, u.requests[i])
		}
		for _, allow := range kept {
			if text := e.GrantText(&allow); !seen[text] {
				seen[text], allows = true, append(allows, allow)
			}
		}
	}
	if len(allows) != len(u.Allowed) || slices.ContainsFunc(u.Allowed, func(m replay.Matcher) bool { return !seen[e.GrantText(&m.Matcher)] }) {
		e.Access, e.Allow = "", allows
	}
	return e
}

// narrowed returns allows that fit the requests, and no more than m does.
func narrowed(m replay.Matcher, requests []*recorded.Request) (allows []policy.Matcher) {
	paths := map[string][]string{}
	for _, r := range requests {
		method := strings.ToUpper(r.Method)
		// An upgrade needs the method "*", and a made-up method may be no valid rule.
		if r.Upgraded || strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" {
			method = m.Method
		}
		paths[method] = append(paths[method], r.Path)
	}
	for _, method := range slices.Sorted(maps.Keys(paths)) {
		globs := generalise.Paths(method, paths[method])
		if len(globs) > maxNarrowed || slices.ContainsFunc(globs, func(glob string) bool { return !within(glob, m.Path) }) {
			globs = []string{m.Path}
		}
		for _, glob := range globs {
			allows = append(allows, policy.Matcher{Method: method, Path: glob, Query: m.Query})
		}
	}
	return allows
}

// within reports whether a glob plainly matches no more than another. It may say no where the answer is yes.
func within(inner, outer string) bool {
	in, err := pattern.Path(inner)
	if err != nil {
		return false
	}
	out, err := pattern.Path(outer)
	if err != nil {
		return false
	}
	folder, isTree := strings.CutSuffix(outer, "**")
	return len(in.Steps()) == 0 && out.Match(in.Prefix()) ||
		isTree && (folder == "" || strings.HasSuffix(folder, "/") && !strings.ContainsAny(folder, `*?[{\`)) && strings.HasPrefix(inner, folder)
}
