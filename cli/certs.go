package cli

import "github.com/spf13/cobra"

func (a *app) certsCommand() *cobra.Command {
	return group("certs", "", "Make certificates for a trial", "  openshell certs")
}
