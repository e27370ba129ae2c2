package cli

import (
	"github.com/spf13/cobra"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (a *app) policyDeleteCommand() *cobra.Command {
	var scope scopeFlags
	cmd := &cobra.Command{
		Use:     "delete --global [flags]",
		Short:   "Lift the global policy",
		Example: "  openshell policy delete --global --yes",
		RunE: func(cmd *cobra.Command, args []string) error {
			if !scope.global {
				return usagef("only the global policy can be deleted, with --global; change a sandbox's with `policy set` or `policy update`")
			}
			if _, err := a.confirmedScope(args, scope, "return every sandbox to its own policy"); err != nil {
				return err
			}
			result, err := a.client.Policies.DeleteGlobalPolicy(cmd.Context(), new(gatewayv1.DeleteGlobalPolicyRequest))
			switch {
			case err != nil:
				return err
			case result.GetDeleted():
				a.say("✓ Global policy deleted")
				a.warn(result.GetWarnings()...)
			default:
				a.say("· There is no global policy")
			}
			return nil
		},
	}
	scope.register(cmd, "delete the global policy (required)")
	return cmd
}
