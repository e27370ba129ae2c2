package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/render"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

// boundaryRecord is the JSON of `boundary get` and `boundary set`. Scripts depend on its keys.
type boundaryRecord struct {
	// Scope is "global" or "workspace".
	Scope       string         `json:"scope"`
	Workspace   string         `json:"workspace,omitempty"`
	Hash        string         `json:"hash"`
	Author      string         `json:"author"`
	UpdatedAtMS int64          `json:"updated_at_ms"`
	Policy      policyDocument `json:"policy"`
}

type boundaryStatusRecord struct {
	*boundaryRecord
	// Global is the gateway's, where it binds as well as a workspace's.
	Global       *boundaryRecord `json:"global,omitempty"`
	Outside      []outsideRecord `json:"outside"`
	OutsideCount int32           `json:"outside_count"`
}

type outsideRecord struct {
	Workspace      string `json:"workspace"`
	Sandbox        string `json:"sandbox"`
	Reason         string `json:"reason"`
	TrafficStopped bool   `json:"traffic_stopped"`
}

func (a *app) boundaryCommand() *cobra.Command {
	return group("boundary", "", "Set the most that any sandbox's policy may allow",
		"  openshell boundary set --policy ceiling.yaml\n  openshell boundary get\n  openshell boundary delete",
		a.boundarySetCommand(), a.boundaryGetCommand(), a.boundaryDeleteCommand())
}

// boundaryScope connects, and asks first if the change is global.
func (a *app) boundaryScope(f scopeFlags, change string) (string, error) {
	if f.global {
		return a.confirmedScope(nil, f, change)
	}
	return a.connectToWorkspace(nil)
}

func (a *app) boundarySetCommand() *cobra.Command {
	var file, format string
	var scope scopeFlags
	cmd := &cobra.Command{
		Use:   "set --policy FILE [flags]",
		Short: "Give the workspace, or the gateway, a boundary",
		Long: `Set or replace the boundary: a policy file with the most that a sandbox may be allowed. From then on,
a change that the prover does not find within it is refused. The sandboxes that are outside it
already are listed; they run on, and can only be narrowed.`,
		Example: "  openshell boundary set --policy ceiling.yaml\n  openshell boundary set --global --yes --policy ceiling.yaml",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usagef("unexpected argument %q; give the file with --policy, and the workspace with --workspace", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			request := new(gatewayv1.SetBoundaryRequest)
			if request.Policy, err = a.policyText(file); err != nil {
				return err
			}
			if request.Scope, err = a.boundaryScope(scope, "hold every workspace's sandboxes to this boundary"); err != nil {
				return err
			}
			current, err := a.client.Boundaries.SetBoundary(cmd.Context(), request)
			if err != nil {
				return err
			}
			if current.GetBoundary() == nil {
				return errors.New("the boundary was set, and someone deleted it at once; see `openshell audit export`")
			}
			a.warn(current.GetWarnings()...)
			record := newBoundaryStatusRecord(current)
			a.say("✓ Boundary set for %s (hash: %.12s)", record.owner(), record.Hash)
			return a.output(format, record, func() error { return a.listOutside(record) })
		},
	}
	cmd.Flags().StringVar(&file, "policy", "", "policy `FILE`, in YAML or JSON")
	required(cmd, "policy")
	scope.register(cmd, "set the gateway's boundary, which binds every workspace")
	outputFlag(cmd, &format)
	return cmd
}

func (a *app) listOutside(record boundaryStatusRecord) error {
	if record.OutsideCount == 0 {
		a.say("· No sandbox is outside it")
		return nil
	}
	a.say("⚠ %d sandbox(es) are outside. Until they are back in, they can only be narrowed, and cannot be started again", record.OutsideCount)
	rows := [][]string{{"WORKSPACE", "SANDBOX", "TRAFFIC", "REASON"}}
	for _, o := range record.Outside {
		rows = append(rows, []string{o.Workspace, o.Sandbox, o.traffic(), o.Reason})
	}
	return render.Table(a.stdout, rows)
}

func (a *app) boundaryGetCommand() *cobra.Command {
	var global bool
	var format string
	cmd := &cobra.Command{
		Use:   "get [flags]",
		Short: "Show the boundary, and the sandboxes outside it",
		Long: `Show the workspace's boundary or, if it has none, the gateway's. The output is a policy
file that ` + "`boundary set`" + ` takes back. It exits with 1 if there is no boundary.`,
		Example: "  openshell boundary get > ceiling.yaml\n  openshell boundary get --global -o json",
		Args:    atMost(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			current, err := a.fetchBoundary(cmd, global)
			switch {
			case err != nil:
				return err
			case current.GetBoundary() == nil && global:
				return errors.New("the gateway has no boundary; set one with `openshell boundary set --global --policy FILE`")
			case current.GetBoundary() == nil && current.GetGatewayBoundary() == nil:
				return fmt.Errorf("workspace %s has no boundary, nor has the gateway; set one with `openshell boundary set --policy FILE`", a.workspace)
			}
			record := newBoundaryStatusRecord(current)
			return a.output(format, record, func() error {
				if err := render.Fields(a.stdout, "# ", record.header()...); err != nil {
					return err
				}
				return a.printPolicy(string(record.Policy))
			})
		},
	}
	cmd.Flags().BoolVar(&global, "global", false, "show the gateway's boundary")
	outputFlag(cmd, &format)
	return cmd
}

