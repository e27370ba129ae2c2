package cli

import (
	"encoding/json"
	"strings"

	"github.com/openshell/openshell/cli/internal/ruletext"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

type proposalRecord struct {
	ID               string          `json:"id"`
	Status           string          `json:"status"`
	RuleName         string          `json:"rule_name"`
	Rule             json.RawMessage `json:"rule"`
	Findings         []findingRecord `json:"findings"`
	SecurityFlags    []flagRecord    `json:"security_flags"`
	ValidationResult string          `json:"validation_result"`
	ValidationError  string          `json:"validation_error"`
	ApplicationError string          `json:"application_error"`
	HeldReason       string          `json:"held_reason"`
	Source           string          `json:"source"`
	Rationale        string          `json:"rationale"`
	Confidence       float64         `json:"confidence"`
	HitCount         int64           `json:"hit_count"`
	FirstSeenMS      int64           `json:"first_seen_ms"`
	LastSeenMS       int64           `json:"last_seen_ms"`
	WaitEndsAtMS     int64           `json:"wait_ends_at_ms"`
	DecidedBy        string          `json:"decided_by"`
	DecidedAtMS      int64           `json:"decided_at_ms"`
	RejectionReason  string          `json:"rejection_reason"`
	SupersededBy     string          `json:"superseded_by"`
	PolicyVersion    int64           `json:"policy_version"`
	CandidateHash    string          `json:"candidate_effective_policy_hash"`
	ExpiresAtMS      int64           `json:"expires_at_ms,omitempty"`
	Expired          bool            `json:"expired,omitempty"`
}

type findingRecord struct {
	Kind    string        `json:"kind"`
	Binary  string        `json:"binary"`
	Host    string        `json:"host"`
	Port    uint32        `json:"port"`
	Method  string        `json:"method"`
	Witness witnessRecord `json:"witness"`
}

type witnessRecord struct {
	Binary    string   `json:"binary"`
	Ancestors []string `json:"ancestors"`
	Host      string   `json:"host"`
	Port      uint32   `json:"port"`
	Address   string   `json:"address"`
	Method    string   `json:"method"`
	Target    string   `json:"target"`
	Detail    string   `json:"detail"`
}

type flagRecord struct {
	Kind string `json:"kind"`
	Note string `json:"note"`
}

func statusOf(p *gatewayv1.Proposal) string {
	return strings.ToLower(strings.TrimPrefix(p.GetState().String(), "PROPOSAL_STATE_"))
}

func newProposalRecord(p *gatewayv1.Proposal) proposalRecord {
	assessment := p.GetAssessment()
	record := proposalRecord{
		ID: p.GetId(), Status: statusOf(p), RuleName: p.GetRuleName(), Rule: ruletext.JSON(p.GetRule()),
		Findings: []findingRecord{}, SecurityFlags: []flagRecord{},
		ValidationResult: assessment.GetValidationResult(), ValidationError: assessment.GetRisk().GetReason(),
		ApplicationError: assessment.GetApplicationError(), HeldReason: assessment.GetHeldReason(), CandidateHash: assessment.GetCandidatePolicyHash(),
		Source:    strings.ToLower(strings.TrimPrefix(p.GetSource().String(), "PROPOSAL_SOURCE_")),
		Rationale: p.GetRationale(), Confidence: p.GetConfidence(), HitCount: p.GetHitCount(),
		FirstSeenMS: p.GetCreateTime().AsTime().UnixMilli(), LastSeenMS: p.GetLastHitTime().AsTime().UnixMilli(),
		WaitEndsAtMS: p.GetWaitEndTime().AsTime().UnixMilli(), DecidedBy: p.GetDecider(), DecidedAtMS: p.GetDecideTime().AsTime().UnixMilli(),
		RejectionReason: p.GetRejectionReason(), SupersededBy: p.GetSupersededBy(), PolicyVersion: p.GetPolicyVersion(),
		ExpiresAtMS: p.GetExpireTime().AsTime().UnixMilli(), Expired: p.GetExpired(),
	}
	for _, f := range assessment.GetRisk().GetFindings() {
		w := f.GetWitness()
		record.Findings = append(record.Findings, findingRecord{f.GetKind(), f.GetBinary(), f.GetHost(), f.GetPort(), f.GetMethod(), witnessRecord{
			w.GetBinary(), append([]string{}, w.GetAncestors()...), w.GetHost(), w.GetPort(), w.GetAddress(), w.GetMethod(), w.GetTarget(), w.GetDetail(),
		}})
	}
	for _, flag := range p.GetSecurityFlags() {
		record.SecurityFlags = append(record.SecurityFlags, flagRecord{flag.GetKind(), flag.GetNote()})
	}
	return record
}
