package model

import (
	"github.com/openshell/openshell/prover-svc/internal/classes"
	"github.com/openshell/openshell/prover-svc/internal/logic"
	"github.com/openshell/openshell/prover-svc/internal/replay"
)

// permitsKey is true if the policy lets a key be used as the traffic asks.
func (d *Side) permitsKey() logic.Term {
	inBody, inMessage, blind := d.use.is(replay.InBody), d.use.is(replay.InMessage), d.use.is(replay.Blind)
	rewrites := func(e *endpoint) logic.Term {
		return d.Or(d.And(inBody, logic.Bool(e.RequestBodyCredentialRewrite)), d.And(inMessage, logic.Bool(e.WebSocketCredentialRewrite)))
	}
	// A binding holds for every program, not only for those of its rule.
	var bound, boundAndAsks []logic.Term
	for _, e := range d.endpoints {
		if e.CredentialBinding != nil {
			binds := d.And(d.provider.is(e.CredentialBinding.Provider), d.path.matches(classes.Selector, e.Path))
			bound, boundAndAsks = append(bound, binds), append(boundAndAsks, d.And(binds, rewrites(e)))
		}
	}
	byProfile := d.provider.is("")
	asks := d.If(byProfile, d.profileAsks, d.Or(boundAndAsks...))
	whenInspected := d.pick(func(e *endpoint) logic.Term {
		return d.Or(
			d.And(blind, logic.Bool(e.AllowUninspectedCredentials)),
			d.And(rewrites(e), d.implies(logic.Bool(e.ofProvider), asks)),
		)
	})
	otherwise := d.And(blind, d.admittedBy(func(e *endpoint) bool { return !e.AllowUninspectedCredentials }).Not())
	return d.And(
		d.Or(byProfile, d.And(d.Or(bound...), d.opaque().Not())),
		d.Or(d.use.is(replay.InHeader), d.If(d.inspected(), whenInspected, otherwise)),
	)
}
