package boundary

import (
	"cmp"
	"strings"

	"github.com/openshell/openshell/internal/safetext"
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
	// OfAddress says that the witness takes a name to an internal address, so that the name may be within without those.
	OfAddress bool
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
		return Verdict{Result: Exceeds, Detail: clip(describe(excess, candidate)), OfAddress: resolvesInward(excess.GetNetwork())}
	case result == proverv1.BoundaryReport_RESULT_UNSUPPORTED, result == proverv1.BoundaryReport_RESULT_ERROR, report.GetReasonCode() == "invalid_witness":
		return Verdict{Result: Undecidable, Detail: clip(strings.ReplaceAll(report.GetReason(), "the candidate", "the policy"))}
	}
	return Verdict{Result: Unanswered, Detail: clip(cmp.Or(report.GetReason(), "the prover gave no verdict"))}
}
