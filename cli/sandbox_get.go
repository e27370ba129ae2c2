package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/internal/learning"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (a *app) sandboxGetCommand() *cobra.Command {
	var format string
	var policyOnly bool
	cmd := &cobra.Command{
		Use:               "get [SANDBOX] [flags]",
		Short:             "Show a sandbox, the protection in force and its policy",
		Example:           "  openshell sandbox get work -o json",
		Args:              atMost(1),
		ValidArgsFunction: a.completeSandbox,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := a.connectTo(args)
			if err != nil {
				return err
			}
			if policyOnly {
				current, err := a.client.Policies.GetPolicy(cmd.Context(), &gatewayv1.GetPolicyRequest{Scope: name})
				if err != nil {
					return err
				}
				a.warn(current.GetWarnings()...)
				return a.printPolicy(current.GetEffective())
			}
			sandbox, err := a.client.Sandboxes.GetSandbox(cmd.Context(), &gatewayv1.GetSandboxRequest{Name: name})
			if err != nil {
				return err
			}
			a.warnOfGaps(sandbox)
			return a.showSandbox(cmd.Context(), sandbox, format)
		},
	}
	outputFlag(cmd, &format)
	cmd.Flags().BoolVar(&policyOnly, "policy-only", false, "print just the effective policy, as YAML")
	exclusive(cmd, "output", "policy-only")
	return cmd
}

func (a *app) showSandbox(ctx context.Context, sandbox *gatewayv1.Sandbox, format string) error {
	current, err := a.client.Policies.GetPolicy(ctx, &gatewayv1.GetPolicyRequest{Scope: sandbox.GetName()})
	if err != nil {
		return err
	}
	record := newSandboxDetail(sandbox, current)
	return a.output(format, record, func() error {
		exitCode := ""
		if record.ExitCode != nil {
			exitCode = strconv.Itoa(int(*record.ExitCode))
		}
		restarts := ""
		if record.RestartPolicy != "never" {
			restarts = fmt.Sprintf("%s (%d so far)", record.RestartPolicy, record.RestartCount)
		}
		var mounts []string
		for _, mount := range record.Mounts {
			mounts = append(mounts, mount.HostPath+":"+mount.Path+":"+mount.Mode)
		}
		fmt.Fprint(a.stdout, "Sandbox:\n\n")
		err := render.Fields(a.stdout, "  ",
			[2]string{"Id", record.ID},
			[2]string{"Name", record.Name},
			[2]string{"Phase", record.Phase},
			[2]string{"Detail", sandbox.GetStatus().GetMessage()},
			[2]string{"Exit code", exitCode},
			[2]string{"Restarts", restarts},
			[2]string{"Resource version", fmt.Sprint(record.ResourceVersion)},
			[2]string{"Labels", joinPairs(record.Labels)},
			[2]string{"Driver", record.Driver},
			[2]string{"Template", sandbox.GetSpec().GetTemplate()},
			[2]string{"Image", record.Image},
			[2]string{"Mounts", strings.Join(mounts, ", ")},
			[2]string{"Host ports", strings.Trim(fmt.Sprint(record.HostPorts), "[]")},
			[2]string{"TTL", record.ttl()},
			[2]string{"Idle timeout", record.idleTimeout()},
			[2]string{"Ask timeout", record.askTimeout()},
			[2]string{"Policy source", record.PolicySource},
			[2]string{"Learning", learningText(sandbox)},
			[2]string{"Revision", fmt.Sprint(record.Revision)})
		if err == nil {
			err = a.showProtection(sandbox.GetStatus().GetProtection())
		}
		if err != nil {
			return err
		}
		fmt.Fprint(a.stdout, "\nPolicy:\n\n")
		return a.printPolicy("  " + indentAfterFirst(strings.TrimSpace(current.GetEffective())))
	})
}

// showProtection prints what the sandbox reports to be in force, and nothing if it reports none.
func (a *app) showProtection(protection *gatewayv1.Protection) error {
	if protection.GetLandlockAbi() == 0 {
		return nil
	}
	return render.Fields(a.stdout, "  ",
		[2]string{"Protection", fmt.Sprintf("Landlock ABI %d", protection.GetLandlockAbi())},
		[2]string{"Read-only", strings.Join(protection.GetReadOnly(), " ")},
		[2]string{"Read-write", strings.Join(protection.GetReadWrite(), " ")},
		[2]string{"Limits", describeLimits(protection.GetLimits())})
}

func describeLimits(of *gatewayv1.Limits) string {
	var limits []string
	if millis := of.GetCpuMillis(); millis > 0 {
		limits = append(limits, fmt.Sprintf("%g CPU", float64(millis)/1000))
	}
	if bytes := of.GetMemoryBytes(); bytes > 0 {
		limits = append(limits, fmt.Sprintf("%.0f MiB of memory", float64(bytes)/(1<<20)))
	}
	if processes := of.GetProcesses(); processes > 0 {
		limits = append(limits, fmt.Sprintf("%d processes", processes))
	}
	if limits == nil {
		return "none"
	}
	return strings.Join(limits, ", ")
}

func joinPairs(pairs map[string]string) string {
	var joined []string
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		joined = append(joined, key+"="+pairs[key])
	}
	return strings.Join(joined, ", ")
}

func learningText(sandbox *gatewayv1.Sandbox) string {
	if learning.InForce(sandbox.GetStatus().GetWarnings()) {
		return "on: public hosts are open beyond the policy below"
	}
	return ""
}
