package proof

import (
	"context"
	"encoding/json"
	"iter"
	"maps"
	"slices"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

// maxParts bounds the checks that look for further examples, in one direction.
const maxParts = 40

// An Excess is what one policy allows and another does not.
type Excess struct {
	// Report is on the policies as wholes, and alone decides.
	Report
	// Examples has one for each differing file path, setting and group of overlapping hosts.
	Examples []*Example `json:"examples"`
	// More is set if some differences were not searched to the end.
	More bool `json:"more_examples"`
}

// Excess checks the policies, and then their differing parts, since each check gives only one example.
func (check Checker) Excess(ctx context.Context, candidate, boundary *policy.Policy) Excess {
	whole := Excess{Report: check(ctx, candidate, boundary), Examples: []*Example{}}
	first := whole.Example
	if whole.Example = nil; whole.Result != Exceeds {
		return whole
	}
	checks := 0
	for p := range parts(candidate, boundary) {
		if checks++; checks > maxParts || ctx.Err() != nil {
			whole.More = true
			break
		}
		switch report := check(ctx, p.candidate, p.boundary); {
		case report.Result == Exceeds && report.Example.Domain == p.domain:
			whole.Examples = append(whole.Examples, report.Example)
		case report.ReasonCode == "unresolved_workdir" && p.domain == "filesystem":
			whole.Examples = append(whole.Examples, outsideWorkdir(p.candidate.Filesystem))
		case report.Result != Within && report.Result != Exceeds:
			whole.More = true
		}
	}
	like := func(e *Example) bool {
		return e.Domain == first.Domain && e.Host == first.Host && (e.Domain != "filesystem" || e.Path == first.Path)
	}
	if !slices.ContainsFunc(whole.Examples, like) {
		whole.Examples = append(whole.Examples, first)
	}
	return whole
}

// outsideWorkdir takes the one path of a part.
func outsideWorkdir(files *policy.Filesystem) *Example {
	e := &Example{Domain: "filesystem", Access: "read", Path: slices.Concat(files.ReadOnly, files.ReadWrite)[0], Detail: "unless that is in the working directory"}
	if len(files.ReadWrite) > 0 {
		e.Access = "write"
	}
	return e
}

// A part is a pair of policies whose examples, in one domain, hold for the wholes too.
type part struct {
	domain              string
	candidate, boundary *policy.Policy
}

func parts(candidate, boundary *policy.Policy) iter.Seq[part] {
	return func(yield func(part) bool) {
		ours, theirs := byHost(candidate), byHost(boundary)
		all := maps.Clone(theirs)
		maps.Copy(all, ours)
		done := map[string]bool{}
		for _, name := range slices.Sorted(maps.Keys(all)) {
			if done[name] || slices.Equal(ours[name].texts, theirs[name].texts) {
				continue
			}
			group := overlapping(name, all)
			maps.Copy(done, group)
			if narrowed := only(candidate, group); len(narrowed.Rules) > 0 && !yield(part{"network", narrowed, only(boundary, group)}) {
				return
			}
		}
		for _, p := range startupParts(candidate, boundary) {
			if !yield(p) {
				return
			}
		}
	}
}

func startupParts(candidate, boundary *policy.Policy) (found []part) {
	ours, theirs := candidate.Files(), boundary.Files()
	// With the boundary's own settings and no rules, only the path can exceed.
	file := func(files policy.Filesystem) part {
		return part{"filesystem", &policy.Policy{Version: 1, Filesystem: &files, Landlock: boundary.Landlock, Process: boundary.Process}, boundary}
	}
	for _, path := range ours.ReadWrite {
		if !slices.Contains(theirs.ReadWrite, path) {
			found = append(found, file(policy.Filesystem{ReadWrite: []string{path}}))
		}
	}
	for _, path := range ours.ReadOnly {
		if !slices.Contains(theirs.ReadOnly, path) && !slices.Contains(theirs.ReadWrite, path) {
			found = append(found, file(policy.Filesystem{ReadOnly: []string{path}}))
		}
	}
	if boundary.Landlock != nil && boundary.Landlock.Compatibility == policy.HardRequirement {
		found = append(found, part{"landlock", &policy.Policy{Version: 1, Landlock: candidate.Landlock}, &policy.Policy{Version: 1, Landlock: boundary.Landlock}})
	}
	return found
}

// A site is all that a policy says under one host pattern.
type site struct {
	host  pattern.Host
	texts []string
}

func byHost(p *policy.Policy) map[string]site {
	sites := map[string]site{}
	for _, rule := range p.Rules {
		for _, e := range rule.Endpoints {
			host, _ := pattern.ParseHost(e.Host) // the policy is valid
			text, _ := json.Marshal([]any{rule.Binaries, e})
			sites[e.Host] = site{host, append(sites[e.Host].texts, string(text))}
		}
	}
	for _, s := range sites {
		slices.Sort(s.texts)
	}
	return sites
}

// overlapping returns every pattern that a chain of overlaps joins to one. No other has a say about their hosts.
func overlapping(name string, sites map[string]site) map[string]bool {
	group := map[string]bool{name: true}
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		for other, s := range sites {
			if !group[other] && s.host.Overlaps(sites[queue[0]].host) {
				group[other], queue = true, append(queue, other)
			}
		}
	}
	return group
}

func only(p *policy.Policy, hosts map[string]bool) *policy.Policy {
	narrowed := &policy.Policy{Version: 1, Rules: map[string]policy.Rule{}}
	for key, rule := range p.Rules {
		rule.Endpoints = slices.DeleteFunc(slices.Clone(rule.Endpoints), func(e policy.Endpoint) bool { return !hosts[e.Host] })
		if len(rule.Endpoints) > 0 {
			narrowed.Rules[key] = rule
		}
	}
	return narrowed
}
