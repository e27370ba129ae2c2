package cli

import "github.com/spf13/cobra"

func (a *app) tokenCommand() *cobra.Command {
	return group("token", "", "Manage service tokens", "  openshell token")
}
