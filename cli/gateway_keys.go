package cli

import "github.com/spf13/cobra"

func (a *app) rotateKeyCommand() *cobra.Command {
	return group("rotate-key", "", "Replace the keys that sign tokens", "  openshell rotate-key")
}
