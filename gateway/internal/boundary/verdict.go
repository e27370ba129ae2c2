package boundary

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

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
}

// Phrase is the detail as a clause of its own.
func (v Verdict) Phrase() string {
	if v.Result == Exceeds {
		return "it can " + v.Detail
	}
	return v.Detail
}

func clip(text string) string { return safetext.Clip(safetext.Line(text), maxDetailBytes) }

func verdictOf(report *proverv1.BoundaryReport) Verdict {
	switch result := report.GetResult(); {
	case result == proverv1.BoundaryReport_RESULT_WITHIN_BOUNDARY:
		return Verdict{Result: Within}
	case result == proverv1.BoundaryReport_RESULT_EXCEEDS_BOUNDARY:
		return Verdict{Exceeds, clip(describe(report.GetCounterexample()))}
	case result == proverv1.BoundaryReport_RESULT_UNSUPPORTED, result == proverv1.BoundaryReport_RESULT_ERROR, report.GetReasonCode() == "invalid_witness":
		return Verdict{Undecidable, clip(strings.ReplaceAll(report.GetReason(), "the candidate", "the policy"))}
	}
	return Verdict{Unanswered, clip(cmp.Or(report.GetReason(), "the prover gave no verdict"))}
}

func describe(c *proverv1.Counterexample) string {
	switch domain := c.GetDomain().(type) {
	case *proverv1.Counterexample_Filesystem:
		return domain.Filesystem.GetAccess() + " " + domain.Filesystem.GetPath()
	case *proverv1.Counterexample_Process:
		return fmt.Sprintf("run with process.%s %s", domain.Process.GetField(), domain.Process.GetCandidate())
	case *proverv1.Counterexample_Landlock:
		return fmt.Sprintf("run with landlock.%s %s rather than %s", domain.Landlock.GetField(), domain.Landlock.GetCandidate(), domain.Landlock.GetBoundary())
	}
	return describeTraffic(c.GetNetwork())
}

func describeTraffic(w *proverv1.Witness) string {
	text := "connect to "
	if w.GetMethod() != "" {
		text = fmt.Sprintf("send %s %s to ", w.GetMethod(), w.GetTarget())
	}
	text += net.JoinHostPort(w.GetHost(), strconv.Itoa(int(w.GetPort()))) + " from " + w.GetBinary()
	if len(w.GetAncestors()) > 0 {
		text += " under " + strings.Join(w.GetAncestors(), ", ")
	}
	if w.GetDetail() != "" {
		text += " (" + w.GetDetail() + ")"
	}
	// The prover prefers a public address, so this one is the very excess.
	if address, err := netip.ParseAddr(w.GetAddress()); err == nil && !policy.IsPublic(address, nil) && w.GetHost() != w.GetAddress() {
		text += fmt.Sprintf(" if that name resolves to the internal address %s (an exact name may, and a wildcard may not)", address)
	}
	return text
}
