// Package proposal says what a proposed network rule means: how a denial becomes one, how
// an agent's is made to fit a policy, when a policy already has it, and what about it a
// person should see. It does no I/O.
//
// An approved rule always stands under a key of its own. Merged into another, it would
// give that rule's programs its endpoints too, and could not be withdrawn cleanly.
package proposal

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

const (
	// MaxBytes bounds a rule's document.
	MaxBytes = 64 << 10
	// maxNameBytes leaves room, within the limit on keys, for a number after the name.
	maxNameBytes = 140
)

// A Rule is a network rule with the key that it asks for.
type Rule struct {
	Key string
	policy.Rule
}

// Parse reads and validates a policy file that holds one rule and nothing else.
func Parse(document string) (Rule, error) {
	p, err := policy.ParseEffective("", []byte(document))
	if err != nil {
		return Rule{}, err
	}
	if len(p.Rules) != 1 || p.Filesystem != nil || p.Landlock != nil || p.Process != nil || len(p.Middlewares) > 0 {
		return Rule{}, fmt.Errorf("a proposal is one network rule and nothing else, and this has %d", len(p.Rules))
	}
	key := slices.Collect(maps.Keys(p.Rules))[0]
	if len(p.Rules[key].Endpoints) == 0 || len(p.Rules[key].Binaries) == 0 {
		return Rule{}, fmt.Errorf("rule %q would allow nothing; give it an endpoint and a binary", key)
	}
	return Rule{key, p.Rules[key]}, nil
}

// Alone returns a policy with nothing but the rule.
func (r Rule) Alone() *policy.Policy {
	return &policy.Policy{Version: 1, Rules: map[string]policy.Rule{r.Key: r.Rule}}
}

// Document returns what [Parse] reads.
func (r Rule) Document() string { return string(r.Alone().YAML()) }

// Fingerprint is the same for rules that differ only in their names.
func (r Rule) Fingerprint() string {
	r.Key, r.Name = "", ""
	return r.Alone().Hash()
}

// KeyFor returns a name with nothing in it that could pass for more than one word of a log line.
func KeyFor(name string) string {
	key := bytes.Map(func(c rune) rune {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '.' {
			return c
		}
		return '_'
	}, []byte(strings.TrimSpace(name)))
	return string(key[:min(len(key), maxNameBytes)])
}

// FreeKey returns the rule's key, with a number after it if it is taken.
func (r Rule) FreeKey(taken func(key string) bool) string {
	key := r.Key
	for n := 2; taken(key); n++ {
		key = r.Key + "_" + strconv.Itoa(n)
	}
	return key
}

// KeyIn returns the key under which a policy has exactly this rule, or "".
func (r Rule) KeyIn(p *policy.Policy) string {
	wanted := r.Fingerprint()
	for _, key := range append([]string{r.Key}, slices.Sorted(maps.Keys(p.Rules))...) {
		if rule, exists := p.Rules[key]; exists && slices.Equal(rule.Binaries, r.Binaries) && (Rule{Rule: rule}).Fingerprint() == wanted {
			return key
		}
	}
	return ""
}

// Destination returns the first host and port.
func (r Rule) Destination() string { return authority(r.Endpoints[0].Host, r.Endpoints[0].Ports[0]) }

// Subject returns the first host, port and binary. An agent's newer proposal replaces those with the same.
func (r Rule) Subject() string { return r.Destination() + " " + r.Binaries[0].Path }

// Destinations returns every host and port.
func (r Rule) Destinations() (all []string) {
	for _, e := range r.Endpoints {
		for _, port := range e.Ports {
			all = append(all, authority(e.Host, port))
		}
	}
	return all
}

// Meets returns a host and port, as given, if one connection could match both them and the rule. Otherwise it returns "".
func (r Rule) Meets(host string, port uint16) string {
	other := &policy.Endpoint{Host: host, Ports: []uint16{port}}
	if slices.ContainsFunc(r.Endpoints, func(e policy.Endpoint) bool { return meet(&e, other) }) {
		return authority(host, port)
	}
	return ""
}

func authority(host string, port uint16) string {
	return net.JoinHostPort(cmp.Or(host, "*"), strconv.Itoa(int(port)))
}

func hostOf(e *policy.Endpoint) pattern.Host {
	host, _ := pattern.ParseHost(e.Host)
	return host
}

// meet reports whether one connection can match both endpoints.
func meet(a, b *policy.Endpoint) bool {
	return slices.ContainsFunc(a.Ports, func(port uint16) bool { return slices.Contains(b.Ports, port) }) && hostOf(a).Overlaps(hostOf(b))
}

// A placed endpoint is one of a policy's, with its rule.
type placed struct {
	*policy.Endpoint
	key      string
	binaries []policy.Binary
}

// meeting returns the endpoints of p that meet e, by key and then in order.
func meeting(p *policy.Policy, e *policy.Endpoint) (found []placed) {
	for key, rule := range p.Rules {
		for i := range rule.Endpoints {
			if meet(&rule.Endpoints[i], e) {
				found = append(found, placed{&rule.Endpoints[i], key, rule.Binaries})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b placed) int { return cmp.Compare(a.key, b.key) })
	return found
}

func enforces(e *policy.Endpoint) bool {
	return e.Protocol.Inspected() && e.Enforcement == policy.Enforce
}
