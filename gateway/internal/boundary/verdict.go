package boundary

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

const maxDetailBytes = 1000

// Result is never a pass by default.
type Result int

// The results.
const (
	// Unanswered may be otherwise next time: there was no prover, or too little time.
	Unanswered Result = iota
	// Undecidable is the prover's last word on these two policies.
	Undecidable
	Exceeds
	Within
)

// Verdict is the prover's answer.
type Verdict struct {
	Result Result
	// Detail is the witness of an excess, in words that follow "it can", or else why there is no decision.
	Detail string
	// OfRequest says that the witness is a request, so that fewer requests to its host may be within.
	OfRequest bool
}

// Phrase is the detail as a clause of its own.
func (v Verdict) Phrase() string {
	if v.Result == Exceeds {
		return "it can " + v.Detail
	}
	return v.Detail
}

func clip(text string) string { return safetext.Clip(safetext.Line(text), maxDetailBytes) }

func verdictOf(report *proverv1.BoundaryReport, candidate string) Verdict {
	switch result := report.GetResult(); {
	case result == proverv1.BoundaryReport_RESULT_WITHIN_BOUNDARY:
		return Verdict{Result: Within}
	case result == proverv1.BoundaryReport_RESULT_EXCEEDS_BOUNDARY:
		excess := report.GetCounterexample()
		return Verdict{Result: Exceeds, Detail: clip(describe(excess, candidate)), OfRequest: excess.GetNetwork().GetMethod() != ""}
	case result == proverv1.BoundaryReport_RESULT_UNSUPPORTED, result == proverv1.BoundaryReport_RESULT_ERROR, report.GetReasonCode() == "invalid_witness":
		return Verdict{Result: Undecidable, Detail: clip(strings.ReplaceAll(report.GetReason(), "the candidate", "the policy"))}
	}
	return Verdict{Result: Unanswered, Detail: clip(cmp.Or(report.GetReason(), "the prover gave no verdict"))}
}

func describe(c *proverv1.Counterexample, candidate string) string {
	switch domain := c.GetDomain().(type) {
	case *proverv1.Counterexample_Filesystem:
		return domain.Filesystem.GetAccess() + " " + domain.Filesystem.GetPath()
	case *proverv1.Counterexample_Process:
		return fmt.Sprintf("run with process.%s %s", domain.Process.GetField(), domain.Process.GetCandidate())
	case *proverv1.Counterexample_Landlock:
		return fmt.Sprintf("run with landlock.%s %s rather than %s", domain.Landlock.GetField(), domain.Landlock.GetCandidate(), domain.Landlock.GetBoundary())
	}
	return describeTraffic(c.GetNetwork(), candidate)
}

func describeTraffic(w *proverv1.Witness, candidate string) string {
	text := "connect to "
	if w.GetMethod() != "" {
		text = fmt.Sprintf("send %s %s to ", w.GetMethod(), w.GetTarget())
	}
	text += net.JoinHostPort(w.GetHost(), strconv.Itoa(int(w.GetPort()))) + " from " + describeCaller(w, candidate)
	if w.GetDetail() != "" {
		text += " (" + w.GetDetail() + ")"
	}
	// The prover prefers a public address, so this one is the very excess.
	if address, err := netip.ParseAddr(w.GetAddress()); err == nil && !policy.IsPublic(address, nil) && w.GetHost() != w.GetAddress() {
		text += fmt.Sprintf(" if that name resolves to the internal address %s (an exact name may, and a wildcard may not)", address)
	}
	return text
}

// describeCaller says when the program is only the prover's example, since no rule names it.
func describeCaller(w *proverv1.Witness, candidate string) string {
	caller, lead := w.GetBinary(), "any program that a wildcard matches, such as "
	if len(w.GetAncestors()) > 0 {
		caller, lead = caller+" under "+strings.Join(w.GetAncestors(), ", "), "a program such as "
	}
	parsed, err := policy.ParseEffective("policy", []byte(candidate))
	if err != nil {
		return caller
	}
	for _, rule := range parsed.Rules {
		if slices.Contains(rule.Binaries, proposal.LiteralBinary(w.GetBinary())) {
			return caller
		}
	}
	return lead + caller
}
