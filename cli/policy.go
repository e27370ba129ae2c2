package cli

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/openshell/openshell/internal/safetext"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// shortHashLength is how much of a policy's hash messages and tables show.
const shortHashLength = 12

func (a *app) policyCommand() *cobra.Command {
	return group("policy", "pol", "Read, change and check policies",
		`  openshell policy get work --base > policy.yaml
  openshell policy lint policy.yaml
  openshell policy set work --policy policy.yaml --wait`,
		a.policySetCommand(), a.policyUpdateCommand(), a.policyGetCommand(), a.policyListCommand(),
		a.policyDeleteCommand(), a.policyLintCommand(), a.policyExplainCommand(),
		a.policyTestCommand(), a.policyDiffCommand(), a.policyTightenCommand())
}

// policyDocument is a policy in YAML that JSON output holds as an object.
type policyDocument string

func (d policyDocument) MarshalJSON() ([]byte, error) {
	var document any
	if err := yaml.Unmarshal([]byte(d), &document); err != nil {
		return nil, err
	}
	return json.Marshal(document)
}

func (a *app) printPolicy(text string) error {
	_, err := fmt.Fprintln(a.stdout, safetext.Lines(strings.TrimSuffix(text, "\n")))
	return err
}

func policySource(current *gatewayv1.Policy) string {
	if current.GetGlobal() {
		return globalScope
	}
	return "sandbox"
}

func shortHash(revision *gatewayv1.PolicyRevision) string {
	return revision.GetHash()[:min(len(revision.GetHash()), shortHashLength)]
}

func stateName(revision *gatewayv1.PolicyRevision) string {
	return capitalise(strings.TrimPrefix(revision.GetState().String(), "REVISION_STATE_"))
}

type revisionRecord struct {
	Version     int64  `json:"version"`
	Hash        string `json:"hash"`
	Status      string `json:"status"`
	Author      string `json:"author"`
	CreatedAtMS int64  `json:"created_at_ms"`
	LoadedAtMS  int64  `json:"loaded_at_ms"`
	LoadError   string `json:"load_error"`
}

func newRevisionRecord(revision *gatewayv1.PolicyRevision) revisionRecord {
	return revisionRecord{
		revision.GetVersion(), revision.GetHash(), strings.ToLower(stateName(revision)), revision.GetAuthor(),
		revision.GetCreateTime().AsTime().UnixMilli(), revision.GetLoadTime().AsTime().UnixMilli(), revision.GetLoadError(),
	}
}
