package policy

import (
	"slices"
	"strings"

	"github.com/openshell/openshell/policy/internal/document"
	"github.com/openshell/openshell/policy/pattern"
)

// maxDenyGapChecks bounds, per endpoint, a check that compares each deny rule with all the others.
const maxDenyGapChecks = 64

// Lint returns the warnings of [Parse], and more about things that are valid but
// seldom do what their author meant. For an invalid policy it returns Parse's error.
func Lint(name string, data []byte) ([]Diagnostic, error) {
	p, r := load(name, data, false)
	if err := r.err(); err != nil {
		return nil, err
	}
	r.lint(p)
	p.eachUnenforceable(func(at *document.Path, format string, args ...any) {
		r.warn(at, format+" (a sandbox refuses this policy)", args...)
	})
	return inFileOrder(r.warnings, maxWarnings), nil
}

func (r *report) lint(p *Policy) {
	for _, key := range sortedKeys(p.Rules) {
		r.lintRule(rulePath(key), p.Rules[key])
	}
	for at, e := range p.endpoints {
		r.lintEndpoint(at, e)
		if e.Protocol == REST || e.Protocol == WebSocket {
			r.lintPaths(at, e)
			r.lintDenyGaps(at, e)
		}
	}
}

func (r *report) lintRule(at *document.Path, rule Rule) {
	if len(rule.Binaries) == 0 {
		r.warn(at.Key("binaries"), `is empty, so the rule allows nothing; list the programs, or "/**" for all of them`)
	}
	if len(rule.Endpoints) == 0 {
		r.warn(at.Key("endpoints"), "is empty, so the rule allows nothing; list a host and port")
	}
	for i, binary := range rule.Binaries {
		switch at := at.Key("binaries").Index(i).Key("path"); {
		case !isRooted(binary.Path):
			r.warn(at, "%s is not absolute and never matches; write the path that `readlink -f` prints", quote(binary.Path))
		case isGlob(binary.Path) && !strings.Contains(binary.Path, "*"):
			r.warn(at, "%s is compared literally because it has no *; use a * if it is meant as a glob", quote(binary.Path))
		}
	}
}

// isRooted reports whether a glob can match an absolute path.
func isRooted(glob string) bool {
	return glob == "**" || strings.HasPrefix(strings.TrimLeft(glob, "*"), "/")
}

func (r *report) lintEndpoint(at *document.Path, e *Endpoint) {
	if e.Protocol.Inspected() && e.Enforcement == "" {
		r.warn(at, "enforcement defaults to audit, which logs a request that breaks the rules and lets it through; add enforcement: enforce")
	}
	if e.Protocol == "" {
		for _, item := range document.Encode(e).Items {
			if slices.Contains([]string{"access", "rules", "path", "enforcement"}, item.Key) {
				r.warn(at.Key(item.Key), "is ignored without a protocol, so every method and path passes; add protocol: rest")
			}
		}
	}
	if strings.Contains(e.Host, "*") {
		r.warn(at.Key("host"), "%s is a wildcard: data can leave to any name under it, and in the names themselves; list exact hosts if you can", quote(e.Host))
	}
	if reason := e.unreachable(); reason != "" {
		r.warn(at, "%s", reason)
	}
}

// unreachable says why no rule could open the endpoint, or returns "".
func (e *Endpoint) unreachable() string {
	switch {
	case IsAlwaysBlockedHost(e.Host):
		return quote(e.Host) + " is always blocked (loopback, link-local, multicast or cloud metadata); a server inside the sandbox needs no rule, and one outside needs another address"
	case slices.ContainsFunc(e.Ports, IsControlPlanePort):
		return "control-plane ports (2379, 2380, 6443, 10250 and 10255) are always blocked; serve it on another port"
	}
	return ""
}

func (r *report) lintPaths(endpointAt *document.Path, e *Endpoint) {
	for at, m := range e.matchers(endpointAt) {
		if m.Path == "" {
			continue
		}
		at := at.Key("path")
		literal := strings.Map(func(r rune) rune {
			if strings.ContainsRune(`*?[]{}^\`, r) {
				return 'x'
			}
			return r
		}, "/"+strings.TrimPrefix(m.Path, "/"))
		_, afterMark, _ := strings.Cut(m.Path, "?")
		switch target, err := ParseTarget(literal); {
		case !isRooted(m.Path):
			r.warn(at, `%s never matches, since paths start with "/"; write "/**" for every path`, quote(m.Path))
		case strings.Contains(afterMark, "="):
			r.warn(at, "%s seems to hold a query, which path never sees; move it to query", quote(m.Path))
		case strings.Contains(m.Path, "{") && !strings.Contains(m.Path, ","):
			r.warn(at, "%s has {...}, which lists alternatives and is no placeholder; write * for any one segment", quote(m.Path))
		case err != nil || target.Path != literal:
			r.warn(at, `%s may never match, since paths are canonical by then; write %%20 for a space and ~ for %%7E, in upper-case hex, without "//", ";" or dot segments`, quote(m.Path))
		}
	}
}

// lintDenyGaps finds a deny on /admin/** that leaves /admin itself open.
func (r *report) lintDenyGaps(at *document.Path, e *Endpoint) {
	globs := make([]*pattern.Glob, len(e.Deny))
	for i, m := range e.Deny {
		globs[i], _ = pattern.Path(m.Path)
	}
	checks := 0
	for i, m := range e.Deny {
		parent, subtree := strings.CutSuffix(m.Path, "/**")
		if !subtree || parent == "" {
			continue
		}
		if checks++; checks > maxDenyGapChecks {
			r.warn(at.Key("deny_rules"), `only the first %d rules that end in "/**" were checked for an open parent path`, maxDenyGapChecks)
			return
		}
		closed := false
		for j, other := range e.Deny {
			sameRequests := (other.Method == "*" || other.Method == m.Method) && len(other.Query) <= len(m.Query)
			closed = closed || sameRequests && (other.Path == parent || globs[j].Match(parent))
		}
		if !closed {
			r.warn(at.Key("deny_rules").Index(i).Key("path"), "%s does not cover %s itself; add a deny rule for that path too", quote(m.Path), quote(parent))
		}
	}
}
