package term

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/openshell/openshell/cli/internal/ruletext"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

const (
	// maxNeighbours is how many of today's rules are set beside a proposal.
	maxNeighbours = 8
	maxRationale  = 400
	labelWidth    = 11
)

// A card is a proposal as its reviewer sees it. It never changes.
type card struct {
	*gatewayv1.Proposal
	sandbox *gatewayv1.Sandbox
	*comparison
}

func (c *card) is(other *card) bool { return c.GetId() == other.GetId() }

// waitEnd is in the past unless traffic waits for the card, which may be nil.
func (c *card) waitEnd() time.Time {
	if c == nil {
		return time.Time{}
	}
	return c.GetWaitEndTime().AsTime()
}

func (c *card) sameGround(other *card) bool {
	return c.is(other) && c.GetAssessment().GetConfigRevision() == other.GetAssessment().GetConfigRevision()
}

// A comparison sets a rule beside what the policy has for the same hosts and ports. An approval only ever adds its rule.
type comparison struct {
	version     int64
	destination string
	// added is empty if this version cannot read the rule.
	added      ruleLines
	neighbours []ruleLines
	more       int
}

type ruleLines struct {
	key                 string
	endpoints, binaries []string
}

func describe(key, document string) ruleLines {
	endpoints, binaries := ruletext.Describe(document)
	return ruleLines{key, endpoints, binaries}
}

// today is a sandbox's effective policy.
type today struct {
	version int64
	rules   map[string]policy.Rule
}

func fetchToday(ctx context.Context, sandbox *openshell.Sandbox) (*today, error) {
	fetched, err := sandbox.Policy(ctx)
	if err != nil {
		return nil, err
	}
	parsed, err := policy.ParseEffective("the sandbox's policy", []byte(fetched.GetEffective()))
	if err != nil {
		return nil, err
	}
	return &today{fetched.GetRevision().GetVersion(), parsed.Rules}, nil
}

func (t *today) compare(p *gatewayv1.Proposal) *comparison {
	proposed, err := proposal.Parse(p.GetRule())
	if err != nil {
		return &comparison{version: t.version, destination: p.GetRuleName()}
	}
	c := &comparison{version: t.version, destination: proposed.Destination(), added: describe(p.GetRuleName(), p.GetRule())}
	if others := len(proposed.Destinations()) - 1; others > 0 {
		c.destination = fmt.Sprintf("%s +%d", c.destination, others)
	}
	for _, key := range slices.Sorted(maps.Keys(t.rules)) {
		rule := t.rules[key]
		rule.Endpoints = slices.DeleteFunc(slices.Clone(rule.Endpoints), func(e policy.Endpoint) bool {
			return !slices.ContainsFunc(e.Ports, func(port uint16) bool { return proposed.Meets(e.Host, port) != "" })
		})
		if len(rule.Endpoints) > 0 && len(c.neighbours) == maxNeighbours {
			c.more++
		} else if len(rule.Endpoints) > 0 {
			c.neighbours = append(c.neighbours, describe(key, proposal.Rule{Key: key, Rule: rule}.Document()))
		}
	}
	return c
}

// obstacle says why nobody can approve it, if so.
func (c *card) obstacle() string {
	switch a := c.GetAssessment(); {
	case a.GetApplicationError() != "":
		return a.GetApplicationError()
	case !a.GetRisk().GetDecided():
		return "the prover has no verdict: " + cmp.Or(a.GetRisk().GetReason(), "it has not been asked")
	case len(c.added.endpoints) == 0:
		return "this version of openshell cannot read the rule"
	}
	return ""
}

// verdict sums up the findings and flags.
func (c *card) verdict() span {
	var parts []string
	t := caution
	if n := len(c.GetAssessment().GetRisk().GetFindings()); n > 0 {
		t, parts = danger, append(parts, plural(n, "finding", "findings"))
	}
	if n := len(c.GetSecurityFlags()); n > 0 {
		parts = append(parts, plural(n, "flag", "flags"))
	}
	switch {
	case c.obstacle() != "":
		return say(danger, "! blocked")
	case parts == nil:
		return say(good, "no findings")
	}
	return say(t, "! "+strings.Join(parts, ", "))
}

// A sheet lays text out beside a margin of labels, which no text can reach.
type sheet struct {
	width int
	rows  []line
	label string
}

func (s *sheet) section(label string) { s.label = label }

func (s *sheet) add(t tone, sign, text string) {
	margin := func(label string) span { return say(strong, fmt.Sprintf(" %-*s", labelWidth-1, label)) }
	s.rows = append(s.rows, wrap(line{margin(s.label), say(t, sign+" ")}, line{margin(""), say(faint, "│ ")}, say(t, text), s.width)...)
	s.label = ""
}

