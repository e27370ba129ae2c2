package proposals

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/telemetry"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

const (
	proverTimeout = 30 * time.Second
	maxNoteBytes  = 2048
	// maxAutoBytes, as YAML, stops auto mode well short of the limit on a policy, so that a person can still add to it.
	maxAutoBytes = 128 << 10
)

// A hearing is a proposal's assessment in the making.
type hearing struct {
	*gatewayv1.Assessment
	rule proposal.Rule
	// key is where an approval would put the rule.
	key string
	// covered says that the policy has the rule already, and through what.
	covered string
	// question is nil if there is nothing to prove.
	question    *proverv1.CheckRiskRequest
	traceparent string
	// trial approves the rule, and those accepted before it, as a dry run. It is set with the question.
	trial policies.Change
}

// prepare finds all that needs no prover. The accepted rules are taken to be in the policy already.
func (d *Desk) prepare(k docket, p *store.Proposal, accepted map[string]policy.Rule) (*hearing, error) {
	h := &hearing{Assessment: &gatewayv1.Assessment{}, traceparent: p.GetTraceparent()}
	var err error
	if h.ConfigRevision, err = policies.ConfigRevision(k.Tx, k.scope); err != nil {
		return nil, err
	}
	if h.rule, err = ruleOf(p); err == nil {
		err = d.tryOut(k, h, accepted)
	}
	if err != nil && !fault.IsShown(err) {
		return nil, err
	}
	if err != nil {
		h.ApplicationError = safetext.Clip(err.Error(), maxNoteBytes)
	}
	h.ApplicationError = cmp.Or(h.rule.Forbidden(), h.GetApplicationError())
	return h, nil
}

func (d *Desk) tryOut(k docket, h *hearing, accepted map[string]policy.Rule) error {
	before, err := d.config.Policies.Rehearse(k.Tx, k.sandbox, accepted)
	if err != nil {
		return err
	}
	return d.tryOutOn(k, before, h, accepted)
}

func (d *Desk) tryOutOn(k docket, before *policies.Rehearsal, h *hearing, accepted map[string]policy.Rule) (err error) {
	h.CurrentPolicyHash = digest(before.Text)
	if h.rule.Forbidden() == "" && h.rule.CoveredBy(before.Effective) {
		h.covered, err = k.coverage(h.rule, before)
		return err
	}
	h.key = h.rule.FreeKey(func(key string) bool {
		_, taken := before.Effective.Rules[key]
		return taken
	})
	with := map[string]policy.Rule{h.key: h.rule.Rule}
	maps.Copy(with, accepted)
	after, err := d.config.Policies.Rehearse(k.Tx, k.sandbox, with)
	if err != nil {
		return err
	}
	h.question = &proverv1.CheckRiskRequest{Before: before.Text, After: after.Text, CredentialedHosts: after.CredentialedHosts}
	h.trial = policies.Change{Sandbox: k.sandbox, From: policy.Provenance{Origin: policy.OriginApproval}, Approve: with, DryRun: true}
	h.CandidatePolicyHash = digest(after.Text)
	h.ReviewToken = digest(fmt.Sprintf("%q %s %s %q", h.rule.Document(), h.GetCurrentPolicyHash(), h.GetCandidatePolicyHash(), after.CredentialedHosts))
	if where := h.rule.Widens(before.Effective); where != "" {
		h.HeldReason = "it widens the enforced endpoint " + where
	} else if len(after.Text) > maxAutoBytes {
		h.HeldReason = "the policy has grown too large for auto mode; remove or join some rules"
	} else {
		h.HeldReason, err = k.objection(h.rule)
	}
	return err
}

