package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/internal/learning"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

type policyRecord struct {
	Scope   string `json:"scope"`
	Sandbox string `json:"sandbox,omitempty"`
	revisionRecord
	ActiveVersion       int64            `json:"active_version"`
	ConfigRevision      int64            `json:"config_revision"`
	PolicySource        string           `json:"policy_source"`
	GlobalPolicyVersion int64            `json:"global_policy_version,omitempty"`
	Warnings            []string         `json:"warnings,omitempty"`
	Approvals           []approvalRecord `json:"approvals,omitempty"`
	Provenance          []grantRecord    `json:"provenance,omitempty"`
	Policy              policyDocument   `json:"policy,omitempty"`
}

type grantRecord struct {
	Binary      string `json:"binary"`
	Host        string `json:"host"`
	Port        uint32 `json:"port"`
	Request     string `json:"request,omitempty"`
	Origin      string `json:"origin"`
	Author      string `json:"author"`
	CreatedAtMS int64  `json:"created_at_ms,omitempty"`
	ExpiresAtMS int64  `json:"expires_at_ms,omitempty"`
}

func (a *app) policyGetCommand() *cobra.Command {
	var base, full, global bool
	var revision uint32
	var format string
	cmd := &cobra.Command{
		Use:   "get [SANDBOX] [flags]",
		Short: "Show a policy's revision, or the policy itself",
		Long:  "Show the revision of a policy, and who approved its rules until when.\nWith --base the output is a policy file that `policy set` takes back.",
		Example: `  openshell policy get work --base > policy.yaml

  # Roll back to revision 2
  openshell policy get work --rev 2 --base > old.yaml
  openshell policy set work --policy old.yaml --wait`,
		Args:              atMost(1),
		ValidArgsFunction: a.completeSandbox,
		RunE: func(cmd *cobra.Command, args []string) error {
			scope, err := a.connectToScope(args, global)
			if err != nil {
				return err
			}
			request := &gatewayv1.GetPolicyRequest{Scope: scope, Version: int64(revision), IncludeGrants: revision != 0 && format != asTable}
			got, err := a.client.Policies.GetPolicy(cmd.Context(), request)
			if err != nil {
				return err
			}
			a.warn(got.GetWarnings()...)
			record := newPolicyRecord(request, got)
			if base {
				record.Policy = policyDocument(got.GetBase())
			} else if full {
				record.Policy = policyDocument(got.GetEffective())
			}
			return a.output(format, record, func() error {
				if record.Policy == "" {
					return render.Fields(a.stdout, "", record.header(revision != 0)...)
				}
				if err := render.Fields(a.stdout, "# ", record.header(revision != 0)...); err != nil {
					return err
				}
				return a.printPolicy(string(record.Policy))
			})
		},
	}
	flags := cmd.Flags()
	flags.Uint32Var(&revision, "rev", 0, "show revision `N` instead of the one that applies")
	flags.BoolVar(&base, "base", false, "print the policy as it is stored")
	flags.BoolVar(&full, "full", false, "print the policy with what the gateway adds, such as mounts")
	flags.BoolVar(&global, "global", false, "show the global policy")
	outputFlag(cmd, &format)
	exclusive(cmd, "base", "full")
	return cmd
}

func newPolicyRecord(request *gatewayv1.GetPolicyRequest, got *gatewayv1.Policy) policyRecord {
	record := policyRecord{
		Scope: globalScope, revisionRecord: newRevisionRecord(got.GetRevision()), ActiveVersion: got.GetActiveVersion(),
		ConfigRevision: got.GetConfigRevision(), PolicySource: policySource(got), Warnings: got.GetWarnings(),
	}
	if request.GetScope() != globalScope {
		record.Scope, record.Sandbox = "sandbox", shortName(request.GetScope())
	}
	if got.GetGlobal() {
		record.GlobalPolicyVersion = record.Version
	}
	// Effective is what the sandbox reports in force, not what has loaded at some time.
	if request.GetVersion() == 0 && got.GetRevision().GetState() == gatewayv1.RevisionState_REVISION_STATE_LOADED {
		record.Status = "pending"
		if got.GetActiveVersion() == record.Version {
			record.Status = "effective"
		}
	}
	for _, approval := range got.GetApprovals() {
		record.Approvals = append(record.Approvals, newApprovalRecord(approval))
	}
	for _, g := range got.GetGrants() {
		record.Provenance = append(record.Provenance, grantRecord{
			g.GetBinary(), g.GetHost(), g.GetPort(), g.GetRequest(), g.GetOrigin(), g.GetAuthor(),
			g.GetCreateTime().AsTime().UnixMilli(), g.GetExpireTime().AsTime().UnixMilli(),
		})
	}
	return record
}

func (r policyRecord) header(numbered bool) [][2]string {
	unlessZero := func(n int64) string { return strings.TrimPrefix(fmt.Sprint(n), "0") }
	fields := [][2]string{{"Version", fmt.Sprint(r.Version)}, {"Hash", r.Hash}, {"Status", capitalise(r.Status)}}
	if numbered {
		fields = append(fields, [][2]string{
			{"Active", fmt.Sprint(r.ActiveVersion)}, {"Created", unlessZero(r.CreatedAtMS)}, {"Loaded", unlessZero(r.LoadedAtMS)},
		}...)
	} else {
		fields = append(fields, [][2]string{
			{"Source", r.PolicySource}, {"Config rev", fmt.Sprint(r.ConfigRevision)}, {"Global", unlessZero(r.GlobalPolicyVersion)},
		}...)
	}
	for _, approval := range r.Approvals {
		fields = append(fields, [2]string{"Approved", approval.String()})
	}
	if learning.InForce(r.Warnings) {
		fields = append(fields, [2]string{"Learning", "on: public hosts are open beyond these rules"})
	}
	return append(fields, [2]string{"Error", r.LoadError})
}
