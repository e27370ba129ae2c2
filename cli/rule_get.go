package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/ruletext"
	"github.com/openshell/openshell/internal/safetext"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// maxShownRationale keeps an agent from pushing its rule off the screen. JSON has the whole.
const maxShownRationale = 400

// maxShownWitnesses is enough to tell what a finding is about. JSON has one for each.
const maxShownWitnesses = 3

func (a *app) ruleGetCommand() *cobra.Command {
	var status string
	cmd := &cobra.Command{
		Use:   "get [SANDBOX] [flags]",
		Short: "List proposed rules, with their risks",
		Long: `List the rules drafted from denials and proposed by the agent, oldest first. Decide by the rule,
its security flags and the prover's findings: an agent's rationale is only what it claims.`,
		Example: "  openshell rule get work --status pending", SuggestFor: []string{"list", "ls"},
	}
	choiceFlag(cmd, cmd.Flags(), &status, "status", "", "list only these", "", "pending", "approved", "rejected")
	return a.reviewCommand(cmd, func(ctx context.Context, sandbox, format string) error {
		request := &gatewayv1.ListProposalsRequest{
			Parent: sandbox, PageSize: maxPageSize, State: gatewayv1.ProposalState(gatewayv1.ProposalState_value["PROPOSAL_STATE_"+strings.ToUpper(status)]),
		}
		var all []*gatewayv1.Proposal
		records := []proposalRecord{}
		for {
			page, err := a.client.Proposals.ListProposals(ctx, request)
			if err != nil {
				return err
			}
			for _, p := range page.GetProposals() {
				all, records = append(all, p), append(records, newProposalRecord(p))
			}
			if request.PageToken = page.GetNextPageToken(); request.GetPageToken() != "" {
				continue
			}
			defer a.warn(page.GetWarnings()...)
			return a.output(format, map[string]any{"proposals": records, "policy_version": page.GetPolicyVersion()}, func() error {
				return a.printProposals(shortName(sandbox), page.GetPolicyVersion(), all)
			})
		}
	})
}

func (a *app) printProposals(sandbox string, version int64, all []*gatewayv1.Proposal) error {
	if len(all) == 0 {
		return a.print("No network rules for sandbox '%s'", sandbox)
	}
	var text strings.Builder
	chunks := "chunks"
	if len(all) == 1 {
		chunks = "chunk"
	}
	fmt.Fprintf(&text, "Network Rules:  (version %d, %d %s)\n", version, len(all), chunks)
	for _, p := range all {
		text.WriteString("\n")
		writeFields(&text, proposalFields(p))
	}
	_, err := fmt.Fprint(a.stdout, text.String())
	return err
}

func writeFields(text *strings.Builder, fields []proposalField) {
	for _, field := range fields {
		for i, line := range field.lines {
			if i == 0 && line != "" {
				fmt.Fprintf(text, "  %s: %s\n", field.label, safetext.Line(line))
			} else if line != "" {
				fmt.Fprintf(text, "    %s\n", safetext.Line(strings.TrimSpace(line)))
			}
		}
	}
}

type proposalField struct {
	label string
	lines []string
}

// proposalFields puts the rule first and whatever the agent says last.
func proposalFields(p *gatewayv1.Proposal) []proposalField {
	field := func(label string, lines ...string) proposalField { return proposalField{label, lines} }
	assessment := p.GetAssessment()
	endpoints, binaries := ruletext.Describe(p.GetRule())
	var notes []string
	for _, flag := range p.GetSecurityFlags() {
		notes = append(notes, flag.GetNote())
	}
	prover := assessment.GetValidationResult()
	if reason := assessment.GetRisk().GetReason(); reason != "" {
		prover += "\n" + reason
	}
	var examples []string
	for _, finding := range assessment.GetRisk().GetFindings() {
		if w := finding.GetWitness(); w.GetMethod() != "" && len(examples) < maxShownWitnesses {
			examples = append(examples, strings.TrimSuffix(w.GetMethod()+" "+w.GetTarget()+": "+w.GetDetail(), ": "))
		}
	}
	var confidence, hits string
	rationale := safetext.Clip(p.GetRationale(), maxShownRationale)
	if p.GetSource() == gatewayv1.ProposalSource_PROPOSAL_SOURCE_MECHANISTIC {
		confidence = fmt.Sprintf("%.0f%%", 100*p.GetConfidence())
	} else {
		rationale = "(untrusted, written by the agent) " + strconv.Quote(rationale)
	}
	if p.GetHitCount() > 1 {
		hits = fmt.Sprintf("%d (first seen %s, last seen %s)", p.GetHitCount(),
			p.GetCreateTime().AsTime().Local().Format(time.DateTime), p.GetLastHitTime().AsTime().Local().Format(time.DateTime))
	}
	status := statusOf(p)
	if p.GetExpired() {
		status += " (expired)"
	}
	return []proposalField{
		field("Chunk", p.GetId()), field("Status", status), field("Waiting", waitOf(p)), field("Rule", p.GetRuleName()),
		field("Binary", binaries[:min(len(binaries), 1)]...), field("Endpoints", endpoints...), field("Binaries", strings.Join(binaries, ", ")),
		field("Security", strings.Join(notes, " ")), field("Prover", strings.Split(prover, "\n")...),
		field("For example", examples...), field("Application", strings.Split(assessment.GetApplicationError(), "\n")...), field("Held", assessment.GetHeldReason()),
		field("Candidate", fmt.Sprintf("%.*s", shortHashLength, assessment.GetCandidatePolicyHash())),
		field("Confidence", confidence), field("Hits", hits), field("Decision", decisionOf(p)), field("Rationale", rationale),
	}
}

func decisionOf(p *gatewayv1.Proposal) string {
	switch {
	case p.GetState() == gatewayv1.ProposalState_PROPOSAL_STATE_APPROVED:
		return fmt.Sprintf("approved by %s, as policy version %d%s", cmp.Or(p.GetDecider(), "auto mode"), p.GetPolicyVersion(), approvalEnd(p))
	case p.GetDecider() != "":
		return strings.TrimSuffix("rejected by "+p.GetDecider()+": "+p.GetRejectionReason(), ": ")
	}
	return p.GetRejectionReason()
}

// approvalEnd ends a sentence about an approval, if that has a limited life.
func approvalEnd(p *gatewayv1.Proposal) string {
	switch end := p.GetExpireTime().AsTime().Local().Format(time.DateTime); {
	case p.GetExpireTime() == nil:
		return ""
	case p.GetExpired():
		return "; expired " + end
	default:
		return "; until " + end
	}
}
