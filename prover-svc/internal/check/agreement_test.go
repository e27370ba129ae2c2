package check

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
	"github.com/openshell/openshell/prover-svc/internal/logic"
	"github.com/openshell/openshell/prover-svc/internal/model"
	"github.com/openshell/openshell/prover-svc/internal/replay"
)

const (
	defaultPairs = 60
	// A pair is tried with so many flows, and the first few that connect with so many things to send.
	flowsPerPair    = 150
	usedFlows       = 10
	samplesPerFlow  = 300
	pointsPerSite   = 300
	smallWorldShare = 10
)

// pairCount is how many seeded pairs a test takes. Pair n is always the same.
func pairCount(t *testing.T) int {
	text := os.Getenv("OPENSHELL_TEST_PAIRS")
	if text == "" {
		return defaultPairs
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < defaultPairs {
		t.Fatalf("OPENSHELL_TEST_PAIRS must be a number from %d up", defaultPairs)
	}
	return count
}

// A trial is a pair of policies with their judges.
type trial struct {
	*testing.T
	seed               int
	subject, reference *policy.Policy
	judges             [2]*replay.Judge
}

func newTrial(t *testing.T, w *world, seed int) (*trial, dice) {
	d := newDice(seed)
	subject, reference := w.pair(d)
	return &trial{t, seed, subject, reference, [2]*replay.Judge{replay.New(subject), replay.New(reference)}}, d
}

func (t *trial) failf(format string, args ...any) {
	t.Helper()
	t.Fatalf("pair %d: %s\nsubject:\n%s\nreference:\n%s", t.seed, fmt.Sprintf(format, args...), t.subject.YAML(), t.reference.YAML())
}

func (t *trial) judge(side int, traffic *replay.Traffic) replay.Verdict {
	verdict, err := t.judges[side].Judge(t.Context(), traffic)
	if err != nil {
		t.failf("%v", err)
	}
	return verdict
}

// within fails unless there is an answer.
func (t *trial) within() bool {
	report := boundaryOf(t.T, string(t.subject.YAML()), string(t.reference.YAML()))
	if report.GetReasonCode() != "" {
		t.failf("no answer: %v", report)
	}
	return report.GetResult() == proverv1.BoundaryReport_RESULT_WITHIN_BOUNDARY
}

func (t *trial) risk(credentialed ...string) *proverv1.RiskReport {
	report := riskOf(t.T, string(t.reference.YAML()), string(t.subject.YAML()), credentialed...)
	if !report.GetDecided() || report.GetTruncated() {
		t.failf("no full answer: %v", report)
	}
	return report
}

// sampled calls try with random traffic that the subject admits, and both verdicts on it. It returns how much it drew.
func (t *trial) sampled(d dice, try func(traffic *replay.Traffic, subject, reference replay.Verdict)) (samples int) {
	used := 0
	for range flowsPerPair {
		flow := wide.sampleFlow(d)
		first := t.judge(0, &flow)
		if first.Admitted {
			try(&flow, first, t.judge(1, &flow))
		}
		if !first.Connects || used == usedFlows {
			continue
		}
		used++
		for range samplesPerFlow {
			traffic := wide.sample(d, flow)
			if subject := t.judge(0, &traffic); subject.Passes {
				try(&traffic, subject, t.judge(1, &traffic))
			}
		}
	}
	return flowsPerPair + used*samplesPerFlow
}

func TestNoSampledTrafficContradictsAPass(t *testing.T) {
	t.Parallel()
	within, samples, passed := 0, 0, 0
	// These count the passing pairs in which the candidate lets something through in a protocol.
	byProtocol := map[policy.Protocol]int{}
	for seed := range pairCount(t) {
		trial, d := newTrial(t, &wide, seed)
		if !trial.within() {
			continue
		}
		seen := map[policy.Protocol]bool{}
		samples += trial.sampled(d, func(traffic *replay.Traffic, candidate, boundary replay.Verdict) {
			if candidate.Passes && !boundary.Passes {
				trial.failf("within the boundary, but for %+v", traffic)
			}
			if candidate.Passes && traffic.Form != replay.Connection {
				seen[candidate.Protocol], passed = true, passed+1
			}
		})
		within++
		for protocol := range seen {
			byProtocol[protocol]++
		}
	}
	t.Logf("%d within and %d exceed; of %d samples, %d passed a candidate that is within; pairs by protocol: %v",
		within, pairCount(t)-within, samples, passed, byProtocol)
	for _, protocol := range []policy.Protocol{"", policy.REST, policy.WebSocket, policy.GraphQL, policy.JSONRPC, policy.MCP} {
		if byProtocol[protocol] <= pairCount(t)/100 {
			t.Errorf("too few passing pairs exercise protocol %q", protocol)
		}
	}
}

// finds reports whether some finding of one of the kinds is about the traffic.
func finds(report *proverv1.RiskReport, traffic *replay.Traffic, methods []string, kinds ...string) bool {
	host, _ := pattern.ParseHost(traffic.Host)
	return slices.ContainsFunc(report.GetFindings(), func(f *proverv1.Finding) bool {
		hosts, _ := pattern.ParseHost(f.GetHost())
		binary, _ := pattern.Binary(f.GetBinary())
		return slices.Contains(kinds, f.GetKind()) && hosts.Overlaps(host) && f.GetPort() == uint32(traffic.Port) &&
			(binary.Match(traffic.Binary) || slices.ContainsFunc(traffic.Ancestors, binary.Match)) &&
			(f.GetMethod() == "" || slices.Contains(methods, f.GetMethod()))
	})
}

// methodsOf returns the names that a finding may give the traffic.
func methodsOf(traffic *replay.Traffic) []string {
	method := strings.ToUpper(traffic.Method)
	switch {
	case traffic.Form == replay.TextMessage:
		return []string{"GET", "WEBSOCKET_TEXT"}
	case traffic.Form == replay.BinaryMessage:
		return []string{"GET", "WEBSOCKET_BINARY"}
	case traffic.Form.HasRequest() && method != "PURGE" && method != "LINK":
		return []string{method}
	}
	return []string{method, "*"}
}

func (t *trial) wantReported(report *proverv1.RiskReport, traffic *replay.Traffic, after, before replay.Verdict) (widens bool) {
	kinds := []string{credentialReach, bypassCredentialed}
	if before.Connects {
		kinds = append(kinds, capabilityExpansion)
	}
	if widens = after.Passes && !before.Passes; widens && !finds(report, traffic, methodsOf(traffic), kinds...) {
		t.failf("%+v newly passes, but the report is %v", traffic, report)
	}
	return widens
}

func TestNoSampledWideningGoesUnreported(t *testing.T) {
	t.Parallel()
	kinds, clean := map[string]int{}, 0
	for seed := range pairCount(t) {
		trial, d := newTrial(t, &wide, seed)
		credentialed, _ := pattern.ParseHost(pick(d, "", "", "*.example.com", "api.example.com"))
		report := trial.risk(credentialed.String())
		trial.sampled(d, func(traffic *replay.Traffic, after, before replay.Verdict) {
			if host, _ := pattern.ParseHost(traffic.Host); credentialed.Overlaps(host) {
				trial.wantReported(report, traffic, after, before)
			}
			literal, _ := netip.ParseAddr(traffic.Host)
			linkLocal := literal.IsLinkLocalUnicast() || traffic.Host == "metadata.google.internal"
			if linkLocal && !before.Admitted && !finds(report, traffic, nil, linkLocalReach) {
				trial.failf("%+v is newly admitted, but the report is %v", traffic, report)
			}
		})
		for _, f := range report.GetFindings() {
			kinds[f.GetKind()]++
		}
		if len(report.GetFindings()) == 0 {
			clean++
		}
	}
	t.Logf("%d of %d changes have no finding; findings by kind: %v", clean, pairCount(t), kinds)
	if len(kinds) != 4 || clean == 0 {
		t.Error("the pairs do not bring out every kind of answer")
	}
}

func TestSmallWorldsMatchBruteForce(t *testing.T) {
	for _, w := range smallWorlds {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			everything, answers := w.everything(), map[bool]int{}
			for seed := range pairCount(t) / smallWorldShare {
				trial, _ := newTrial(t, &w, seed)
				report, widens := trial.risk(""), false
				for i := range everything {
					if subject := trial.judge(0, &everything[i]); subject.Passes {
						widens = trial.wantReported(report, &everything[i], subject, trial.judge(1, &everything[i])) || widens
					}
				}
				risky := slices.ContainsFunc(report.GetFindings(), func(f *proverv1.Finding) bool { return f.GetKind() != linkLocalReach })
				if within := trial.within(); within == widens || risky != widens {
					trial.failf("brute force finds a widening: %t; within: %t; findings: %v", widens, within, report)
				}
				answers[widens]++
			}
			t.Logf("%d kinds of traffic; %d within and %d exceed", len(everything), answers[false], answers[true])
			if len(answers) != 2 {
				t.Error("every pair has the same answer")
			}
		})
	}
}

