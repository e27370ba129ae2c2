package learn

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/openshell/openshell/cli/internal/rulefile"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
)

const (
	heading  = "# Written by `openshell run --learn`. The learned_ rules allow what the command did: read them before you rely on them.\n"
	gapMark  = "# INCOMPLETE:"
	noteMark = "# Note:"
	// maxEditWork bounds the bytes that are parsed to keep a file's own layout, which is once for each rule.
	maxEditWork = 4 << 20
)

// Document returns the policy file, with the remarks as comments.
func (r *Result) Document() []byte {
	text := bytes.NewBufferString(heading)
	for _, gap := range r.Gaps {
		fmt.Fprintln(text, gapMark, gap)
	}
	for _, note := range r.Notes {
		fmt.Fprintln(text, noteMark, note)
	}
	if edited := slices.Concat(text.Bytes(), r.editedSource()); r.isIn(edited) {
		return edited
	}
	return append(text.Bytes(), r.Policy.YAML()...)
}

func (r *Result) isIn(document []byte) bool {
	held, _, err := policy.Parse("policy", document)
	return err == nil && held.Hash() == r.Policy.Hash()
}

// editedSource returns the starting file, with its comments and layout, and with the rules that it lacks; or else nil.
func (r *Result) editedSource() []byte {
	text, ours := bytes.CutPrefix(r.Source, []byte(heading))
	// The gaps were those of an earlier run. Its notes are about rules that stay.
	for ours && bytes.HasPrefix(text, []byte(gapMark)) {
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	held, _, err := policy.Parse("policy", text)
	// In JSON, a new rule would be one long line.
	if err != nil || json.Valid(text) {
		return nil
	}
	work := 0
	for _, key := range slices.Sorted(maps.Keys(r.Policy.Rules)) {
		if _, has := held.Rules[key]; has {
			continue
		}
		text, _, err = rulefile.Insert("policy", text, proposal.Rule{Key: key, Rule: r.Policy.Rules[key]})
		if work += len(text); err != nil || work > maxEditWork {
			return nil
		}
	}
	return text
}
