package boundary

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

// describe puts what a candidate policy allows in excess into words that follow "it can".
func describe(c *proverv1.Counterexample, candidate string) string {
	switch domain := c.GetDomain().(type) {
	case *proverv1.Counterexample_Filesystem:
		return domain.Filesystem.GetAccess() + " " + domain.Filesystem.GetPath()
	case *proverv1.Counterexample_Process:
		return fmt.Sprintf("run with process.%s %s", domain.Process.GetField(), domain.Process.GetCandidate())
	case *proverv1.Counterexample_Landlock:
		return fmt.Sprintf("run with landlock.%s %s rather than %s", domain.Landlock.GetField(), domain.Landlock.GetCandidate(), domain.Landlock.GetBoundary())
	}
	var rules map[string]policy.Rule
	if parsed, err := policy.ParseEffective("policy", []byte(candidate)); err == nil {
		rules = parsed.Rules
	}
	return describeTraffic(c.GetNetwork(), rules)
}

func describeTraffic(w *proverv1.Witness, rules map[string]policy.Rule) string {
	text := "connect to "
	if w.GetMethod() != "" {
		text = fmt.Sprintf("send %s %s to ", w.GetMethod(), w.GetTarget())
	}
	text += net.JoinHostPort(w.GetHost(), strconv.Itoa(int(w.GetPort()))) + " from " + describeCaller(w, rules)
	if w.GetDetail() != "" {
		text += " (" + w.GetDetail() + ")"
	}
	switch {
	case resolvesInward(w):
		text += fmt.Sprintf(" if that name resolves to the internal address %s (an exact name may, and a wildcard may not)", w.GetAddress())
	case w.GetMethod() != "" && isAudited(w, rules):
		text += " (an endpoint there only audits, since it lacks `enforce`)"
	}
	return text
}

// resolvesInward shows the very excess, since the prover prefers a public address.
func resolvesInward(w *proverv1.Witness) bool {
	address, err := netip.ParseAddr(w.GetAddress())
	return err == nil && !policy.IsPublic(address, nil) && w.GetHost() != w.GetAddress()
}

// describeCaller says when the program is only the prover's example, since no rule names it.
func describeCaller(w *proverv1.Witness, rules map[string]policy.Rule) string {
	caller, lead := w.GetBinary(), "any program that a wildcard matches, such as "
	if len(w.GetAncestors()) > 0 {
		caller, lead = caller+" under "+strings.Join(w.GetAncestors(), ", "), "a program such as "
	}
	for _, rule := range rules {
		if slices.Contains(rule.Binaries, proposal.LiteralBinary(w.GetBinary())) {
			return caller
		}
	}
	return lead + caller
}

func isAudited(w *proverv1.Witness, rules map[string]policy.Rule) bool {
	reached, unnamed := pattern.ParseHost(w.GetHost())
	for _, rule := range rules {
		for _, e := range rule.Endpoints {
			host, err := pattern.ParseHost(e.Host)
			if err == nil && unnamed == nil && host.Overlaps(reached) && slices.Contains(e.Ports, uint16(w.GetPort())) && e.Protocol.Inspected() && e.Enforcement != policy.Enforce {
				return true
			}
		}
	}
	return false
}
