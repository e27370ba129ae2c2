// Package denials sums up what a run was denied, and what would allow it.
//
// Hosts, programs and paths are the workload's to choose, and people paste what they
// are shown. So each appears only as one quoted shell word.
package denials

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// maxEntries fills a screen. Further kinds of denial are only counted.
	maxEntries = 20
	// maxField holds the longest host name.
	maxField    = 256
	defaultPort = 443
)

// Summary folds the denials of one run.
type Summary struct {
	// Policy is the run's own.
	Policy *policy.Policy
	// Global says that the global policy was in force instead.
	Global bool

	entries []entry
	others  int
}

type entry struct {
	what, remedy string
	count        int
}

// Add takes note of an event if it is a denial.
func (s *Summary) Add(event *auditv1.Event) {
	flow, decision, request := event.GetNetwork().GetFlow(), event.GetNetwork().GetDecision(), ""
	if http := event.GetHttp(); http != nil {
		flow, decision = http.GetFlow(), http.GetDecision()
		request = quote(http.GetMethod()) + " " + quote(http.GetPath()) + " on "
	}
	if decision.GetVerdict() != auditv1.Verdict_VERDICT_DENIED {
		return
	}
	what := request + quote(hostPort(flow))
	if flow.GetExecutable() != "" {
		what += " by " + quote(flow.GetExecutable())
	}
	switch i := slices.IndexFunc(s.entries, func(e entry) bool { return e.what == what }); {
	case i >= 0:
		s.entries[i].count++
	case len(s.entries) < maxEntries:
		s.entries = append(s.entries, entry{what, s.remedy(flow, decision), 1})
	default:
		s.others++
	}
}

// Print writes nothing if nothing was denied.
func (s *Summary) Print(w io.Writer) {
	if len(s.entries) == 0 {
		return
	}
	fmt.Fprintln(w, "openshell: the sandbox denied:")
	for _, e := range s.entries {
		times := ""
		if e.count > 1 {
			times = fmt.Sprintf(", %d times", e.count)
		}
		fmt.Fprintf(w, "  DENIED %s%s\n    %s\n", e.what, times, e.remedy)
	}
	if s.others > 0 {
		fmt.Fprintf(w, "  and %d more\n", s.others)
	}
}

func (s *Summary) remedy(flow *auditv1.Flow, decision *auditv1.Decision) string {
	if s.Global {
		return "no flag can allow it while a global policy is in force: " + quote(decision.GetReason())
	}
	editRule := "to allow it, edit the rule " + quote(decision.GetRule()) + " in the policy file: "
	if policy.IsProviderRule(decision.GetRule()) {
		editRule = "a provider's rule does not allow it; add one of your own for that host with --policy: "
	}
	switch policy.Cause(decision.GetCause()) {
	case policy.CauseNoRule, policy.CauseBinaryNotListed:
		return s.allowFlag(flow)
	case policy.CauseForbiddenAddress, policy.CauseControlPlanePort:
		// Unlike a wildcard, an exact name may lead to an internal address.
		if strings.HasPrefix(decision.GetReason(), "resolves to internal address") {
			return "it has an internal address; " + s.allowFlag(flow)
		}
		return "no flag can allow it: " + quote(decision.GetReason())
	case policy.CauseDenyRule, policy.CauseNoAllow, policy.CauseNoSelector, policy.CauseUpgrade,
		policy.CauseEncodedSlash, policy.CauseProtocol, policy.CauseBrokenAllowedIPs:
		return editRule + quote(decision.GetReason())
	}
	return "the reason: " + quote(decision.GetReason())
}

// allowFlag never suggests a flag that would be refused, or one that allows more than this host.
func (s *Summary) allowFlag(flow *auditv1.Flow) string {
	host, err := policy.NormalizeHost(flow.GetHost())
	if err != nil || strings.Contains(host, "*") {
		return "no flag can allow it: that is not a valid host"
	}
	value := host
	if flow.GetPort() != defaultPort && flow.GetPort() != 0 || strings.Contains(host, ":") {
		value = net.JoinHostPort(host, strconv.Itoa(int(flow.GetPort())))
	}
	if _, err := new(policy.Policy{Version: 1}).WithAllowed([]string{value}); err != nil {
		return "no flag can allow it: that address or port is always forbidden"
	}
	if _, err := s.Policy.WithAllowed([]string{value}); err != nil {
		return "to allow it, list " + quote(flow.GetExecutable()) + " under the binaries of an inspected rule for that host in the policy file"
	}
	return "to allow it: --allow " + render.ShellWord(value)
}

func hostPort(flow *auditv1.Flow) string {
	if flow.GetPort() == 0 {
		return flow.GetHost()
	}
	return net.JoinHostPort(flow.GetHost(), strconv.Itoa(int(flow.GetPort())))
}

func quote(text string) string { return render.ShellWord(safetext.Clip(text, maxField)) }
