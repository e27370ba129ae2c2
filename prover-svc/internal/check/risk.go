package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
	"github.com/openshell/openshell/prover-svc/internal/classes"
	"github.com/openshell/openshell/prover-svc/internal/logic"
	"github.com/openshell/openshell/prover-svc/internal/model"
	"github.com/openshell/openshell/prover-svc/internal/replay"
	"github.com/openshell/openshell/prover-svc/internal/z3"
)

// maxFindings bounds a report. It is far more than a reviewer reads.
const maxFindings = 128

// The kinds of finding, gravest first.
const (
	linkLocalReach      = "link_local_reach"
	bypassCredentialed  = "l7_bypass_credentialed"
	credentialReach     = "credential_reach_expansion"
	capabilityExpansion = "capability_expansion"
)

var kinds = []string{linkLocalReach, bypassCredentialed, credentialReach, capabilityExpansion}

// bypassPrograms speak protocols that the request gate cannot read.
var bypassPrograms = []classes.Pattern{{
	Dialect: classes.Path,
	Text:    "/**/{git,git-remote-http,git-remote-https,ssh,scp,sftp,nc,nc.openbsd,nc.traditional,ncat,netcat,socat}",
}}

var errFull = errors.New("the report is full")

// Risk says what a change of policy newly lets programs reach.
func Risk(ctx context.Context, request *proverv1.CheckRiskRequest) *proverv1.RiskReport {
	found, err := assess(ctx, request)
	if err != nil && !errors.Is(err, errFull) {
		_, reason := explain(err)
		return &proverv1.RiskReport{Reason: reason}
	}
	report := &proverv1.RiskReport{Decided: true, Truncated: err != nil}
	for _, f := range slices.SortedFunc(maps.Keys(found), fact.compare) {
		report.Findings = append(report.Findings, &proverv1.Finding{
			Kind: f.kind, Binary: f.binary, Host: f.host, Port: uint32(f.port), Method: f.method, Witness: found[f],
		})
	}
	return report
}

// A fact is a finding's identity.
type fact struct {
	kind, binary, host string
	port               uint16
	method             string
}

func (f fact) compare(other fact) int {
	return cmp.Or(slices.Index(kinds, f.kind)-slices.Index(kinds, other.kind), cmp.Compare(f.host, other.host),
		cmp.Compare(f.port, other.port), cmp.Compare(f.binary, other.binary), cmp.Compare(f.method, other.method))
}

// shownBy reports whether the verdicts on some traffic bear the fact out.
func (f fact) shownBy(after, before replay.Verdict) bool {
	switch f.kind {
	case linkLocalReach:
		return after.Admitted && !before.Admitted
	case capabilityExpansion:
		return after.Passes && before.Connects && !before.Passes
	}
	return after.Connects && !before.Connects
}

// A claim is a fact, less its port, and the traffic that would show it.
type claim struct {
	fact
	shownIf logic.Term
}

type assessment struct {
	*search
	found map[fact]*proverv1.Witness
}

func assess(ctx context.Context, request *proverv1.CheckRiskRequest) (map[fact]*proverv1.Witness, error) {
	solver, err := z3.New()
	if err != nil {
		return nil, err
	}
	defer solver.Close()
	before, beforeErr := policy.ParseEffective("before", []byte(request.GetBefore()))
	after, afterErr := policy.ParseEffective("after", []byte(request.GetAfter()))
	credentialed, hostsErr := parseHosts(request.GetCredentialedHosts())
	if err := cmp.Or(beforeErr, afterErr, hostsErr); err != nil {
		return nil, err
	}
	if err := cmp.Or(unmodelled("the present policy", before), unmodelled("the changed policy", after)); err != nil {
		return nil, err
	}
	a := assessment{newSearch(solver, after, before), map[fact]*proverv1.Witness{}}
	a.builder.Programs = bypassPrograms
	// In this order, a full report lacks only the least grave, and new reach is known before capabilities are.
	for _, pass := range []struct {
		hosts  []pattern.Host
		claims func(*model.Space) []claim
	}{{linkLocalHosts(after, before), linkLocalClaims}, {credentialed, reachClaims}, {credentialed, capabilityClaims}} {
		if err := a.examine(ctx, pass.hosts, pass.claims); err != nil {
			return a.found, err
		}
	}
	return a.found, ctx.Err()
}

func parseHosts(texts []string) ([]pattern.Host, error) {
	hosts := make([]pattern.Host, len(texts))
	for i, text := range texts {
		var err error
		if hosts[i], err = pattern.ParseHost(text); err != nil {
			return nil, fmt.Errorf("the credentialed host %.300q %w", text, err)
		}
	}
	return hosts, nil
}

