package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// parallelDeletes overlaps the waits without flooding the gateway.
const parallelDeletes = 16

func (a *app) sandboxDeleteCommand() *cobra.Command {
	var all, force bool
	cmd := &cobra.Command{
		Use:               "delete NAME... | --all",
		Short:             "Delete sandboxes with their files, and wait until they are gone",
		Example:           "  openshell sandbox delete work lab",
		ValidArgsFunction: a.completeSandboxes,
		RunE: func(cmd *cobra.Command, args []string) error {
			if all == (len(args) > 0) {
				return usagef("give either the names of sandboxes or --all")
			}
			patience, err := patienceFrom(lifecycleTimeout)
			if err != nil {
				return err
			}
			if err := a.connect(); err != nil {
				return err
			}
			doomed, err := a.selectSandboxes(cmd.Context(), args)
			if err != nil {
				return err
			}
			if len(doomed) == 0 {
				return a.print("No sandboxes to delete.")
			}
			return a.deleteSandboxes(cmd.Context(), doomed, force, patience)
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "delete every sandbox")
	cmd.Flags().BoolVar(&force, "force", false, "forget it even if its driver or engine is gone, and leave them what they hold")
	return cmd
}

// selectSandboxes returns the sandboxes with these names, or all of them if there are none.
func (a *app) selectSandboxes(ctx context.Context, names []string) ([]*gatewayv1.Sandbox, error) {
	var selected []*gatewayv1.Sandbox
	for _, name := range names {
		resource, err := a.resourceName(name)
		if err != nil {
			return nil, err
		}
		selected = append(selected, &gatewayv1.Sandbox{Name: resource})
	}
	if len(names) > 0 {
		return selected, nil
	}
	for sandbox, err := range a.client.AllSandboxes(ctx, &gatewayv1.ListSandboxesRequest{Parent: a.parent(), PageSize: maxPageSize}) {
		if err != nil {
			return nil, err
		}
		selected = append(selected, sandbox)
	}
	return selected, nil
}

// deleteSandboxes tries every one, whatever happens to the others.
func (a *app) deleteSandboxes(ctx context.Context, doomed []*gatewayv1.Sandbox, force bool, p patience) error {
	existed, failures := make([]bool, len(doomed)), make([]error, len(doomed))
	var work errgroup.Group
	work.SetLimit(parallelDeletes)
	for i, sandbox := range doomed {
		work.Go(func() error {
			existed[i], failures[i] = a.remove(ctx, &gatewayv1.DeleteSandboxRequest{Name: sandbox.GetName(), Uid: sandbox.GetUid(), Force: force}, p)
			return failures[i]
		})
	}
	failed := work.Wait() != nil
	for i, sandbox := range doomed {
		if failures[i] != nil {
			a.complain(fmt.Errorf("delete %s: %w", shortName(sandbox.GetName()), failures[i]))
			continue
		}
		a.forget(sandbox.GetName())
		outcome := "✓ Deleted sandbox %s"
		if !existed[i] {
			outcome = "· Sandbox %s does not exist"
		}
		if err := a.print(outcome, shortName(sandbox.GetName())); err != nil {
			return err
		}
	}
	if failed {
		return exitStatus(exitFailure)
	}
	return nil
}
