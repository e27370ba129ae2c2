package model

import (
	"net/netip"
	"net/url"

	"github.com/openshell/openshell/policy/gate"
	"github.com/openshell/openshell/prover-svc/internal/classes"
	"github.com/openshell/openshell/prover-svc/internal/logic"
	"github.com/openshell/openshell/prover-svc/internal/replay"
)

// Traffic spells out an assignment in which [Space.Possible] holds, on the site's first port.
func (s *Space) Traffic(a logic.Assignment) *replay.Traffic {
	callers := s.callers.values(a)
	t := &replay.Traffic{
		Flow:    gate.Flow{Binary: callers[0], Ancestors: callers[1:], Host: s.site.Host, Port: s.site.Ports[0]},
		Address: s.address.value(a),
		Form:    s.form.value(a),
		Key:     replay.Key{Use: s.use.value(a), Provider: s.provider.value(a), ProfileAsks: a.Holds(s.profileAsks)},
	}
	switch s.gateway.value(a) {
	case sameAddress:
		t.HostGateway = t.Address
	case otherAddress:
		t.HostGateway = addressOtherThan(t.Address)
	}
	if t.Form.HasRequest() {
		t.Method, t.Target, t.Upgrade = s.method.value(a), s.target(a), a.Holds(s.upgrade)
		t.Content = s.contentOf(a)
	}
	return t
}

func addressOtherThan(addr netip.Addr) netip.Addr {
	some := classes.Addresses()
	if some[1] == addr {
		return some[0]
	}
	return some[1]
}

func (s *Space) target(a logic.Assignment) string {
	target := s.path.value(a)
	if a.Holds(s.hiddenSlash) {
		target += ";%2F"
	}
	query := url.Values{}
	for name, values := range s.query {
		query[name] = values.values(a)
	}
	if encoded := query.Encode(); encoded != "" {
		target += "?" + encoded
	}
	return target
}

func (s *Space) contentOf(a logic.Assignment) replay.Content {
	c := replay.Content{Syntax: s.syntax.value(a), Bytes: s.bytes.value(a)}
	switch c.Syntax {
	case replay.GraphQL:
		if id := s.persisted.value(a); id != "" {
			c.Operations = append(c.Operations, gate.Operation{PersistedID: id})
		}
		if a.Holds(s.inline) {
			c.Operations = append(c.Operations, gate.Operation{Type: s.operationType.value(a), Name: s.operationName.value(a), Fields: s.fields.values(a)})
		}
	case replay.Calls:
		c.Version, c.Batch = s.version.value(a), a.Holds(s.batch)
		switch call := s.call.value(a); {
		case s.method.value(a) != "POST":
		case a.Holds(s.response):
			c.Calls = []gate.Call{{}}
		case call == toolsCall:
			c.Calls = []gate.Call{{Method: call, Tool: s.tool.value(a)}}
		default:
			c.Calls = []gate.Call{{Method: call}}
		}
	}
	return c
}
