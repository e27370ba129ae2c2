// Package gate judges traffic against a policy. The supervisor and `policy explain` share it.
//
// Make an [Engine] for each revision. For a connection, call [Engine.Connect]; if that
// allows it, resolve the name and call [Connection.Vet]; then call [Connection.Request]
// for each HTTP request. The package resolves and dials nothing, so the caller must dial
// only the addresses that it had vetted. Everything here is safe for concurrent use.
package gate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

const (
	// maxRemembered bounds the verdicts that one engine keeps. A forgotten one is simply judged again.
	maxRemembered = 4096
	// maxAncestors is how far up the process tree the policy format looks.
	maxAncestors = 64
	// A denial names this many rules and ancestors, and this much of each path, so that it fits a log line.
	maxNamedRules     = 4
	maxNamedAncestors = 8
	maxNamedPathBytes = 512
)

// Options holds what a decision depends on besides the policy.
type Options struct {
	// PublicCIDRs are internal ranges to treat as public. They cannot open an always-blocked address.
	PublicCIDRs []netip.Prefix
	// Provenance says where grants came from. One that is missing was written by a user.
	Provenance map[policy.Grant]policy.Provenance
	// HostGateway, if valid, is the only address of host.openshell.internal and its aliases.
	HostGateway netip.Addr
	// Floor, if it is set, holds whatever the policy and PublicCIDRs say.
	Floor *policy.Floor
	// Learn allows traffic to public addresses that no rule covers. Deny rules still hold, and so do
	// all rules for the hosts of providers and for endpoints with a credential_binding or allowed_ips.
	Learn bool
}

// A Flow is a program's attempt to connect.
type Flow struct {
	// Binary is the real path of the executable; Ancestors are those of its parents, nearest first.
	Binary    string
	Ancestors []string
	Host      string
	Port      uint16
}

// An Engine judges traffic under one policy.
type Engine struct {
	options  Options
	hasRules bool
	// The host index: exact hosts by name, and the others by the labels that end every match.
	exact, wild map[string][]*endpoint

	mu         sync.RWMutex
	remembered map[[sha256.Size]byte]*Connection
}

// An endpoint is one of the policy's, with its rule.
type endpoint struct {
	*policy.Endpoint
	rule          string
	order         int // by rule key, then by place in the rule
	host          pattern.Host
	canonicalHost string
	binaries      []policy.Binary
	route         func() (*route, error) // compiled when first needed
}

// New validates p and indexes it. It keeps no reference to p or o.
// It does not refuse what [policy.Policy.Unenforceable] names; a supervisor must.
func New(p *policy.Policy, o Options) (*Engine, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	p = p.Clone()
	g := &Engine{
		options:    Options{PublicCIDRs: slices.Clone(o.PublicCIDRs), Provenance: maps.Clone(o.Provenance), HostGateway: o.HostGateway.Unmap(), Learn: o.Learn},
		hasRules:   len(p.Rules) > 0,
		exact:      map[string][]*endpoint{},
		wild:       map[string][]*endpoint{},
		remembered: map[[sha256.Size]byte]*Connection{},
	}
	if o.Floor != nil {
		g.options.Floor = &policy.Floor{Open: slices.Clone(o.Floor.Open), Closed: slices.Clone(o.Floor.Closed)}
	}
	order := 0
	for _, key := range slices.Sorted(maps.Keys(p.Rules)) {
		rule := p.Rules[key]
		for i := range rule.Endpoints {
			host, err := pattern.ParseHost(rule.Endpoints[i].Host)
			if err != nil {
				return nil, err
			}
			order++
			e := &endpoint{Endpoint: &rule.Endpoints[i], rule: key, order: order, host: host, canonicalHost: host.String(), binaries: rule.Binaries}
			e.route = sync.OnceValues(e.compile)
			index := g.wild
			if host.Exact() {
				index = g.exact
			}
			index[host.Suffix()] = append(index[host.Suffix()], e)
		}
	}
	return g, nil
}

// candidates returns, in order, every endpoint that may match host.
func (g *Engine) candidates(host string) []*endpoint {
	found := slices.Clone(g.exact[host])
	for suffix := range pattern.Suffixes(host) {
		found = append(found, g.wild[suffix]...)
	}
	slices.SortFunc(found, func(a, b *endpoint) int { return a.order - b.order })
	return found
}

// Connect judges a flow by everything that needs no lookup. It never returns nil, and any failure denies.
func (g *Engine) Connect(ctx context.Context, f Flow) *Connection {
	host, err := policy.NormalizeHost(f.Host)
	if err != nil {
		return refused(policy.CauseMalformed, err.Error())
	}
	f.Host, f.Ancestors = host, f.Ancestors[:min(len(f.Ancestors), maxAncestors)]
	if g.options.Learn {
		return g.learn(f, g.connect(ctx, f))
	}
	return g.connect(ctx, f)
}

