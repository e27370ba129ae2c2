// Package rulefile adds a rule to a policy file that a person keeps. It edits the text and prints none
// of it anew, so comments, order and layout stay, and it parses the result to be sure of what that means.
package rulefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/openshell/openshell/cli/internal/ruletext"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
)

const rulesKey = "network_policies"

// Insert returns the document with the rule, and the key that the rule has there.
func Insert(name string, document []byte, rule proposal.Rule) (edited []byte, key string, err error) {
	wanted, _, err := policy.Parse(name, document)
	if err != nil {
		return nil, "", err
	}
	if key = rule.KeyIn(wanted); key != "" {
		return document, key, nil
	}
	rule.Key = rule.FreeKey(func(key string) bool {
		_, taken := wanted.Rules[key]
		return taken
	})
	if wanted.Rules == nil {
		wanted.Rules = map[string]policy.Rule{}
	}
	wanted.Rules[rule.Key] = rule.Rule
	if err := wanted.Validate(); err != nil {
		return nil, "", fmt.Errorf("the rule does not fit what %s says: %w", name, err)
	}
	var root yaml.Node
	if err := yaml.Unmarshal(document, &root); err == nil && len(root.Content) == 1 {
		for _, edited := range (source{string(document), root.Content[0]}).withRule(rule) {
			if got, _, err := policy.Parse(name, []byte(edited)); err == nil && got.Hash() == wanted.Hash() {
				return []byte(edited), rule.Key, nil
			}
		}
	}
	return nil, "", errors.New("its layout leaves no safe place for a rule, or it would grow too large")
}

// A source is a policy file's text and its top-level mapping.
type source struct {
	text string
	top  *yaml.Node
}

// withRule returns the ways to add the rule, best first. Some may be wrong.
func (s source) withRule(rule proposal.Rule) []string {
	var key, rules *yaml.Node
	next := len(s.text)
	for i := 0; i+1 < len(s.top.Content); i += 2 {
		if s.top.Content[i].Value == rulesKey {
			if key, rules = s.top.Content[i], s.top.Content[i+1]; i+2 < len(s.top.Content) {
				next = s.offset(s.top.Content[i+2].Line, 1)
			}
		}
	}
	entry := fmt.Sprintf("%q: %s", rule.Key, ruletext.JSON(rule.Document()))
	margin := strings.Repeat(" ", s.top.Column-1)
	switch isFlow := s.top.Style&yaml.FlowStyle != 0; {
	case rules == nil && isFlow:
		return s.inFlow(s.top, fmt.Sprintf("%q: {%s}", rulesKey, entry))
	case rules == nil:
		section := margin + rulesKey + ":\n" + block(rule, margin+"  ")
		return []string{s.withLines(len(s.text), section), s.withLines(s.offset(s.top.Line, 1), section)}
	case len(rules.Content) > 0 && rules.Style&yaml.FlowStyle == 0:
		first := rules.Content[0]
		lines := block(rule, strings.Repeat(" ", first.Column-1))
		return []string{s.withLines(s.endOfBlock(next, first.Column), lines), s.withLines(s.offset(key.Line+1, 1), lines)}
	case len(rules.Content) > 0:
		return s.inFlow(rules, entry)
	}
	at := s.offset(rules.Line, rules.Column)
	rest, found := strings.CutPrefix(s.text[at:], "{}")
	if !found || s.top.Style&yaml.FlowStyle != 0 {
		return s.inFlow(rules, entry)
	}
	emptied := source{text: strings.TrimRight(s.text[:at], " ") + rest}
	return []string{emptied.withLines(emptied.offset(rules.Line+1, 1), block(rule, margin+"  "))}
}

// block returns the rule's lines as they would stand under network_policies.
func block(rule proposal.Rule, indent string) string {
	_, lines, _ := strings.Cut(rule.Document(), rulesKey+":\n")
	var text strings.Builder
	for line := range strings.Lines(lines) {
		text.WriteString(indent + strings.TrimPrefix(line, "  "))
	}
	return text.String()
}

// endOfBlock goes back from an offset over the blank lines and comments that belong to what follows.
func (s source) endOfBlock(end, column int) int {
	for _, line := range slices.Backward(slices.Collect(strings.Lines(s.text[:end]))) {
		content := strings.TrimLeft(line, " \t")
		if strings.TrimSpace(content) != "" && (content[0] != '#' || len(line)-len(content) >= column-1) {
			break
		}
		end -= len(line)
	}
	return end
}

// withLines puts whole lines at the start of a line, or at the end.
func (s source) withLines(at int, lines string) string {
	if at > 0 && s.text[at-1] != '\n' {
		lines = "\n" + lines
	}
	return s.with(at, lines)
}

func (s source) with(at int, text string) string {
	if strings.Contains(s.text, "\r\n") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return s.text[:at] + text + s.text[at:]
}

// inFlow makes an entry the first of a mapping in braces. It is in JSON, which suits either kind of file.
func (s source) inFlow(mapping *yaml.Node, entry string) []string {
	start := s.offset(mapping.Line, mapping.Column)
	brace := strings.IndexByte(s.text[start:], '{')
	if brace < 0 {
		return nil
	}
	at := start + brace + 1
	if len(mapping.Content) == 0 {
		return []string{s.with(at, entry)}
	}
	first := mapping.Content[0]
	var lines bytes.Buffer
	if first.Line == mapping.Line || json.Indent(&lines, []byte("{"+entry+"}"), strings.Repeat(" ", max(first.Column-3, 0)), "  ") != nil {
		return []string{s.with(at, entry+", ")}
	}
	within := lines.String()[len("{\n"):strings.LastIndexByte(lines.String(), '\n')]
	return []string{s.withLines(s.offset(first.Line, 1), within+",\n"), s.with(at, entry+", ")}
}

// offset finds a line and a column, which count from 1, the column in characters.
func (s source) offset(line, column int) (at int) {
	for text := range strings.Lines(s.text) {
		if line--; line == 0 {
			for i := range text {
				if column--; column == 0 {
					return at + i
				}
			}
			return at + len(text)
		}
		at += len(text)
	}
	return at
}
