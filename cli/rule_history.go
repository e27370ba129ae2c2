package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/render"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

type decisionRecord struct {
	TimeMS        int64  `json:"time_ms"`
	Action        string `json:"action"`
	ID            string `json:"id"`
	RuleName      string `json:"rule_name"`
	Actor         string `json:"actor"`
	Reason        string `json:"reason"`
	PolicyVersion int64  `json:"policy_version"`
	ExpiresAtMS   int64  `json:"expires_at_ms,omitempty"`
}

func (a *app) ruleHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "history [SANDBOX] [flags]", Short: "List past decisions, oldest first", Example: "  openshell rule history work"}
	return a.reviewCommand(cmd, func(ctx context.Context, sandbox, format string) error {
		records := []decisionRecord{}
		for request := (&gatewayv1.ListProposalDecisionsRequest{Parent: sandbox}); ; {
			page, err := a.client.Proposals.ListProposalDecisions(ctx, request)
			if err != nil {
				return err
			}
			for _, d := range page.GetDecisions() {
				records = append(records, decisionRecord{
					d.GetTime().AsTime().UnixMilli(), d.GetAction(), d.GetProposalId(), d.GetRuleName(), d.GetActor(), d.GetReason(), d.GetPolicyVersion(),
					d.GetExpireTime().AsTime().UnixMilli(),
				})
			}
			if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
				return a.output(format, map[string]any{"decisions": records}, func() error { return a.printDecisions(shortName(sandbox), records) })
			}
		}
	})
}

func (a *app) printDecisions(sandbox string, records []decisionRecord) error {
	if len(records) == 0 {
		return a.print("No rule history for sandbox '%s'", sandbox)
	}
	rows := [][]string{{"TIME", "ACTION", "CHUNK", "RULE", "BY", "VERSION", "REASON"}}
	for _, d := range records {
		version := "-"
		if d.PolicyVersion != 0 {
			version = strconv.FormatInt(d.PolicyVersion, 10)
		}
		if end := time.UnixMilli(d.ExpiresAtMS).Format(time.DateTime); d.ExpiresAtMS != 0 {
			d.Reason = "until " + end
			if d.Action == "expired" {
				d.Reason = "ended at " + end
			}
		}
		rows = append(rows, []string{
			time.UnixMilli(d.TimeMS).Format(time.DateTime), d.Action, fmt.Sprintf("%.8s", cmp.Or(d.ID, "-")), cmp.Or(d.RuleName, "-"), cmp.Or(d.Actor, "-"), version, d.Reason,
		})
	}
	return render.Table(a.stdout, rows)
}