func (k docket) coverage(rule proposal.Rule, current *policies.Rehearsal) (string, error) {
	decided, err := k.Proposals(k.scope, store.Decided)
	for _, p := range slices.Backward(decided) {
		granted, inPolicy := current.Effective.Rules[p.GetRuleName()]
		if p.GetState() == approved && inPolicy && rule.CoveredBy(&policy.Policy{Rules: map[string]policy.Rule{"": granted}}) {
			return "already covered by approved chunk " + p.GetId(), nil
		}
	}
	return fmt.Sprintf("covered by active policy revision %d", current.Revision.GetVersion()), err
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// prove fills in the risk report. Whatever goes wrong leaves it undecided.
func (d *Desk) prove(ctx context.Context, h *hearing) {
	if h.question == nil {
		return
	}
	ctx, _, end := telemetry.Step(ctx, h.traceparent, "proof")
	defer end()
	ctx, cancel := context.WithTimeout(ctx, proverTimeout)
	defer cancel()
	report, err := d.config.Prover.CheckRisk(ctx, h.question)
	switch {
	case err != nil && ctx.Err() != nil:
		report = &proverv1.RiskReport{Reason: "the prover did not get to it in time; try again"}
	case err != nil:
		report = &proverv1.RiskReport{Reason: status.Convert(err).Message()}
	}
	report.Reason = safetext.Clip(report.GetReason(), maxNoteBytes)
	if report.GetDecided() {
		// A refusal that may pass leaves the proposal unproved, so that the next reader asks again.
		if err := d.config.Policies.Foresee(ctx, d.config.DB, h.trial); fault.OutsideBoundary.Is(err) {
			h.ApplicationError = safetext.Clip(err.Error(), maxNoteBytes)
		} else if fault.IsShown(err) {
			report = &proverv1.RiskReport{Reason: safetext.Clip(err.Error(), maxNoteBytes)}
		} else if err != nil {
			report = &proverv1.RiskReport{Reason: "it could not be compared with the boundaries; try again"}
		}
	}
	h.Risk, h.ValidationResult = report, describeRisk(report)
}

func describeRisk(report *proverv1.RiskReport) string {
	if !report.GetDecided() {
		return "validation unavailable"
	}
	kinds, lines := map[string]bool{}, ""
	for _, finding := range report.GetFindings() {
		kinds[finding.GetKind()] = true
		lines += "\n  " + safetext.Line(describeFinding(finding))
	}
	if report.GetTruncated() {
		lines += "\n  and more"
	}
	switch len(kinds) {
	case 0:
		return "prover: no new findings"
	case 1:
		return "prover: 1 new finding" + lines
	}
	return fmt.Sprintf("prover: %d new findings%s", len(kinds), lines)
}

// describeFinding says all that tells one finding from another.
func describeFinding(f *proverv1.Finding) string {
	where := net.JoinHostPort(cmp.Or(f.GetHost(), "*"), strconv.Itoa(int(f.GetPort())))
	if f.GetMethod() != "" {
		where = f.GetMethod() + " on " + where
	}
	return strings.Join([]string{f.GetKind() + ":", where, "via", f.GetBinary()}, " ")
}

// grew reports whether an assessment has a finding that someone who read the earlier one has not seen.
func grew(earlier, now *gatewayv1.Assessment) bool {
	if earlier == nil {
		return false // it has been shown to nobody
	}
	if now.GetRisk().GetTruncated() && now.GetReviewToken() != earlier.GetReviewToken() {
		return true
	}
	seen := map[string]bool{}
	for _, finding := range earlier.GetRisk().GetFindings() {
		seen[describeFinding(finding)] = true
	}
	return slices.ContainsFunc(now.GetRisk().GetFindings(), func(f *proverv1.Finding) bool { return !seen[describeFinding(f)] })
}

func unproved(a *gatewayv1.Assessment) bool { return a.GetRisk() != nil && !a.GetRisk().GetDecided() }

// obstacle says why a proposal with this assessment cannot be approved, or returns "".
func obstacle(a *gatewayv1.Assessment) string {
	if a.GetApplicationError() == "" && !a.GetRisk().GetDecided() {
		return "validation unavailable: " + cmp.Or(a.GetRisk().GetReason(), "it has not been checked")
	}
	return a.GetApplicationError()
}

// concern says why a proposal needs a closer look, or returns "".
func (d *Desk) concern(h *hearing) string {
	if findings := h.GetRisk().GetFindings(); len(findings) > 0 {
		return "it has a finding (" + findings[0].GetKind() + ")"
	}
	if flags := h.rule.Flags(d.config.PublicCIDRs); len(flags) > 0 {
		return "it has a security flag (" + flags[0].Kind + ")"
	}
	return ""
}