// TestFormulasAgreeWithTheGates needs no solver: it sets the variables at random.
func TestFormulasAgreeWithTheGates(t *testing.T) {
	t.Parallel()
	passed := 0
	for seed := range pairCount(t) {
		trial, d := newTrial(t, &wide, seed)
		for site, err := range model.Sites(t.Context(), trial.subject, trial.reference, []pattern.Host{{}}) {
			if err != nil {
				trial.failf("%v", err)
			}
			space, err := new(model.Builder).Space(t.Context(), site)
			if err != nil {
				trial.failf("%v", err)
			}
			passed += trial.comparePoints(d, space)
		}
	}
	if t.Logf("%d points passed a policy", passed); passed < pairCount(t) {
		t.Error("that is too few to show anything")
	}
}

// comparePoints walks among possible traffic, and lingers on what the subject lets pass, to try its borders.
func (t *trial) comparePoints(d dice, space *model.Space) (passed int) {
	var variables []int
	for node := 1; node < space.Nodes(); node++ {
		if space.Operands(node) == nil {
			variables = append(variables, node)
		}
	}
	at := make(logic.Assignment, space.Nodes())
	for range pointsPerSite {
		next := slices.Clone(at)
		for _, node := range several(d, 1, 4, variables...) {
			next[node] = !next[node]
		}
		if space.Evaluate(next); !next.Holds(space.Possible) {
			continue
		}
		traffic := space.Traffic(next)
		for i, side := range []*model.Side{space.Subject, space.Reference} {
			got, want := replay.Verdict{Admitted: next.Holds(side.Admitted), Connects: next.Holds(side.Connects), Passes: next.Holds(side.Passes)}, t.judge(i, traffic)
			if want.Protocol = ""; got != want {
				t.failf("side %d: the model says %+v and the gates %+v of %+v", i, got, want, traffic)
			}
		}
		if next.Holds(space.Subject.Passes) && traffic.Form != replay.Connection {
			at, passed = next, passed+1
		} else if next.Holds(space.Subject.Connects) && (d.oneIn(4) || !at.Holds(space.Subject.Connects)) {
			at = next
		}
	}
	return passed
}
