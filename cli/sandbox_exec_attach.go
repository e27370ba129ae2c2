package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/relay"
	openshell "github.com/openshell/openshell/sdk/go"
)

func (a *app) sandboxExecAttachCommand() *cobra.Command {
	var id string
	var offset uint64
	cmd := &cobra.Command{
		Use:   "exec-attach [SANDBOX] --id ID [flags]",
		Short: "Join a command that `sandbox exec` started, and exit with its status",
		Long: `Join a command that sandbox exec started, in place of any other client, and exit with
its status. The output that is still kept comes first. Signals reach the command.
A detached command runs on if you leave; on its terminal, Ctrl-P Ctrl-Q or Ctrl-D does that.`,
		Example: `  openshell sandbox exec-attach work --id build
  openshell sandbox exec-attach work --id build --offset 4096`,
		Args:              atMost(1),
		ValidArgsFunction: a.completeSandbox,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := a.connectTo(args)
			if err != nil {
				return err
			}
			return a.attachExec(cmd.Context(), name, id, offset, cmd.Flags().Changed("offset"))
		},
	}
	parsedFlag(cmd, &id, "id", "ID", "the command's id", parseExecID)
	required(cmd, "id")
	parsedFlag(cmd, &offset, "offset", "BYTES", "skip this much output, counting both streams; fails if the rest is not all kept", func(text string) (uint64, error) {
		n, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return 0, fmt.Errorf("%q is not a number of bytes", text)
		}
		return n, nil
	})
	return cmd
}

func (a *app) attachExec(ctx context.Context, sandbox, id string, offset uint64, exact bool) error {
	// Asked first, since to join an ordinary command and leave again would hang it up.
	status, err := a.client.ExecStatus(ctx, sandbox, id)
	if err != nil {
		return err
	}
	gone := func(kept uint64) error {
		return fmt.Errorf("the output before offset %d is no longer kept; leave --offset out to get the rest", kept)
	}
	if exact && status.GetOutputStart() > offset {
		return gone(status.GetOutputStart())
	}
	run := &relay.Relay{
		Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr, Signals: relay.CatchSignals(),
		Detachable: status.GetDetached(), Visitor: status.GetDetached(),
		Open: func(ctx context.Context, _ uint64) (*openshell.Process, error) {
			process, err := a.client.AttachExec(ctx, sandbox, id, offset)
			switch {
			case err != nil || process.Offset() == offset:
			case exact:
				process.Close()
				return nil, gone(process.Offset())
			default:
				a.warn(fmt.Sprintf("the first %d bytes of the output are no longer kept", process.Offset()))
			}
			return process, err
		},
	}
	result, err := run.Run(ctx)
	if result.Detached {
		fmt.Fprintln(a.stderr)
		a.say("Detached. To return: openshell sandbox exec-attach %s --id %s", shortName(sandbox), id)
		return nil
	}
	a.explainEnd(ctx, sandbox, result)
	return a.conclude(sandbox, result, err)
}
