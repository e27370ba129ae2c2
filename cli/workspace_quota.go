package cli

import "github.com/spf13/cobra"

func (a *app) quotaCommand() *cobra.Command {
	return group("quota", "", "Show or change what a workspace may use", "  openshell quota")
}
