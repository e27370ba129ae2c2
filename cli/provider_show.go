package cli

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/render"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

type providerRecord struct {
	ID              string           `json:"id"`
	Name            string           `json:"name"`
	Workspace       string           `json:"workspace"`
	Type            string           `json:"type"`
	CredentialKeys  []string         `json:"credential_keys"`
	ConfigKeys      []string         `json:"config_keys"`
	Labels          struct{}         `json:"labels"`
	ResourceVersion int64            `json:"resource_version"`
	CreatedAt       string           `json:"created_at"`
	ExpiresAt       map[string]int64 `json:"credential_expires_at_ms"`
	Store           string           `json:"store"`
	NeedsReentry    []string         `json:"needs_reentry"`
}

func newProviderRecord(p *gatewayv1.Provider) providerRecord {
	record := providerRecord{
		ID: p.GetUid(), Name: shortName(p.GetName()), Workspace: workspaceOf(p.GetName()), Type: p.GetType(), Store: p.GetStoreLocation(),
		CredentialKeys: []string{}, ConfigKeys: append([]string{}, slices.Sorted(maps.Keys(p.GetConfig()))...),
		ResourceVersion: p.GetResourceVersion(), CreatedAt: tableTime(p.GetCreateTime()), ExpiresAt: map[string]int64{}, NeedsReentry: []string{},
	}
	for _, key := range p.GetKeys() {
		record.CredentialKeys = append(record.CredentialKeys, key.GetVariable())
		if key.GetExpireTime() != nil {
			record.ExpiresAt[key.GetVariable()] = key.GetExpireTime().AsTime().UnixMilli()
		}
		if key.GetNeedsReentry() {
			record.NeedsReentry = append(record.NeedsReentry, key.GetVariable())
		}
	}
	return record
}

func (a *app) providerGetCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use: "get NAME [flags]", Short: "Show a provider; values are never shown", Example: "  openshell provider get gh", Args: exactly("the provider"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			provider, err := a.client.Providers.GetProvider(cmd.Context(), &gatewayv1.GetProviderRequest{Name: a.providerName(args[0])})
			if err != nil {
				return err
			}
			record := newProviderRecord(provider)
			fields := [][2]string{
				{"Id", record.ID}, {"Name", record.Name}, {"Type", record.Type}, {"Created", record.CreatedAt}, {"Store", record.Store},
				{"Credential keys", strings.Join(record.CredentialKeys, ", ")}, {"Config keys", strings.Join(record.ConfigKeys, ", ")},
				{"Held to their earlier hosts and places until entered again", strings.Join(record.NeedsReentry, ", ")},
			}
			for _, key := range provider.GetKeys() {
				fields = append(fields, [2]string{key.GetVariable() + " expires", tableTime(key.GetExpireTime())})
			}
			return a.output(format, record, func() error { return render.Fields(a.stdout, "", fields...) })
		},
	}
	outputFlag(cmd, &format)
	return cmd
}

// providerListFlags serve `provider list` and `sandbox provider list`.
type providerListFlags struct {
	page                 pageFlags
	format               string
	names, allWorkspaces bool
}

func (f *providerListFlags) register(cmd *cobra.Command) {
	f.page.register(cmd, 100)
	cmd.Flags().BoolVar(&f.names, "names", false, "print only names")
	outputFlag(cmd, &f.format)
	exclusive(cmd, "names", "output")
}

func (a *app) providerListCommand() *cobra.Command {
	var f providerListFlags
	cmd := &cobra.Command{
		Use: "list [flags]", Short: "List providers", Example: "  openshell provider list --names", Args: atMost(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			request := &gatewayv1.ListProvidersRequest{Parent: a.parent(), PageSize: f.page.size, PageToken: f.page.token}
			if f.allWorkspaces {
				request.Parent = "workspaces/-"
			}
			listed, err := a.client.Providers.ListProviders(cmd.Context(), request)
			if err != nil {
				return err
			}
			return a.printProviders(f, listed)
		},
	}
	f.register(cmd)
	cmd.Flags().BoolVar(&f.allWorkspaces, "all-workspaces", false, "list the providers of every workspace")
	return cmd
}

func (a *app) printProviders(f providerListFlags, listed *gatewayv1.ListProvidersResponse) error {
	first := 1
	if f.allWorkspaces {
		first = 0
	}
	records := []providerRecord{}
	var rows [][]string
	if !f.names {
		rows = append(rows, []string{"WORKSPACE", "NAME", "TYPE", "CREDENTIAL_KEYS", "CONFIG_KEYS"}[first:])
	}
	for _, provider := range listed.GetProviders() {
		r := newProviderRecord(provider)
		row := []string{r.Workspace, r.Name, r.Type, cmp.Or(strings.Join(r.CredentialKeys, ","), "-"), cmp.Or(strings.Join(r.ConfigKeys, ","), "-")}[first:]
		if f.names {
			row = []string{strings.Join(row[:2-first], "/")}
		}
		records, rows = append(records, r), append(rows, row)
	}
	return a.output(f.format, map[string]any{"providers": records, "next_page_token": listed.GetNextPageToken()}, func() error {
		defer a.mentionNextPage(listed.GetNextPageToken())
		if len(records) == 0 && !f.names {
			return a.print("No providers found.")
		}
		return render.Table(a.stdout, rows)
	})
}
