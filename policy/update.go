package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxUpdateItems bounds one batch, each item of which is compared with the whole policy.
const maxUpdateItems = 1024

// An Update is one `policy update` command. Its strings are in the syntax of the flags.
type Update struct {
	// AddEndpoints holds host:port[:access[:protocol[:enforcement[:options]]]].
	AddEndpoints []string
	// Binaries get the added endpoints. For AddAllow and AddDeny they must be exactly the rule's.
	Binaries []string
	RuleName string
	// AddAllow and AddDeny hold host:port[,port...]:METHOD:path, and need RuleName.
	AddAllow, AddDeny []string
	// RemoveEndpoints holds host:port.
	RemoveEndpoints []string
	RemoveRules     []string
	// AnyBinary lets AddAllow and AddDeny apply to the rule's binaries without listing them.
	AnyBinary bool
	// EndpointPath picks among endpoints that share a host and ports; "" picks the one without a path.
	EndpointPath *string
}

func (u *Update) editsRequests() bool { return len(u.AddAllow)+len(u.AddDeny) > 0 }

func (u *Update) check() error {
	adds := len(u.AddEndpoints) > 0
	items := len(u.AddEndpoints) + len(u.AddAllow) + len(u.AddDeny) + len(u.RemoveEndpoints) + len(u.RemoveRules)
	switch {
	case items == 0:
		return errors.New("nothing to change; give --add-endpoint, --add-allow, --add-deny, --remove-endpoint or --remove-rule")
	case items+len(u.Binaries) > maxUpdateItems:
		return fmt.Errorf("one update takes at most %d values; use `policy set` with a file", maxUpdateItems)
	case strings.HasPrefix(u.RuleName, providerPrefix):
		return fmt.Errorf("--rule-name: keys that start with %s belong to providers; choose another", providerPrefix)
	case u.RuleName != "" && len(u.AddEndpoints) > 1:
		return errors.New("--rule-name goes with one --add-endpoint; run the command once for each")
	case !adds && !u.editsRequests() && (u.RuleName != "" || len(u.Binaries) > 0):
		return errors.New("--rule-name and --binary do not narrow a removal; they go with --add-endpoint, --add-allow or --add-deny")
	case !u.editsRequests() && (u.AnyBinary || u.EndpointPath != nil):
		return errors.New(`--any-binary and --endpoint-path go with --add-allow or --add-deny; to open an endpoint to every program, write --binary "/**"`)
	case u.editsRequests() && (u.RuleName == "" || u.AnyBinary == (len(u.Binaries) > 0)):
		return errors.New("--add-allow and --add-deny need --rule-name, and either --binary for each of the rule's binaries or --any-binary")
	}
	for _, binary := range u.Binaries {
		if !isRooted(binary) {
			return flagError("--binary", binary, errors.New("is not absolute; write the path that `readlink -f` prints inside the sandbox"))
		}
	}
	return nil
}

// An edit is an update under way, on a copy of the policy.
type edit struct {
	Update
	rules    map[string]Rule
	warnings []string
	// added holds the endpoints that were added, by the key of the rule that got them.
	added map[string][]Endpoint
}

func (ed *edit) warn(format string, args ...any) {
	ed.warnings = append(ed.warnings, fmt.Sprintf(format, args...))
}

// Apply returns p with the whole update made and validated, and warnings, or else an error.
// It adds endpoints, removes endpoints, removes rules, and then adds allows and denies.
func (p *Policy) Apply(u Update) (*Policy, []string, error) {
	if err := u.check(); err != nil {
		return nil, nil, err
	}
	next := p.editable()
	ed := &edit{Update: u, rules: next.Rules, added: map[string][]Endpoint{}}
	for _, stage := range []struct {
		flag  string
		specs []string
		apply func(string) error
	}{
		{"--add-endpoint", u.AddEndpoints, ed.addEndpoint},
		{"--remove-endpoint", u.RemoveEndpoints, ed.removeEndpoint},
		{"--remove-rule", u.RemoveRules, ed.removeRule},
		{"--add-allow", u.AddAllow, func(spec string) error { return ed.addMatcher(spec, true) }},
		{"--add-deny", u.AddDeny, func(spec string) error { return ed.addMatcher(spec, false) }},
	} {
		for _, spec := range union(nil, stage.specs) {
			if err := stage.apply(spec); err != nil {
				return nil, nil, flagError(stage.flag, spec, err)
			}
		}
	}
	if err := next.finishEdit(); err != nil {
		return nil, nil, err
	}
	return next, append(ed.warnings, newWarnings(p, next)...), nil
}

// editable returns a normalised copy whose Rules can be written to.
func (p *Policy) editable() *Policy {
	next := p.Clone()
	next.normalize()
	if next.Rules == nil {
		next.Rules = map[string]Rule{}
	}
	return next
}

func (p *Policy) finishEdit() error {
	if len(p.Rules) == 0 {
		p.Rules = nil
	}
	return p.Validate()
}

