package tighten

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
)

// A Result is a proved policy, and an account of it.
type Result struct {
	Policy *policy.Policy `json:"-"`
	// UnusedRules are gone from it.
	UnusedRules []string `json:"unused_rules"`
	// UnusedProviderRules are not the policy's to drop.
	UnusedProviderRules []string `json:"unused_provider_rules"`
	// Cut is what the other rules lost. Kept is what they have beyond what was seen in use, and why.
	Cut  []Note `json:"cut"`
	Kept []Note `json:"kept"`
	// Outdated counts the flows and requests that passed once and that the present policy denies.
	Outdated int `json:"already_denied"`
}

// A Note is about the binaries or an endpoint of one rule.
type Note struct {
	Rule    string `json:"rule"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
}

func (n Note) String() string { return n.Rule + ": " + n.Subject + ": " + n.Text }

func (t *tightener) result() *Result {
	r := &Result{Policy: t.cut(), UnusedRules: []string{}, UnusedProviderRules: []string{}, Cut: []Note{}, Kept: []Note{}, Outdated: t.outdated}
	uses := t.byRule()
	for _, key := range slices.Sorted(maps.Keys(t.Effective.Rules)) {
		rule, kept := r.Policy.Rules[key]
		switch {
		case policy.IsProviderRule(key):
			if !slices.ContainsFunc(uses[key], (*use).kept) {
				r.UnusedProviderRules = append(r.UnusedProviderRules, key)
			}
		case !kept:
			r.UnusedRules = append(r.UnusedRules, key)
		default:
			if was := t.Base.Rules[key].Binaries; !slices.Equal(was, rule.Binaries) {
				r.Cut = append(r.Cut, Note{key, "binaries", "from " + paths(was) + " to " + paths(rule.Binaries)})
			}
			for _, u := range uses[key] {
				t.account(r, u)
			}
		}
	}
	return r
}

func (t *tightener) account(r *Result, u *use) {
	note := func(notes *[]Note, text string) {
		*notes = append(*notes, Note{u.Rule, cmp.Or(u.Host, "any host") + ":" + ports(u.Ports) + u.Path, text})
	}
	if !u.kept() {
		note(&r.Cut, "unused")
		return
	}
	now := t.endpoint(u)
	if len(now.Ports) < len(u.Ports) {
		note(&r.Cut, "only port "+ports(now.Ports)+" was used")
	}
	if was, is := allows(u.Endpoint.Endpoint), allows(&now); was != is {
		note(&r.Cut, "from "+was+" to "+is)
	}
	switch {
	case len(u.ports) == 0:
		note(&r.Kept, "unused, but "+u.restoredFor)
		return
	case u.level > asUsed:
		note(&r.Kept, u.restoredFor)
	case !u.Protocol.Inspected():
		note(&r.Kept, "it is not inspected, so it allows any request and none is recorded")
	case u.whole != "":
		note(&r.Kept, u.whole)
	case len(u.requests) == 0:
		note(&r.Kept, "it was connected to, but no request fitted its allows")
	}
	if u.Protocol.Inspected() && u.Enforcement != policy.Enforce {
		note(&r.Kept, "without enforcement: enforce it lets every request through, whatever its allows")
	}
	if u.approved {
		note(&r.Kept, "its host has or had approved access, so it is not reworded: a grant's origin and expiry go by its wording")
	}
	if u.Wildcard() && len(u.AllowedIPs) == 0 {
		note(&r.Kept, "the wildcard stays, since an exact name could lead to an internal address")
	}
}

func joined[T any](items []T, separator string, text func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return strings.Join(texts, separator)
}

func paths(binaries []policy.Binary) string {
	return joined(binaries, ", ", func(b policy.Binary) string { return b.Path })
}

func ports(numbers []uint16) string {
	return joined(numbers, ",", func(port uint16) string { return fmt.Sprint(port) })
}

func allows(e *policy.Endpoint) string {
	return cmp.Or(string(e.Access), joined(e.Allow, ", ", func(m policy.Matcher) string {
		if len(m.Query) > 0 {
			return m.Method + " " + m.Path + " with a query"
		}
		return m.Method + " " + m.Path
	}))
}