func (s *sheet) addRule(t tone, sign string, rule ruleLines) {
	s.add(t, sign, "rule "+word(rule.key)+", for "+strings.Join(rule.binaries, ", "))
	for _, endpoint := range rule.endpoints {
		parts := []string{endpoint}
		if labelWidth+len("+   ")+len(endpoint) > s.width {
			parts = splitParts(endpoint)
		}
		s.add(t, sign, "  "+parts[0])
		for _, part := range parts[1:] {
			s.add(t, sign, "    "+part)
		}
	}
}

// splitParts cuts an endpoint's description after each comma and space that is not in quotes.
func splitParts(text string) (parts []string) {
	start, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch {
		case quoted && text[i] == '\\':
			i++
		case text[i] == '"':
			quoted = !quoted
		case !quoted && strings.HasPrefix(text[i:], ", "):
			parts, start = append(parts, text[start:i+1]), i+2
		}
	}
	return append(parts, text[start:])
}

// kinds names the findings and flags, for a row that never scrolls away.
func (c *card) kinds() string {
	var kinds []string
	for _, finding := range c.GetAssessment().GetRisk().GetFindings() {
		kinds = append(kinds, finding.GetKind())
	}
	for _, flag := range c.GetSecurityFlags() {
		kinds = append(kinds, flag.GetKind())
	}
	slices.Sort(kinds)
	return strings.Join(slices.Compact(kinds), ", ")
}

// grounds is all that a decision rests on. The findings come first, where no rule's length can move them.
func (c *card) grounds(width int) []line {
	s, assessment := &sheet{width: width}, c.GetAssessment()
	if obstacle := c.obstacle(); obstacle != "" {
		s.section("Blocked")
		for part := range strings.Lines(obstacle) {
			s.add(danger, "!", strings.TrimSpace(part))
		}
	}
	s.section("Findings")
	for _, finding := range assessment.GetRisk().GetFindings() {
		s.add(danger, "!", describeFinding(finding))
		if w := finding.GetWitness(); w.GetMethod() != "" {
			s.add(normal, " ", strings.TrimSuffix("  such as "+word(w.GetMethod())+" "+word(w.GetTarget())+": "+w.GetDetail(), ": "))
		}
	}
	switch risk := assessment.GetRisk(); {
	case risk.GetTruncated():
		s.add(danger, "!", "and more than a report can hold")
	case !risk.GetDecided():
		s.add(caution, "?", "unknown")
	case len(risk.GetFindings()) == 0:
		s.add(good, " ", "none")
	}
	s.section("Flags")
	for _, flag := range c.GetSecurityFlags() {
		s.add(caution, "!", flag.GetKind()+": "+flag.GetNote())
	}
	if len(c.GetSecurityFlags()) == 0 {
		s.add(good, " ", "none")
	}
	if held := assessment.GetHeldReason(); held != "" {
		s.section("Held")
		s.add(caution, "!", held)
	}
	if len(c.added.endpoints) > 0 {
		s.section("Adds")
		s.addRule(accent, "+", c.added)
	}
	return s.rows
}

func describeFinding(f *proverv1.Finding) string {
	where := word(net.JoinHostPort(cmp.Or(f.GetHost(), "*"), strconv.Itoa(int(f.GetPort()))))
	if f.GetMethod() != "" {
		where = word(f.GetMethod()) + " on " + where
	}
	return f.GetKind() + ": " + where + " via " + word(f.GetBinary())
}

// background is the rest, with the agent's own words last.
func (c *card) background(width int) []line {
	s := &sheet{width: width}
	s.section("Today")
	for _, rule := range c.neighbours {
		s.addRule(normal, "=", rule)
	}
	if c.more > 0 {
		s.add(normal, "=", fmt.Sprintf("and %d more; see `openshell policy get %s`", c.more, shortName(c.sandbox)))
	} else if len(c.neighbours) == 0 && len(c.added.endpoints) > 0 {
		s.add(normal, " ", fmt.Sprintf("policy v%d lets no program go there", c.version))
	}
	s.section("Origin")
	rationale := safetext.Clip(c.GetRationale(), maxRationale)
	if c.GetSource() == gatewayv1.ProposalSource_PROPOSAL_SOURCE_MECHANISTIC {
		s.add(faint, " ", fmt.Sprintf("drafted from %s, the last at %s", plural(int(c.GetHitCount()), "denial", "denials"), c.GetLastHitTime().AsTime().Local().Format(time.TimeOnly)))
	} else {
		s.add(faint, " ", "the agent, which claims (untrusted): "+strconv.Quote(rationale))
	}
	return s.rows
}
