// Package tighten cuts a policy's network rules down to what recorded traffic used.
//
// Less text is not always less access: an endpoint that nothing used may hold a deny, or be what
// has another's requests inspected. So a cut is only a guess. The gates must let all that was used
// through it, and the prover must find it within the policy; where either objects, the endpoint
// concerned is put back, until neither does.
package tighten

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/openshell/openshell/cli/internal/proof"
	"github.com/openshell/openshell/cli/internal/recorded"
	"github.com/openshell/openshell/cli/internal/replay"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

// maxRounds bounds the cuts that are tried, and with them the prover's runs.
const maxRounds = 256

// Input is a sandbox's policy and its past.
type Input struct {
	// Base is as it is stored. Effective has the providers' rules too.
	Base, Effective *policy.Policy
	Provenance      map[policy.Grant]policy.Provenance
	// Approved are further grants that are not, or once were not, a user's own.
	Approved []policy.Grant
	Traffic  *recorded.Traffic
	Check    proof.Checker
	// DropOnly keeps each remaining binary and allow rule as it is written.
	DropOnly bool
}

// A tightener holds the state of one search.
type tightener struct {
	Input
	index *replay.Index
	uses  map[*replay.Endpoint]*use
	// views are the ways in which the gates may see addresses, each with the gates of the present policy.
	views []view
	// outdated counts the flows and requests that passed once and that the present policy denies.
	outdated int
}

type view struct {
	options gate.Options
	gates   *replay.Gates
}

// An objection is traffic that a cut treats wrongly.
type objection struct {
	host     string
	port     uint16
	programs []string
	why      string
}

// Tighten returns a policy only if it is proved within the present one.
func Tighten(ctx context.Context, in Input) (*Result, error) {
	t := &tightener{Input: in}
	if err := t.prepare(); err != nil {
		return nil, err
	}
	t.mark(ctx)
	// Narrowing writes more rules than it replaces, and writes what a workload named.
	if t.cut().Validate() != nil {
		t.DropOnly = true
	}
	var restored []*use
	rounds := 0
	for ; ; rounds++ {
		objected, err := t.try(ctx)
		if err != nil {
			return nil, err
		}
		if objected == nil {
			break
		}
		u := t.suspect(objected)
		if u == nil || rounds == maxRounds {
			return nil, errors.New("found no smaller policy that is safe: " + objected.why)
		}
		if u.restore(objected.why); !slices.Contains(restored, u) {
			restored = append(restored, u)
		}
	}
	// An earlier suspect may have been innocent. The last one was not.
	for _, u := range restored[:min(max(len(restored)-1, 0), maxRounds-rounds)] {
		level, why := u.level, u.restoredFor
		u.level, u.restoredFor = asUsed, ""
		if objected, err := t.try(ctx); objected != nil || err != nil {
			u.level, u.restoredFor = level, why
		}
	}
	return t.result(), ctx.Err()
}

func (t *tightener) prepare() error {
	// Only the gateway knows which internal ranges count as public, so both extremes must hold.
	lenient := gate.Options{Provenance: t.Provenance, PublicCIDRs: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}}
	for _, options := range []gate.Options{{Provenance: t.Provenance}, lenient} {
		gates, err := replay.New(t.Effective, options)
		if err != nil {
			return err
		}
		t.index, t.views = gates.Index, append(t.views, view{options, gates})
	}
	return nil
}

// withProviders returns the effective policy that a base policy would give.
func (t *tightener) withProviders(base *policy.Policy) *policy.Policy {
	effective := *t.Effective
	effective.Rules = maps.Clone(base.Rules)
	for key, rule := range t.Effective.Rules {
		if policy.IsProviderRule(key) {
			effective.Rules[key] = rule
		}
	}
	return &effective
}

// try returns nil if the present cut loses nothing that was used and gains nothing.
func (t *tightener) try(ctx context.Context) (*objection, error) {
	base := t.cut()
	effective := t.withProviders(base)
	if objected, err := t.lost(ctx, effective); objected != nil || err != nil {
		return objected, err
	}
	pairs := [][2]*policy.Policy{{effective, t.Effective}}
	if len(effective.Rules) > len(base.Rules) {
		// A provider's rule can hide a gain until it is detached.
		pairs = append(pairs, [2]*policy.Policy{base, t.Base})
	}
	for _, pair := range pairs {
		switch report := t.Check(ctx, pair[0], pair[1]); report.Result {
		case proof.Within:
		case proof.Exceeds:
			e := report.Example
			return &objection{e.Host, e.Port, append([]string{e.Binary}, e.Ancestors...), "cutting it would allow " + e.String()}, nil
		default:
			return nil, fmt.Errorf("cannot prove the smaller policy within the present one, so none is printed: %s", report.Reason)
		}
	}
	return nil, nil
}

func (t *tightener) lost(ctx context.Context, effective *policy.Policy) (*objection, error) {
	for _, v := range t.views {
		gates, err := replay.New(effective, v.options)
		if err != nil {
			return nil, err
		}
		changes, err := replay.Compare(ctx, t.Traffic, v.gates, gates)
		if err != nil {
			return nil, err
		}
		for _, c := range changes {
			used := c.Request == nil && c.Flow.Used() || c.Request != nil && c.Request.Passed() > 0
			if used && (c.Kind == replay.Denied || c.Kind == replay.Audited) {
				return &objection{c.Flow.Host, c.Flow.Port, replay.Programs(c.Flow), "cutting it would stop traffic that was used: " + c.Reason}, nil
			}
		}
	}
	return nil, nil
}

// suspect returns the endpoint whose cut is likeliest to be the cause, or nil if none there was cut.
func (t *tightener) suspect(o *objection) *use {
	var suspects []*use
	for _, e := range t.index.At(o.host, o.port) {
		if u := t.uses[e]; u.level < asWritten && !policy.IsProviderRule(e.Rule) {
			suspects = append(suspects, u)
		}
	}
	if len(suspects) == 0 {
		return nil
	}
	rank := func(u *use) (rank int) {
		absent := !u.ports[o.port] || !slices.ContainsFunc(o.programs, func(program string) bool { return u.programs[program] })
		for _, sign := range []bool{u.Admits(o.programs), absent && u.level == asUsed, len(u.Deny) > 0, u.Protocol.Inspected()} {
			if rank *= 2; sign {
				rank++
			}
		}
		return rank
	}
	return slices.MaxFunc(suspects, func(a, b *use) int { return cmp.Compare(rank(a), rank(b)) })
}
