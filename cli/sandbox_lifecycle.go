package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (a *app) sandboxStopCommand() *cobra.Command {
	return a.lifecycleCommand("stop", "End a sandbox's processes and keep its home folder", a.stopSandbox)
}

func (a *app) sandboxStartCommand() *cobra.Command {
	return a.lifecycleCommand("start", "Start a sandbox again, running its main process afresh", a.startSandbox)
}

func (a *app) lifecycleCommand(verb, short string, change func(context.Context, string, patience) error) *cobra.Command {
	return &cobra.Command{
		Use:               verb + " [SANDBOX]",
		Short:             short,
		Example:           "  openshell sandbox " + verb + " work",
		Args:              atMost(1),
		ValidArgsFunction: a.completeSandbox,
		RunE: func(cmd *cobra.Command, args []string) error {
			patience, err := patienceFrom(lifecycleTimeout)
			if err != nil {
				return err
			}
			name, err := a.connectTo(args)
			if err != nil {
				return err
			}
			return change(cmd.Context(), name, patience)
		},
	}
}

func (a *app) stopSandbox(ctx context.Context, name string, p patience) error {
	sandbox, err := a.client.Sandboxes.StopSandbox(ctx, &gatewayv1.StopSandboxRequest{Name: name})
	if err != nil {
		return err
	}
	var now *gatewayv1.Sandbox
	err = p.wait(ctx, sandbox, "told to stop", "stopped", func(ctx context.Context) (err error) {
		now, err = a.client.WaitForPhase(ctx, sandbox, gatewayv1.Phase_PHASE_STOPPED, gatewayv1.Phase_PHASE_DELETING)
		return err
	})
	if err != nil {
		return err
	}
	if now.GetStatus().GetPhase() != gatewayv1.Phase_PHASE_STOPPED {
		return fmt.Errorf("sandbox %s did not stop: %s", shortName(name), describePhase(now.GetStatus()))
	}
	return a.print("✓ Stopped sandbox %s", shortName(name))
}

func (a *app) startSandbox(ctx context.Context, name string, p patience) error {
	sandbox, err := a.client.Sandboxes.StartSandbox(ctx, &gatewayv1.StartSandboxRequest{Name: name})
	if err == nil {
		sandbox, err = a.awaitStart(ctx, sandbox, "told to start", p)
	}
	if err != nil {
		return err
	}
	a.warnOfGaps(sandbox)
	a.warnIfEnded(sandbox)
	return a.print("✓ Started sandbox %s", shortName(name))
}
