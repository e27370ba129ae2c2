package model

import (
	"net/netip"
	"slices"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/prover-svc/internal/classes"
	"github.com/openshell/openshell/prover-svc/internal/logic"
	"github.com/openshell/openshell/prover-svc/internal/replay"
)

// A Side is what one policy does with the traffic of a space. Its terms are those of a [replay.Verdict].
type Side struct {
	Admitted, Connects, Passes logic.Term

	*Space
	endpoints []*endpoint
	admits    []logic.Term // by endpoint
	routes    []route
	pools     map[pool]logic.Term
}

// ApprovedHosts are the exact names that each policy has only from approvals. A name alone then opens no internal address.
type ApprovedHosts struct{ Subject, Reference []string }

// gatewayAddress says what the driver supplies for an alias of the host gateway.
type gatewayAddress int

const (
	noGateway gatewayAddress = iota
	sameAddress
	otherAddress
)

func (s *Space) declareAddress() {
	s.gateway = newOption(s.Circuit, noGateway)
	if policy.IsGatewayAlias(s.site.Host) {
		s.gateway = newOption(s.Circuit, noGateway, sameAddress, otherAddress)
	}
	if literal, err := netip.ParseAddr(s.site.Host); err == nil {
		s.address = newOption(s.Circuit, literal)
		return
	}
	subject, _ := allowedRanges(s.site.subject)
	reference, _ := allowedRanges(s.site.reference)
	s.address = newOption(s.Circuit, classes.Addresses(subject, reference)...)
}

// allowedRanges reads the first endpoint's. Validation has made sure that the others agree.
func allowedRanges(endpoints []*endpoint) (ranges []netip.Prefix, readable bool) {
	if len(endpoints) == 0 {
		return nil, true
	}
	for _, entry := range endpoints[0].AllowedIPs {
		prefix, err := policy.ParseAllowedIP(entry)
		if err != nil {
			return nil, false
		}
		ranges = append(ranges, prefix)
	}
	return ranges, true
}

func (s *Space) newSide(endpoints []*endpoint, approvedHosts []string) *Side {
	d := &Side{Space: s, endpoints: endpoints, pools: map[pool]logic.Term{}}
	for _, e := range endpoints {
		d.admits = append(d.admits, s.callers.some(e.programs()))
	}
	d.findRoutes()
	d.Admitted = s.Or(d.admits...)
	d.Connects = s.And(d.Admitted, d.acceptsAddress(approvedHosts))
	d.Passes = s.And(d.Connects, d.carries(), d.permitsKey())
	return d
}

// admittedBy is true if one of the endpoints that admit the caller has the property.
func (d *Side) admittedBy(has func(*endpoint) bool) logic.Term {
	var terms []logic.Term
	for i, e := range d.endpoints {
		if has(e) {
			terms = append(terms, d.admits[i])
		}
	}
	return d.Or(terms...)
}

func (d *Side) acceptsAddress(approvedHosts []string) logic.Term {
	if policy.IsControlPlanePort(d.site.Ports[0]) || policy.IsAlwaysBlockedHost(d.site.Host) {
		return logic.False
	}
	named := d.admittedBy(func(e *endpoint) bool { return e.host.Exact() })
	var accepts logic.Term
	switch ranges, readable := allowedRanges(d.endpoints); {
	case !readable:
		accepts = logic.False
	case len(ranges) > 0:
		accepts = d.address.where(func(addr netip.Addr) bool { return classes.Holds(ranges, addr) })
	default:
		_, notLiteral := netip.ParseAddr(d.site.Host)
		declared := d.And(named, logic.Bool(notLiteral == nil || !slices.Contains(approvedHosts, d.site.Host)))
		accepts = d.Or(declared, d.address.where(func(addr netip.Addr) bool { return policy.IsPublic(addr, nil) }))
	}
	return d.If(d.And(named, d.gateway.is(noGateway).Not()), d.gateway.is(sameAddress), accepts)
}

func (d *Side) inspected() logic.Term {
	return d.admittedBy(func(e *endpoint) bool { return e.Protocol.Inspected() })
}

// opaque holds only where the connection is not inspected.
func (d *Side) opaque() logic.Term {
	return d.And(d.inspected().Not(), d.admittedBy(func(e *endpoint) bool { return e.TLS == policy.TLSSkip || e.Protocol == policy.TCP }))
}

// carries is true of what gets through a connection that is allowed.
func (d *Side) carries() logic.Term {
	slashFits := d.implies(d.encodedSlash(), d.admittedBy(func(e *endpoint) bool { return e.AllowEncodedSlash }))
	parsed := d.Or(
		d.And(d.hasRequest(), slashFits),
		d.And(d.form.is(replay.RawBytes), logic.Bool(!isWebPort(d.site.Ports[0]))),
	)
	return d.Or(d.form.is(replay.Connection), d.opaque(), d.If(d.inspected(), d.And(d.hasRequest(), d.pick(d.inspect)), parsed))
}
