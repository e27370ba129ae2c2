package cli

import (
	"github.com/spf13/cobra"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (a *app) rotateKeyCommand() *cobra.Command {
	var revoke bool
	cmd := &cobra.Command{
		Use:     "rotate-key [--revoke]",
		Short:   "Replace the keys that sign supervisors' tokens; sandboxes keep running",
		Example: "  openshell gateway rotate-key\n  openshell gateway rotate-key --revoke",
		Args:    atMost(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			if _, err := a.client.Gateway.RotateSigningKey(cmd.Context(), &gatewayv1.RotateSigningKeyRequest{Revoke: revoke}); err != nil {
				return err
			}
			if revoke {
				return a.print("✓ Signing keys replaced and earlier session tokens revoked; supervisors renew theirs by themselves")
			}
			return a.print("✓ Signing keys replaced; earlier session tokens work until they expire")
		},
	}
	cmd.Flags().BoolVar(&revoke, "revoke", false, "refuse earlier session tokens at once, and not only when they expire")
	return cmd
}