func (a *app) fetchBoundary(cmd *cobra.Command, global bool) (*gatewayv1.BoundaryStatus, error) {
	workspace, err := a.connectToWorkspace(nil)
	if err != nil {
		return nil, err
	}
	if global {
		// Only a platform admin sees every workspace, but anyone whom the gateway's boundary binds may read it.
		if current, err := a.client.GlobalBoundary(cmd.Context()); !errors.Is(err, openshell.ErrPermissionDenied) {
			return current, err
		}
	}
	current, err := a.client.Boundaries.GetBoundary(cmd.Context(), &gatewayv1.GetBoundaryRequest{Scope: workspace})
	if err == nil && global {
		current.Boundary, current.GatewayBoundary = current.GetGatewayBoundary(), nil
	}
	return current, err
}

func (a *app) boundaryDeleteCommand() *cobra.Command {
	var scope scopeFlags
	cmd := &cobra.Command{
		Use:     "delete [flags]",
		Short:   "Remove the workspace's boundary, or the gateway's",
		Example: "  openshell boundary delete\n  openshell boundary delete --global --yes",
		Args:    atMost(0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			request := new(gatewayv1.DeleteBoundaryRequest)
			if request.Scope, err = a.boundaryScope(scope, "free every workspace from the gateway's boundary"); err != nil {
				return err
			}
			result, err := a.client.Boundaries.DeleteBoundary(cmd.Context(), request)
			switch {
			case err != nil:
				return err
			case result.GetDeleted():
				a.say("✓ Boundary deleted")
				a.warn(result.GetWarnings()...)
			case scope.global:
				a.say("· The gateway has no boundary")
			default:
				a.say("· Workspace %s has no boundary of its own", a.workspace)
			}
			return nil
		},
	}
	scope.register(cmd, "delete the gateway's boundary")
	return cmd
}

func newBoundaryRecord(b *gatewayv1.Boundary) *boundaryRecord {
	if b == nil {
		return nil
	}
	record := &boundaryRecord{Scope: globalScope, Hash: b.GetHash(), Author: b.GetAuthor(), UpdatedAtMS: b.GetUpdateTime().AsTime().UnixMilli(), Policy: policyDocument(b.GetPolicy())}
	if b.GetScope() != globalScope {
		record.Scope, record.Workspace = "workspace", shortName(b.GetScope())
	}
	return record
}

func newBoundaryStatusRecord(current *gatewayv1.BoundaryStatus) boundaryStatusRecord {
	record := boundaryStatusRecord{
		boundaryRecord: newBoundaryRecord(cmp.Or(current.GetBoundary(), current.GetGatewayBoundary())),
		Outside:        []outsideRecord{}, OutsideCount: current.GetOutsideCount(),
	}
	if current.GetBoundary() != nil {
		record.Global = newBoundaryRecord(current.GetGatewayBoundary())
	}
	for _, o := range current.GetOutside() {
		workspace, name, _ := strings.Cut(o.GetSandbox(), "/sandboxes/")
		record.Outside = append(record.Outside, outsideRecord{shortName(workspace), name, o.GetReason(), o.GetTrafficStopped()})
	}
	return record
}

func (r *boundaryRecord) owner() string {
	if r.Scope == globalScope {
		return "the gateway"
	}
	return "workspace " + r.Workspace
}

func (o outsideRecord) traffic() string {
	if o.TrafficStopped {
		return "stopped"
	}
	return "as before"
}

func (r boundaryStatusRecord) header() [][2]string {
	fields := [][2]string{
		{"Boundary of", r.owner()}, {"Hash", r.Hash},
		{"Set by", r.Author + " at " + time.UnixMilli(r.UpdatedAtMS).UTC().Format(time.RFC3339)},
	}
	if r.Global != nil {
		fields = append(fields, [2]string{"Also binding", "the gateway's; see `openshell boundary get --global`"})
	}
	for _, o := range r.Outside {
		fields = append(fields, [2]string{"Outside", fmt.Sprintf("%s/%s (traffic %s): %s", o.Workspace, o.Sandbox, o.traffic(), o.Reason)})
	}
	if more := int(r.OutsideCount) - len(r.Outside); more > 0 {
		fields = append(fields, [2]string{"Outside", fmt.Sprintf("and %d more", more)})
	}
	return fields
}
