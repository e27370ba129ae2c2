package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/cli/internal/parse"
	"github.com/openshell/openshell/cli/internal/render"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

type refreshRecord struct {
	Provider      string `json:"provider"`
	CredentialKey string `json:"credential_key"`
	Strategy      string `json:"strategy"`
	Status        string `json:"status"`
	Recovery      string `json:"recovery"`
	ExpiresAt     string `json:"expires_at"`
	NextRefresh   string `json:"next_refresh"`
	LastRefresh   string `json:"last_refresh"`
	FailureCode   string `json:"failure_code"`
	LastError     string `json:"last_error"`
}

// refreshCall makes one call about a provider's key.
type refreshCall func(ctx context.Context, name, key string) (*gatewayv1.Provider, error)

func (a *app) providerRefreshCommand() *cobra.Command {
	return group("refresh", "", "Have the gateway keep a short-lived key fresh",
		"  openshell provider refresh status tracker",
		a.refreshConfigureCommand(),
		a.refreshCommand("status", "Show how refresh is going", func(ctx context.Context, name, _ string) (*gatewayv1.Provider, error) {
			return a.client.Providers.GetProvider(ctx, &gatewayv1.GetProviderRequest{Name: name})
		}),
		a.refreshCommand("rotate", "Get a new key now", func(ctx context.Context, name, key string) (*gatewayv1.Provider, error) {
			return a.client.Providers.RotateCredential(ctx, &gatewayv1.RotateCredentialRequest{Name: name, CredentialKey: key})
		}),
		a.refreshCommand("delete", "Stop refreshing, and forget the material and the minted key", func(ctx context.Context, name, key string) (*gatewayv1.Provider, error) {
			return a.client.Providers.DeleteRefresh(ctx, &gatewayv1.DeleteRefreshRequest{Name: name, CredentialKey: key})
		}))
}

func (a *app) refreshCommand(verb, short string, call refreshCall) *cobra.Command {
	var key, format string
	cmd := &cobra.Command{
		Use: verb + " NAME [flags]", Short: short, Args: noSecretArguments("the provider"),
		Example: "  openshell provider refresh " + verb + " tracker --credential-key TRACKER_TOKEN",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			provider, err := call(cmd.Context(), a.providerName(args[0]), key)
			if err != nil {
				return err
			}
			records := refreshRecords(provider, key)
			if verb == "delete" && format == asTable {
				return a.print("✓ %s is no longer refreshed; provider %s has %s", key, args[0], keyNames(provider))
			}
			if err := a.output(format, map[string]any{"credentials": records}, func() error { return a.printRefresh(args[0], records) }); err != nil {
				return err
			}
			if verb != "status" && len(records) > 0 && records[0].LastError != "" {
				return fmt.Errorf("no new key was got: %s", records[0].LastError)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&key, "credential-key", "", "the key's `VARIABLE`")
	if verb != "status" {
		required(cmd, "credential-key")
	}
	outputFlag(cmd, &format)
	return cmd
}

func refreshRecords(provider *gatewayv1.Provider, only string) []refreshRecord {
	records := []refreshRecord{}
	for _, key := range provider.GetKeys() {
		r, status := key.GetRefresh(), "refreshed"
		switch {
		case r == nil || only != "" && only != key.GetVariable():
			continue
		case r.GetLastError() != "":
			status = "error"
		case r.GetLastRefreshTime() == nil:
			status = "configured"
		}
		records = append(records, refreshRecord{
			shortName(provider.GetName()), key.GetVariable(), r.GetStrategy(), status, r.GetRecovery(), tableTime(key.GetExpireTime()),
			tableTime(r.GetNextRefreshTime()), tableTime(r.GetLastRefreshTime()), r.GetFailureCode(), r.GetLastError(),
		})
	}
	return records
}

func (a *app) printRefresh(provider string, records []refreshRecord) error {
	if len(records) == 0 {
		return a.print("Provider %s has no such refresh; see `openshell provider refresh configure --help`.", provider)
	}
	rows := [][]string{strings.Fields("PROVIDER CREDENTIAL_KEY STRATEGY STATUS RECOVERY EXPIRES_AT NEXT_REFRESH LAST_REFRESH FAILURE_CODE LAST_ERROR")}
	for _, r := range records {
		row := []string{r.Provider, r.CredentialKey, r.Strategy, r.Status, r.Recovery, r.ExpiresAt, r.NextRefresh, r.LastRefresh, r.FailureCode, r.LastError}
		for i := range row {
			row[i] = cmp.Or(row[i], "-")
		}
		rows = append(rows, row)
	}
	return render.Table(a.stdout, rows)
}

func (a *app) refreshConfigureCommand() *cobra.Command {
	var strategy string
	var material, fromEnv []string
	var expires *timestamppb.Timestamp
	cmd := a.refreshCommand("configure", "Say how a key is minted, and mint it", func(ctx context.Context, name, key string) (*gatewayv1.Provider, error) {
		values, err := parse.Material(material, fromEnv, os.Getenv)
		if err != nil {
			return nil, usageError{err}
		}
		if err := a.checkStore(ctx); err != nil {
			return nil, err
		}
		return a.client.Providers.ConfigureRefresh(ctx, &gatewayv1.ConfigureRefreshRequest{
			Name: name, CredentialKey: key, Strategy: strings.ReplaceAll(strategy, "-", "_"), Material: values, ExpireTime: expires,
		})
	})
	cmd.Example += " --strategy oauth2-client-credentials --material client_id=agent --secret-material-env client_secret=SECRET"
	flags := cmd.Flags()
	flags.StringVar(&strategy, "strategy", "", "the `STRATEGY`: oauth2-refresh-token or oauth2-client-credentials")
	flags.StringArrayVar(&material, "material", nil, "an input such as client_id: `KEY=VALUE` (repeatable)")
	flags.StringArrayVar(&fromEnv, "secret-material-env", nil, "an input from one of your variables: `KEY[=VARIABLE]` (repeatable)")
	flags.StringArray("secret-material-key", nil, "marks the input `KEY` as secret, which all are")
	parsedFlag(cmd, &expires, "credential-expires-at", "TIME", "keep the stored key until shortly before this time", parse.Time)
	required(cmd, "strategy")
	return cmd
}
