package gate

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/openshell/openshell/policy"
)

// somePublicAddress stands for the answer to a lookup that is not made. It is never dialled.
var somePublicAddress = netip.AddrFrom4([4]byte{192, 88, 99, 1})

// A Query is a question for [Explain].
type Query struct {
	Flow
	// IP is the one address that the host resolves to. If it is not valid, a name is taken to be public.
	IP netip.Addr
	// Method and Path, both or neither, describe an ordinary request with no body. Path may have a query.
	Method, Path string
}

// Explain returns what a supervisor would decide under p, a policy that a user wrote.
// Reason is set for an allow too. The error is for an invalid policy or an incomplete query.
func Explain(ctx context.Context, p *policy.Policy, q Query) (policy.Decision, error) {
	engine, err := New(p, Options{})
	if err != nil {
		return policy.Decision{}, err
	}
	if (q.Method == "") != (q.Path == "") {
		return policy.Decision{}, errors.New("a request needs both a method and a path; give both, or neither to judge only the connection")
	}
	c := engine.Connect(ctx, q.Flow)
	addr := q.IP
	if !addr.IsValid() {
		addr = c.Addr()
	}
	assumed := !addr.IsValid()
	if assumed {
		addr = somePublicAddress
	}
	d := c.Vet([]netip.Addr{addr})
	if assumed && d != c.Decision {
		d.Reason = "the host is taken to resolve to a public address which is not in allowed_ips; give its real address with --ip"
	}
	if d.Verdict != policy.Allow {
		return d, nil
	}
	if q.Method == "" {
		d.Reason = fmt.Sprintf("connection allowed by rule '%s'", d.Rule)
		return d, nil
	}
	r := c.Request(Request{Method: q.Method, Target: q.Path})
	switch {
	case r.Verdict != policy.Allow:
	case c.Mode() == Inspected:
		r.Reason = fmt.Sprintf("%s %s allowed by rule '%s'", q.Method, r.Path, r.Rule)
	default:
		r.Reason = fmt.Sprintf("connection allowed by rule '%s', which does not judge methods or paths", r.Rule)
	}
	return r.Decision, nil
}
