package cli

import "github.com/spf13/cobra"

func (a *app) workspaceCommand() *cobra.Command {
	return group("workspace", "", "Manage workspaces and their members", "  openshell workspace", a.quotaCommand())
}
