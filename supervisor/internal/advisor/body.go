package advisor

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const shape = `{"intent_summary": TEXT, "operations": [{"addRule": {"ruleName": NAME, "rule": {"endpoints": [...], "binaries": [{"path": PATH}]}}}]}`

type submission struct {
	IntentSummary string `json:"intent_summary"`
	Operations    []struct {
		AddRule *addRule `json:"addRule"`
	} `json:"operations"`
}

type addRule struct {
	RuleName string `json:"ruleName"`
	// Rule is read as a policy's rule is, so that the two cannot come to differ.
	Rule json.RawMessage `json:"rule"`
}

// parseBody refuses whatever it does not know: a key that was dropped could leave a rule wider than was meant.
func parseBody(body []byte) (*sessionv1.SubmitProposalsRequest, error) {
	var s submission
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		return nil, fmt.Errorf("%s; send %s", explain(err), shape)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("something follows the JSON object; send one object")
	}
	if n := len(s.Operations); n == 0 || n > proposal.MaxAtOnce {
		return nil, fmt.Errorf("operations must hold 1 to %d addRule operations; send %s", proposal.MaxAtOnce, shape)
	}
	request := &sessionv1.SubmitProposalsRequest{Rationale: s.IntentSummary}
	for i, operation := range s.Operations {
		rule, err := operation.AddRule.parse()
		if err != nil {
			return nil, fmt.Errorf("operations[%d]: %w", i, err)
		}
		request.Rules = append(request.Rules, rule.Document())
	}
	return request, nil
}

func explain(err error) string {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Sprintf("%s cannot be a JSON %s", cmp.Or(wrong.Field, "the body"), wrong.Value)
	}
	if key, unknown := strings.CutPrefix(err.Error(), "json: unknown field "); unknown {
		return fmt.Sprintf("the key %.100s is not known, and the only operation is addRule", key)
	}
	return "the body is not JSON (" + err.Error() + ")"
}

func (add *addRule) parse() (proposal.Rule, error) {
	if add == nil || len(add.Rule) == 0 {
		return proposal.Rule{}, errors.New("each operation needs addRule, with a rule")
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, add.Rule); err != nil {
		return proposal.Rule{}, err
	}
	rule, err := proposal.Parse(`{"version": 1, "network_policies": {"rule": ` + compact.String() + `}}`)
	if invalid, ok := errors.AsType[*policy.InvalidError](err); ok {
		// Lines and columns would be those of the wrapping.
		var causes []string
		for _, d := range invalid.Diagnostics {
			causes = append(causes, strings.ReplaceAll(d.Message, "network_policies.", ""))
		}
		err = errors.New(strings.Join(causes, "\n"))
	}
	if err != nil {
		return rule, err
	}
	if rule.Key = cmp.Or(proposal.KeyFor(add.RuleName), proposal.KeyFor(rule.Name)); rule.Key == "" {
		return rule, errors.New("the rule needs a name; set ruleName")
	}
	return rule, rule.CheckAuthored()
}