func (g *Engine) connect(ctx context.Context, f Flow) *Connection {
	candidates := g.candidates(f.Host)
	if len(candidates) == 0 {
		return g.unlisted(f)
	}
	if f.Binary == "" {
		return refused(policy.CauseError, "the calling program could not be identified")
	}
	key := f.digest()
	g.mu.RLock()
	c := g.remembered[key]
	g.mu.RUnlock()
	if c == nil {
		var err error
		if c, err = g.judge(ctx, f, candidates); err != nil {
			return refused(policy.CauseError, "policy evaluation failed: "+err.Error())
		}
		g.remember(key, c)
	}
	own := *c // the caller can write to Decision
	return &own
}

// digest keeps a cache key small however long the paths are. Lengths keep its parts apart.
func (f Flow) digest() [sha256.Size]byte {
	var buffer [512]byte
	text := strconv.AppendUint(buffer[:0], uint64(f.Port), 10)
	for _, parts := range [][]string{{f.Host, f.Binary}, f.Ancestors} {
		for _, part := range parts {
			text = strconv.AppendInt(append(text, ' '), int64(len(part)), 10)
			text = append(append(text, ':'), part...)
		}
	}
	return sha256.Sum256(text)
}

func (g *Engine) remember(key [sha256.Size]byte, c *Connection) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for victim := range g.remembered { // in random order
		if len(g.remembered) < maxRemembered {
			break
		}
		delete(g.remembered, victim)
	}
	g.remembered[key] = c
}

func (g *Engine) judge(ctx context.Context, f Flow, candidates []*endpoint) (*Connection, error) {
	out, err := evaluate(ctx, f, candidates)
	switch {
	case err != nil:
		return nil, err
	case len(out.Listed) == 0:
		return g.unlisted(f), nil
	case len(out.Admitted) == 0:
		var rules []string
		for _, i := range out.Listed {
			rules = append(rules, candidates[i].rule)
		}
		return refused(policy.CauseBinaryNotListed, binaryReason(f, slices.Compact(rules))), nil
	}
	var matched []*endpoint
	declared, binaries := false, map[string]string{}
	for _, pair := range out.Admitted {
		e := candidates[pair[0]]
		matched = append(matched, e)
		grant := policy.Grant{Binary: e.binaries[pair[1]].Path, Host: f.Host, Port: f.Port}
		binaries[e.rule] = cmp.Or(binaries[e.rule], grant.Binary)
		// Provenance is of the base policy, where an approval may repeat a provider's grant.
		declared = declared || e.host.Exact() && (policy.IsProviderRule(e.rule) || g.authored(grant))
	}
	return g.admit(f, slices.Compact(matched), binaries, declared)
}

// Provenance says where a grant came from. Of one that a user wrote it may not know the author.
func (g *Engine) Provenance(grant policy.Grant) policy.Provenance {
	source := g.options.Provenance[grant]
	source.Origin = cmp.Or(source.Origin, policy.OriginUser)
	return source
}

// authored reports whether a user or a profile wrote the grant, rather than an agent proposing it.
func (g *Engine) authored(grant policy.Grant) bool {
	source, recorded := g.options.Provenance[grant]
	return !recorded || source.Origin == policy.OriginUser || source.Origin == policy.OriginProfile
}

func refused(cause policy.Cause, reason string) *Connection {
	return &Connection{Decision: policy.Decision{
		Gate: policy.GateConnection, Engine: policy.EngineOPA, Code: policy.CodePolicyDenied,
		Cause: cause, Reason: reason, Detail: "not permitted by policy",
	}}
}

func (g *Engine) unlisted(f Flow) *Connection {
	if !g.hasRules {
		return refused(policy.CauseNoRule, "network connections not allowed by policy")
	}
	return refused(policy.CauseNoRule, "endpoint "+net.JoinHostPort(f.Host, strconv.Itoa(int(f.Port)))+" is not allowed by any policy")
}

func binaryReason(f Flow, rules []string) string {
	var ancestors, parts []string
	for _, path := range f.Ancestors[:min(len(f.Ancestors), maxNamedAncestors)] {
		ancestors = append(ancestors, shorten(path))
	}
	if len(f.Ancestors) > maxNamedAncestors {
		ancestors = append(ancestors, "...")
	}
	for _, rule := range rules[:min(len(rules), maxNamedRules)] {
		parts = append(parts, fmt.Sprintf("binary '%s' not allowed in policy '%s' (ancestors: [%s])", shorten(f.Binary), rule, strings.Join(ancestors, " -> ")))
	}
	if len(rules) > maxNamedRules {
		parts = append(parts, fmt.Sprintf("nor in %d more", len(rules)-maxNamedRules))
	}
	return strings.Join(parts, "; ") + fmt.Sprintf("; only real paths match, never a symlink or a script: list '%s' under binaries", shorten(f.Binary))
}

func shorten(path string) string {
	if len(path) > maxNamedPathBytes {
		return path[:maxNamedPathBytes] + "..."
	}
	return path
}
