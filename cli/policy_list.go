package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/internal/safetext"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// maxListedError keeps a revision on one line; `policy get --rev` shows the rest.
const maxListedError = 40

type revisionPage struct {
	Revisions     []revisionRecord `json:"revisions"`
	NextPageToken string           `json:"next_page_token"`
}

func (a *app) policyListCommand() *cobra.Command {
	var page pageFlags
	var global bool
	var format string
	cmd := &cobra.Command{
		Use:               "list [SANDBOX] [flags]",
		Short:             "List a policy's revisions, newest first",
		Example:           "  openshell policy list work",
		Args:              atMost(1),
		ValidArgsFunction: a.completeSandbox,
		RunE: func(cmd *cobra.Command, args []string) error {
			scope, err := a.connectToScope(args, global)
			if err != nil {
				return err
			}
			listed, err := a.client.Policies.ListPolicyRevisions(cmd.Context(),
				&gatewayv1.ListPolicyRevisionsRequest{Scope: scope, PageSize: page.size, PageToken: page.token})
			if err != nil {
				return err
			}
			record := revisionPage{[]revisionRecord{}, listed.GetNextPageToken()}
			for _, revision := range listed.GetRevisions() {
				record.Revisions = append(record.Revisions, newRevisionRecord(revision))
			}
			return a.output(format, record, func() error { return a.printRevisions(listed) })
		},
	}
	page.register(cmd, 20)
	cmd.Flags().BoolVar(&global, "global", false, "list the revisions of the global policy")
	outputFlag(cmd, &format)
	return cmd
}

func (a *app) printRevisions(listed *gatewayv1.ListPolicyRevisionsResponse) error {
	if len(listed.GetRevisions()) == 0 {
		return a.print("No policy revisions found.")
	}
	defer a.mentionNextPage(listed.GetNextPageToken())
	row := func(cells ...any) error {
		return a.print("%s", strings.TrimSpace(fmt.Sprintf("%-8v %-14v %-12v %-24v %v", cells...)))
	}
	err := row("VERSION", "HASH", "STATUS", "CREATED", "ERROR")
	for _, r := range listed.GetRevisions() {
		if err == nil {
			err = row(r.GetVersion(), shortHash(r), stateName(r), r.GetCreateTime().AsTime().UnixMilli(), safetext.Clip(r.GetLoadError(), maxListedError))
		}
	}
	return err
}
