package cli

import (
	"sync"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/relay"
)

func (a *app) sandboxConnectCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "connect [SANDBOX]",
		Short: "Attach to a sandbox's main process",
		Long: `Attach to a sandbox's main process, replaying its latest output. The first client
owns the input and later ones only watch. Ctrl-P Ctrl-Q or Ctrl-D detaches.`,
		Example:           "  openshell sandbox connect work",
		Args:              atMost(1),
		ValidArgsFunction: a.completeSandbox,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := a.connectTo(args)
			if err != nil {
				return err
			}
			attachment := a.attachment(name, relay.CatchSignals(), sync.OnceFunc(func() { a.remember(name) }))
			attachment.Detachable, attachment.Visitor = true, true
			result, err := attachment.Run(cmd.Context())
			a.explainEnd(cmd.Context(), name, result)
			return a.conclude(name, result, err)
		},
	}
}
