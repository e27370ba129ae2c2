package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/openshell/openshell/internal/quantity"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/render"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// quotaRecord is the JSON of `workspace quota`. Scripts depend on its keys.
type quotaRecord struct {
	Workspace      string      `json:"workspace"`
	Sandboxes      limitRecord `json:"sandboxes"`
	CPUMillis      limitRecord `json:"cpu_millis"`
	MemoryBytes    limitRecord `json:"memory_bytes"`
	CallsPerSecond limitRecord `json:"calls_per_second"`
}

type limitRecord struct {
	// Limit is zero for none.
	Limit  int64  `json:"limit"`
	Used   *int64 `json:"used,omitempty"`
	Source string `json:"source"`
}

func (a *app) quotaCommand() *cobra.Command {
	return group("quota", "", "Show or change what a workspace may use",
		"  openshell workspace quota get\n  openshell workspace quota set research --sandboxes 20 --cpu 16 --memory 64Gi",
		a.quotaGetCommand(), a.quotaSetCommand())
}

// connectToWorkspace returns the resource name of the workspace that is named, or else of the current one.
func (a *app) connectToWorkspace(args []string) (string, error) {
	if err := a.connect(); err != nil || len(args) == 0 {
		return a.parent(), err
	}
	return "workspaces/" + args[0], nil
}

func (a *app) quotaGetCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:     "get [WORKSPACE] [flags]",
		Short:   "Show a workspace's limits, and what it uses of them",
		Example: "  openshell workspace quota get research -o json",
		Args:    atMost(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			workspace, err := a.connectToWorkspace(args)
			if err != nil {
				return err
			}
			quota, err := a.client.Quotas.GetQuota(cmd.Context(), &gatewayv1.GetQuotaRequest{Workspace: workspace})
			if err != nil {
				return err
			}
			return a.showQuota(quota, format)
		},
	}
	outputFlag(cmd, &format)
	return cmd
}

func (a *app) quotaSetCommand() *cobra.Command {
	var format string
	own := &gatewayv1.Allowance{}
	flags := []struct {
		name, field, kind, usage string
		target                   **int64
		parse                    func(string) (int64, error)
	}{
		{"sandboxes", "sandboxes", "N", "how many it may have, stopped ones included", &own.Sandboxes, parseCount},
		{"cpu", "cpu_millis", "CORES", "sum of the --cpu of those that run, such as 16", &own.CpuMillis, quantity.CPUQuota},
		{"memory", "memory_bytes", "BYTES", "sum of the --memory of those that run, such as 64Gi", &own.MemoryBytes, quantity.MemoryQuota},
		{"calls-per-second", "calls_per_second", "N", "calls by all its members, to each replica", &own.CallsPerSecond, parseCount},
	}
	cmd := &cobra.Command{
		Use:   "set [WORKSPACE] [flags]",
		Short: "Change a workspace's limits",
		Long: `Change the limits that you name. Each takes an amount, "none" for no limit, or "default" for the gateway's.
Lowering a limit ends no sandbox.`,
		Example: "  openshell workspace quota set research --sandboxes 20 --memory 64Gi\n  openshell workspace quota set research --cpu none --memory default",
		Args:    atMost(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			request, named := &gatewayv1.UpdateQuotaRequest{Overrides: own}, false
			for _, flag := range flags {
				changed := cmd.Flags().Changed(flag.name)
				if named = named || changed; changed && *flag.target == nil {
					request.UseDefaults = append(request.UseDefaults, flag.field)
				}
			}
			if !named {
				return usagef("name a limit: --sandboxes, --cpu, --memory or --calls-per-second")
			}
			if request.Workspace, err = a.connectToWorkspace(args); err != nil {
				return err
			}
			quota, err := a.client.Quotas.UpdateQuota(cmd.Context(), request)
			if err != nil {
				return err
			}
			return a.showQuota(quota, format)
		},
	}
	for _, flag := range flags {
		parsedFlag(cmd, flag.target, flag.name, flag.kind, flag.usage, func(text string) (*int64, error) {
			switch text {
			case "default":
				return nil, nil
			case "none":
				return new(int64), nil
			case "0":
				return nil, errors.New(`write "none" for no limit`)
			}
			amount, err := flag.parse(text)
			return &amount, err
		})
	}
	outputFlag(cmd, &format)
	return cmd
}

func showMemory(bytes int64) string {
	if bytes > 0 && bytes < 1<<20 {
		return fmt.Sprintf("%d bytes", bytes)
	}
	return fmt.Sprintf("%.0fMi", float64(bytes)/(1<<20))
}

func parseCount(text string) (int64, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && n > 0 {
		return n, nil
	}
	return 0, errors.New("choose a whole number above zero")
}

func (a *app) showQuota(quota *gatewayv1.Quota, format string) error {
	limits, own, usage := quota.GetLimits(), cmp.Or(quota.GetOverrides(), &gatewayv1.Allowance{}), quota.GetUsage()
	rows := [][]string{{"RESOURCE", "USED", "LIMIT", "SOURCE"}}
	describe := func(name string, limit int64, override, used *int64, show func(int64) string) limitRecord {
		record, row := limitRecord{limit, used, "default"}, []string{name, "-", "none"}
		if override != nil {
			record.Source = "workspace"
		}
		if used != nil {
			row[1] = show(*used)
		}
		if limit > 0 {
			row[2] = show(limit)
		}
		rows = append(rows, append(row, record.Source))
		return record
	}
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	cores := func(millis int64) string { return strconv.FormatFloat(float64(millis)/1000, 'f', -1, 64) }
	record := quotaRecord{
		Workspace:      shortName(quota.GetWorkspace()),
		Sandboxes:      describe("sandboxes", limits.GetSandboxes(), own.Sandboxes, new(usage.GetSandboxes()), count),
		CPUMillis:      describe("cpu", limits.GetCpuMillis(), own.CpuMillis, new(usage.GetCpuMillis()), cores),
		MemoryBytes:    describe("memory", limits.GetMemoryBytes(), own.MemoryBytes, new(usage.GetMemoryBytes()), showMemory),
		CallsPerSecond: describe("calls-per-second", limits.GetCallsPerSecond(), own.CallsPerSecond, nil, count),
	}
	const uncounted = "%d running sandbox(es) date from before the quota and have no %s, so it does not hold them; delete them and create them anew"
	if n := usage.GetWithoutCpuLimit(); n > 0 && limits.GetCpuMillis() > 0 {
		a.warn(fmt.Sprintf(uncounted, n, "--cpu"))
	}
	if n := usage.GetWithoutMemoryLimit(); n > 0 && limits.GetMemoryBytes() > 0 {
		a.warn(fmt.Sprintf(uncounted, n, "--memory"))
	}
	return a.output(format, record, func() error { return render.Table(a.stdout, rows) })
}
