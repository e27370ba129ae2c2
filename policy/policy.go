// Package policy defines what a sandbox policy means: its schema, validation,
// editing, address classes and the vocabulary of decisions.
//
// Load a document with [Parse], edit it with [Policy.Apply], and judge traffic
// with package gate. A policy without rules denies every connection. Nothing here
// reads a file, resolves a name or dials, and no method changes its receiver.
package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	"github.com/openshell/openshell/policy/internal/document"
	"github.com/openshell/openshell/policy/pattern"
)

// A Policy is one policy document. A nil section is an absent one.
type Policy struct {
	Version     int                   `doc:"version,always"`
	Filesystem  *Filesystem           `doc:"filesystem_policy"`
	Landlock    *Landlock             `doc:"landlock"`
	Process     *Process              `doc:"process"`
	Rules       map[string]Rule       `doc:"network_policies,always"`
	Middlewares map[string]Middleware `doc:"network_middlewares"`
}

// Filesystem lists the paths that a workload can reach. Anything else is closed.
type Filesystem struct {
	IncludeWorkdir bool     `doc:"include_workdir,always"`
	ReadOnly       []string `doc:"read_only"`
	ReadWrite      []string `doc:"read_write"`
}

// Landlock says what happens when a file restriction cannot be applied.
type Landlock struct {
	Compatibility Compatibility `doc:"compatibility,fold"`
}

// Compatibility is a Landlock mode. The empty value means [BestEffort].
type Compatibility string

// The Landlock modes.
const (
	BestEffort      Compatibility = "best_effort"
	HardRequirement Compatibility = "hard_requirement"
)

// Process names the workload's identity: "sandbox", a decimal id, or "" for the driver's choice.
type Process struct {
	RunAsUser  string `doc:"run_as_user,fold"`
	RunAsGroup string `doc:"run_as_group,fold"`
}

// A Rule lets each of its binaries reach each of its endpoints.
// Its identity is its key in [Policy.Rules]; Name is for display and may be empty.
type Rule struct {
	Name      string     `doc:"name"`
	Endpoints []Endpoint `doc:"endpoints"`
	Binaries  []Binary   `doc:"binaries"`
}

// A Binary is the real path of an executable, or a glob over such paths.
type Binary struct {
	Path string `doc:"path,bare"`
}

// A Middleware is a stage that sees traffic after the rules have let it through.
type Middleware struct {
	Name       string          `doc:"name"`
	Middleware string          `doc:"middleware"`
	Order      int             `doc:"order"`
	OnError    string          `doc:"on_error,fold"`
	Endpoints  MiddlewareHosts `doc:"endpoints"`
	// Config holds nil, bool, string, json.Number, []any and map[string]any values.
	Config map[string]any `doc:"config"`
}

// MiddlewareHosts selects hosts by pattern. Exclude wins.
type MiddlewareHosts struct {
	Include []string `doc:"include"`
	Exclude []string `doc:"exclude"`
}

// Clone returns a copy that shares nothing with p.
func (p *Policy) Clone() *Policy { return document.Copy(p) }

// YAML returns the canonical form, which [Parse] reads back as an equal policy.
func (p *Policy) YAML() []byte { return p.canonical().YAML() }

// JSON returns the canonical form as indented JSON.
func (p *Policy) JSON() []byte { return p.canonical().JSON() }

// Hash returns the hex SHA-256 of [Policy.YAML]. Comments, layout and the order of keys do not affect it.
func (p *Policy) Hash() string {
	sum := sha256.Sum256(p.YAML())
	return hex.EncodeToString(sum[:])
}

func (p *Policy) canonical() *document.Node {
	c := p.Clone()
	c.normalize()
	return document.Encode(c)
}

// normalize gives hosts, ports and methods their one spelling.
func (p *Policy) normalize() {
	for _, rule := range p.Rules {
		for i := range rule.Endpoints {
			e := &rule.Endpoints[i]
			if host, err := pattern.ParseHost(e.Host); err == nil {
				e.Host = host.String()
			}
			e.Ports = sortedSet(e.Ports)
			if e.Protocol != REST && e.Protocol != WebSocket {
				continue
			}
			for _, matchers := range [][]Matcher{e.Allow, e.Deny} {
				for j := range matchers {
					matchers[j].Method = httpMethod(matchers[j].Method)
				}
			}
		}
	}
}

func sortedSet[T uint16 | string](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// root is the path of the document itself.
var root *document.Path

func rulePath(key string) *document.Path { return root.Key("network_policies").Key(key) }

// endpoints yields every endpoint with its place in the document, by rule key and then in order.
func (p *Policy) endpoints(yield func(*document.Path, *Endpoint) bool) {
	for _, key := range sortedKeys(p.Rules) {
		list, at := p.Rules[key].Endpoints, rulePath(key).Key("endpoints")
		for i := range list {
			if !yield(at.Index(i), &list[i]) {
				return
			}
		}
	}
}
