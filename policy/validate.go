package policy

import (
	"strings"
	"unicode"

	"github.com/openshell/openshell/policy/internal/document"
	"github.com/openshell/openshell/policy/pattern"
)

// Bounds on a policy, which keep every later step quick whatever it is given.
const (
	// maxEndpoints bounds the pairwise overlap check.
	maxEndpoints = 8192
	// maxGrants bounds binaries × ports × allow rules, which [Policy.Grants] expands.
	maxGrants = 65536
	// The format's own limits on middleware.
	maxMiddlewares     = 10
	maxMiddlewareHosts = 32
)

// Validate checks a policy that was built or changed in memory. The error is an
// [*InvalidError]. Unlike [Parse] it accepts the rule keys of providers.
func (p *Policy) Validate() error {
	r := &report{}
	if p == nil {
		r.fail(root, "there is no policy")
	} else {
		r.checkPolicy(p)
	}
	return r.err()
}

func (r *report) checkPolicy(p *Policy) {
	switch p.Version {
	case 1:
	case 0:
		r.fail(root.Key("version"), `is required and must be 1; start the policy with "version: 1"`)
	default:
		r.fail(root.Key("version"), "%d is not supported; the only version is 1", p.Version)
	}
	r.checkStartup(p)
	if !r.checkSize(p) {
		return
	}
	for _, key := range sortedKeys(p.Rules) {
		r.checkRule(key, p.Rules[key])
	}
	for at, e := range p.endpoints {
		r.checkEndpoint(at, e)
	}
	r.checkMiddlewares(p)
	if len(r.errors) > 0 {
		return // what follows relies on well-formed parts
	}
	r.checkOverlapsAmong(p.endpoints)
	if err := document.Encode(p).CheckBounds(); err != nil {
		r.fail(root, "%s", err.Message)
	}
}

func (r *report) checkSize(p *Policy) bool {
	var endpoints, grants int64
	for _, rule := range p.Rules {
		for i := range rule.Endpoints {
			e := &rule.Endpoints[i]
			endpoints++
			grants += int64(max(len(rule.Binaries), 1)) * int64(len(e.Ports)) * int64(1+len(e.Allows()))
		}
	}
	switch at := root.Key("network_policies"); {
	case endpoints > maxEndpoints:
		r.fail(at, "has %d endpoints and the limit is %d; join hosts with a wildcard, or ports in one list", endpoints, maxEndpoints)
	case grants > maxGrants:
		r.fail(at, "makes %d combinations of binary, port and allow rule, and the limit is %d; join binaries or paths with a glob", grants, maxGrants)
	default:
		return true
	}
	return false
}

func hasControl(s string) bool { return strings.ContainsFunc(s, unicode.IsControl) }

func (r *report) checkRule(key string, rule Rule) {
	at := rulePath(key)
	if strings.TrimSpace(key) == "" || hasControl(key) {
		r.fail(at, "a rule's key appears in logs and headers, so it cannot be blank or hold control characters; rename it")
	}
	if hasControl(rule.Name) {
		r.fail(at.Key("name"), "holds a control character; remove it")
	}
	for i, binary := range rule.Binaries {
		at := at.Key("binaries").Index(i)
		if binary.Path == "" {
			r.fail(at, "needs a path, such as /usr/bin/curl")
		}
		r.checkGlobs(at.Key("path"), pattern.Binary, binary.Path)
	}
}

func (r *report) checkGlobs(at *document.Path, compile func(string) (*pattern.Glob, error), globs ...string) {
	for _, text := range globs {
		if _, err := compile(text); err != nil {
			r.fail(at, "%s %v", quote(text), err)
		}
	}
}

func (r *report) checkHost(at *document.Path, text string) pattern.Host {
	host, err := pattern.ParseHost(text)
	if err != nil {
		r.fail(at, "%s %v", quote(text), err)
	}
	return host
}

func (r *report) checkMiddlewares(p *Policy) {
	section := root.Key("network_middlewares")
	if len(p.Middlewares) > maxMiddlewares {
		r.fail(section, "has %d entries and the limit is %d; remove some", len(p.Middlewares), maxMiddlewares)
		return
	}
	orders := map[int]string{}
	for _, key := range sortedKeys(p.Middlewares) {
		m, at := p.Middlewares[key], section.Key(key)
		if m.Middleware == "" {
			r.fail(at, "needs middleware: openshell/regex, or the name of a registered service")
		}
		if other, taken := orders[m.Order]; taken {
			r.fail(at.Key("order"), "%d is also the order of %s; give each entry its own (the default is 0)", m.Order, quote(other))
		}
		orders[m.Order] = key
		checkChoice(r, at.Key("on_error"), m.OnError, "fail_closed", "fail_open")
		if len(m.Endpoints.Include) == 0 || len(m.Endpoints.Include)+len(m.Endpoints.Exclude) > maxMiddlewareHosts {
			r.fail(at, "needs endpoints.include, with at most %d hosts in include and exclude together", maxMiddlewareHosts)
			continue
		}
		include := r.checkHostList(at.Key("endpoints").Key("include"), m.Endpoints.Include)
		exclude := r.checkHostList(at.Key("endpoints").Key("exclude"), m.Endpoints.Exclude)
		if m.OnError == "fail_open" || len(r.errors) > 0 {
			continue
		}
		for endpointAt, e := range p.endpoints {
			if e.TLS == TLSSkip && selects(include, exclude, e.host()) {
				r.fail(at, "must see all traffic to %s, but %s has tls: skip; exclude the host, or set on_error: fail_open", quote(e.Host), endpointAt)
			}
		}
	}
}

func (r *report) checkHostList(at *document.Path, texts []string) []pattern.Host {
	hosts := make([]pattern.Host, len(texts))
	for i, text := range texts {
		switch text {
		case "":
			r.fail(at.Index(i), "is empty; write a host")
		case "*", "**": // selecting every host grants nothing, so it is allowed here
		default:
			hosts[i] = r.checkHost(at.Index(i), text)
		}
	}
	return hosts
}

// selects reports whether some name that host matches may be included and not excluded.
func selects(include, exclude []pattern.Host, host pattern.Host) bool {
	for _, in := range include {
		excluded := false
		for _, out := range exclude {
			excluded = excluded || surelyCovers(out, host) || surelyCovers(out, in)
		}
		if in.Overlaps(host) && !excluded {
			return true
		}
	}
	return false
}

func surelyCovers(wide, narrow pattern.Host) bool {
	return wide.String() == "" || wide.String() == narrow.String() || narrow.Exact() && wide.Overlaps(narrow)
}

// host returns the pattern of a valid endpoint.
func (e *Endpoint) host() pattern.Host {
	host, _ := pattern.ParseHost(e.Host)
	return host
}

// Unenforceable names every field that is valid but that the supervisor cannot
// enforce yet, or returns nil. Running such a policy would claim a protection that
// is not in force, so it must be refused. The error is an [*InvalidError].
func (p *Policy) Unenforceable() error {
	r := &report{}
	p.eachUnenforceable(r.fail)
	return r.err()
}

func (p *Policy) eachUnenforceable(note func(at *document.Path, format string, args ...any)) {
	for at, e := range p.endpoints {
		if e.Protocol == SQL {
			note(at.Key("protocol"), "sql cannot be enforced; use protocol: tcp to judge only the connection")
		}
		if e.CredentialSigning != "" {
			note(at.Key("credential_signing"), "is not supported yet; remove it")
		}
	}
	if len(p.Middlewares) > 0 {
		note(root.Key("network_middlewares"), "cannot be enforced yet; remove the section")
	}
}