// newWarnings returns what lint says of after and did not say of before.
func newWarnings(before, after *Policy) (fresh []string) {
	known := map[string]bool{}
	for _, p := range []*Policy{before, after} {
		r := &report{}
		for at, e := range p.endpoints {
			r.checkEndpoint(at, e)
		}
		if r.err() == nil {
			r.lint(p)
		}
		for _, d := range r.warnings {
			if p == after && !known[d.Message] {
				fresh = append(fresh, d.Message)
			}
			known[d.Message] = true
		}
	}
	return fresh
}

var errUndoesAdd = errors.New("removals come after additions, so this would delete what --add-endpoint adds; " +
	"to replace an endpoint, remove it in one command and add it in the next, or use `policy set`")

func (ed *edit) removeRule(key string) error {
	if len(ed.added[key]) > 0 {
		return errUndoesAdd
	}
	if _, exists := ed.rules[key]; !exists {
		return errors.New("the policy has no such rule; `policy get --base` shows the keys")
	}
	delete(ed.rules, key)
	return nil
}

func (ed *edit) removeEndpoint(spec string) error {
	target, err := parseHostPort(spec, "")
	if err != nil {
		return err
	}
	port, found := target.Ports[0], false
	for _, key := range sortedKeys(ed.rules) {
		if slices.ContainsFunc(ed.added[key], func(e Endpoint) bool { return e.shares(&target) }) {
			return errUndoesAdd
		}
		rule, touched := ed.rules[key], false
		for i := range rule.Endpoints {
			switch e := &rule.Endpoints[i]; {
			case !slices.Contains(e.Ports, port):
			case e.Host == target.Host:
				e.Ports = slices.DeleteFunc(e.Ports, func(p uint16) bool { return p == port })
				touched, found = true, true
			case target.host().Exact() && e.host().Overlaps(target.host()):
				ed.warn("%s is still matched by host %s in rule %s", quote(spec), quote(e.Host), quote(key))
			}
		}
		rule.Endpoints = slices.DeleteFunc(rule.Endpoints, func(e Endpoint) bool { return len(e.Ports) == 0 })
		ed.rules[key] = rule
		if touched && len(rule.Endpoints) == 0 {
			delete(ed.rules, key)
		}
	}
	if !found {
		return errors.New("no rule lists that host and port; write the host as `policy get --base` shows it")
	}
	return nil
}

func (ed *edit) addMatcher(spec string, allow bool) error {
	target, m, err := parseRequestFlag(spec)
	if err != nil {
		return err
	}
	e, err := ed.findEndpoint(target)
	if err != nil {
		return err
	}
	list := &e.Deny
	if allow {
		list = &e.Allow
		e.Allow, e.Access = e.Allows(), ""
	}
	if !slices.ContainsFunc(*list, func(old Matcher) bool { return old.text(e.Protocol) == m.text(e.Protocol) }) {
		*list = append(*list, m)
	}
	if !allow && e.Enforcement != Enforce {
		ed.warn("%s will only be logged, not blocked, until its endpoint has enforcement: enforce", quote(spec))
	}
	return nil
}

// findEndpoint insists that the command names everything that the change will affect.
func (ed *edit) findEndpoint(target Endpoint) (*Endpoint, error) {
	rule, exists := ed.rules[ed.RuleName]
	if !exists {
		return nil, fmt.Errorf("the policy has no rule %s; create it with --add-endpoint", quote(ed.RuleName))
	}
	if paths := rule.binaryPaths(); !ed.AnyBinary && !slices.Equal(sortedSet(paths), sortedSet(ed.Binaries)) {
		return nil, fmt.Errorf("rule %s applies to %s; give exactly those with --binary, or use --any-binary", quote(ed.RuleName), quoteList(paths))
	}
	var found []*Endpoint
	for i := range rule.Endpoints {
		e := &rule.Endpoints[i]
		if e.Host == target.Host && slices.Contains(e.Ports, target.Ports[0]) && (ed.EndpointPath == nil || *ed.EndpointPath == e.Path) {
			found = append(found, e)
		}
	}
	switch {
	case len(found) == 0:
		return nil, fmt.Errorf("rule %s has no such endpoint; create it with --add-endpoint", quote(ed.RuleName))
	case len(found) > 1:
		return nil, fmt.Errorf("rule %s has %d endpoints for that host and port; pick one with --endpoint-path", quote(ed.RuleName), len(found))
	case !slices.Equal(found[0].Ports, target.Ports):
		return nil, fmt.Errorf("the endpoint has the ports %v; name exactly those, separated by commas", found[0].Ports)
	case found[0].Protocol != REST && found[0].Protocol != WebSocket:
		return nil, errors.New("the endpoint's protocol is not rest or websocket, so methods and paths are not judged; set one first")
	}
	return found[0], nil
}

func (r Rule) binaryPaths() []string {
	paths := make([]string, len(r.Binaries))
	for i, binary := range r.Binaries {
		paths[i] = binary.Path
	}
	return paths
}

// union appends to list the items that it lacks.
func union[T comparable](list, more []T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
