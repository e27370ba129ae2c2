package policy

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Grant is one atom of permission. It stays the same when a rule is renamed,
// merged or reordered and when a preset is expanded, so provenance can be kept by it.
type Grant struct {
	// Binary and Host are patterns as the policy has them; Host is canonical, and empty if absent.
	Binary, Host string
	Port         uint16
	// Request is empty for the connection itself. Otherwise it spells out one allow
	// rule with its protocol and selector, as in `rest method="GET" path="/**"`.
	Request string
}

// Origin says how a grant came into a policy.
type Origin string

// The origins. Only the first two let an exact name resolve to an internal address.
const (
	OriginUser     Origin = "user"
	OriginProfile  Origin = "profile"
	OriginApproval Origin = "approval"
)

// Provenance records who made a grant and until when.
type Provenance struct {
	Origin Origin
	// Author is whoever wrote or approved the grant.
	Author string
	// Expires is zero for a permanent grant. Whoever stores the policy removes expired grants.
	Expires time.Time
}

// Grants returns everything that a valid policy permits, sorted and without repeats.
// Deny rules and settings such as enforcement are not grants.
func (p *Policy) Grants() []Grant {
	var grants []Grant
	for _, rule := range p.Rules {
		for i := range rule.Endpoints {
			e := &rule.Endpoints[i]
			host := e.host().String()
			for _, request := range e.requestTexts() {
				for _, binary := range rule.Binaries {
					for _, port := range e.Ports {
						grants = append(grants, Grant{Binary: binary.Path, Host: host, Port: port, Request: request})
					}
				}
			}
		}
	}
	slices.SortFunc(grants, func(a, b Grant) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Binary, b.Binary), cmp.Compare(a.Request, b.Request))
	})
	return slices.Compact(grants)
}

func (e *Endpoint) requestTexts() []string {
	texts := []string{""}
	for _, m := range e.Allows() {
		texts = append(texts, e.GrantText(&m))
	}
	if e.MCP.AllowsAll() {
		texts = append(texts, e.GrantText(nil))
	}
	return texts
}

// GrantText returns the [Grant.Request] of one of the endpoint's allow rules or, for nil, of all known MCP methods.
func (e *Endpoint) GrantText(m *Matcher) string {
	scope := string(e.Protocol)
	if e.Path != "**" && e.Path != "/**" {
		scope += term("under", e.Path)
	}
	if m == nil {
		return scope + " all_known_methods"
	}
	return scope + m.text(e.Protocol)
}

// text is the same for matchers that differ only in spelling or order.
func (m Matcher) text(protocol Protocol) string {
	if protocol == REST || protocol == WebSocket {
		m.Method = strings.ToUpper(m.Method)
	}
	if m.Path == "**" {
		m.Path = "/**"
	}
	var text strings.Builder
	text.WriteString(term("method", m.Method) + term("path", m.Path))
	for _, name := range sortedKeys(m.Query) {
		text.WriteString(terms("query["+strconv.Quote(name)+"]", m.Query[name]))
	}
	text.WriteString(term("operation_type", m.OperationType) + term("operation_name", m.OperationName))
	text.WriteString(terms("fields", m.Fields) + terms("tool", m.toolNames()))
	return text.String()
}

func term(name, value string) string {
	if value == "" {
		return ""
	}
	return terms(name, []string{value})
}

func terms(name string, values []string) string {
	if len(values) == 0 {
		return ""
	}
	values = sortedSet(values)
	for i, value := range values {
		values[i] = strconv.Quote(value)
	}
	return " " + name + "=" + strings.Join(values, "|")
}