// linkLocalHosts returns the metadata service's name, the link-local literals that the policies
// have, and one that they lack, which stands for all that an endpoint without a host admits.
func linkLocalHosts(policies ...*policy.Policy) []pattern.Host {
	texts := map[string]bool{"metadata.google.internal": true}
	for _, p := range policies {
		for _, rule := range p.Rules {
			for _, e := range rule.Endpoints {
				if host, _ := pattern.ParseHost(e.Host); host.Addr().IsLinkLocalUnicast() {
					texts[host.String()] = true
				}
			}
		}
	}
	other := netip.AddrFrom4([4]byte{169, 254, 0, 1})
	for texts[other.String()] {
		other = other.Next()
	}
	hosts, _ := parseHosts(append(slices.Sorted(maps.Keys(texts)), other.String()))
	return hosts
}

// linkLocalClaims go by the rules alone. The fixed floor still stops these connections, but asking for one is a sign.
func linkLocalClaims(space *model.Space) (claims []claim) {
	for _, g := range space.Grants() {
		bypass, others := space.Calling(g.Binary, bypassPrograms)
		claims = append(claims, claim{
			fact{kind: linkLocalReach, binary: g.Binary, host: g.Host}, space.And(space.Or(bypass, others), space.Reference.Admitted.Not()),
		})
	}
	return claims
}

func reachClaims(space *model.Space) (claims []claim) {
	for _, g := range space.Grants() {
		isNew := space.And(g.Connects, space.Reference.Connects.Not())
		bypass, others := space.Calling(g.Binary, bypassPrograms)
		claims = append(claims,
			claim{fact{kind: bypassCredentialed, binary: g.Binary, host: g.Host}, space.And(isNew, bypass)},
			claim{fact{kind: credentialReach, binary: g.Binary, host: g.Host}, space.And(isNew, others)},
		)
	}
	return claims
}

func capabilityClaims(space *model.Space) (claims []claim) {
	actions := space.Actions()
	for _, g := range space.Grants() {
		isNew := space.And(g.Passes, space.Reference.Connects, space.Reference.Passes.Not())
		for _, action := range actions {
			claims = append(claims, claim{
				fact{kind: capabilityExpansion, binary: g.Binary, host: g.Host, method: action.Method}, space.And(isNew, action.Is),
			})
		}
	}
	return claims
}

func (a assessment) examine(ctx context.Context, hosts []pattern.Host, claims func(*model.Space) []claim) error {
	for site, err := range model.Sites(ctx, a.subject, a.reference, hosts) {
		if err != nil {
			return err
		}
		if site.Unchanged() {
			continue
		}
		space, err := a.builder.Space(ctx, site)
		if err != nil {
			return err
		}
		if err := a.settle(ctx, site, space, claims(space)); err != nil {
			return err
		}
	}
	return nil
}

// settle asks for any of the open claims at once, so it takes one question more than there are findings.
func (a assessment) settle(ctx context.Context, site *model.Site, space *model.Space, open []claim) error {
	for {
		open = slices.DeleteFunc(open, func(c claim) bool { return len(a.missing(c.fact, site.Ports)) == 0 })
		terms := make([]logic.Term, len(open))
		for i, c := range open {
			terms[i] = c.shownIf
		}
		assignment, err := a.find(ctx, space, space.Or(terms...))
		if assignment == nil {
			return err
		}
		c := open[slices.IndexFunc(terms, assignment.Holds)]
		traffic, err := a.plainest(ctx, space, c.shownIf, assignment)
		if err != nil {
			return err
		}
		for _, f := range a.missing(c.fact, site.Ports) {
			if len(a.found) == maxFindings {
				return errFull
			}
			traffic.Port = f.port
			if a.found[f], err = a.confirm(ctx, traffic, f.shownBy); err != nil {
				return err
			}
		}
	}
}

// missing returns the fact on each port where the report has neither it nor the new reach that implies it.
func (a assessment) missing(f fact, ports []uint16) (facts []fact) {
	for _, f.port = range ports {
		reach := func(kind string) bool {
			return a.found[fact{kind: kind, binary: f.binary, host: f.host, port: f.port}] != nil
		}
		implied := f.kind == capabilityExpansion && (reach(credentialReach) || reach(bypassCredentialed))
		if !implied && a.found[f] == nil {
			facts = append(facts, f)
		}
	}
	return facts
}
