package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/cli/internal/replay"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

const (
	// maxKeptChanges bounds each list, over all sandboxes, and maxShownChanges what is printed of it for people.
	maxKeptChanges  = 10_000
	maxShownChanges = 40
)

type dryRunRecord struct {
	DryRun    bool          `json:"dry_run"`
	Unchanged bool          `json:"unchanged"`
	Trails    []trailRecord `json:"trails"`

	NewlyDenied  []*trafficChange `json:"newly_denied"`
	NewlyAllowed []*trafficChange `json:"newly_allowed"`
	NewlyAudited []*trafficChange `json:"newly_audited"`
	NotReplayed  []*trafficChange `json:"not_replayed"`
	// Unlisted counts the changes beyond the bound of their list.
	Unlisted int `json:"unlisted"`

	NotRecorded string   `json:"not_recorded"`
	Warnings    []string `json:"warnings"`
}

type trafficChange struct {
	Sandbox string `json:"sandbox"`
	Binary  string `json:"binary"`
	Host    string `json:"host"`
	Port    uint16 `json:"port"`
	Method  string `json:"method,omitempty"`
	Path    string `json:"path,omitempty"`
	Rule    string `json:"rule,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Count   int    `json:"count"`
}

// dryRun has the gateway admit the policy as it would for good, and replays traffic against the outcome.
func (a *app) dryRun(ctx context.Context, request *gatewayv1.SetPolicyRequest, since *timestamppb.Timestamp, format string) error {
	change, err := a.client.Policies.SetPolicy(ctx, request)
	if err != nil {
		return err
	}
	record := &dryRunRecord{
		DryRun: true, Unchanged: change.GetUnchanged(), Trails: []trailRecord{}, NotRecorded: notRecorded, Warnings: append([]string{}, change.GetWarnings()...),
		NewlyDenied: []*trafficChange{}, NewlyAllowed: []*trafficChange{}, NewlyAudited: []*trafficChange{}, NotReplayed: []*trafficChange{},
	}
	after, err := gatesOf(change.GetEffective(), change.GetGrants(), change.GetPublicCidrs())
	if err != nil {
		return err
	}
	names, err := a.sandboxesUnder(ctx, request.GetScope())
	if err != nil {
		return err
	}
	for _, name := range names {
		err := a.rehearse(ctx, name, since, change.GetPublicCidrs(), after, record)
		if deleted := request.GetScope() == globalScope && errors.Is(err, openshell.ErrNotFound); err != nil && !deleted {
			return err
		}
	}
	a.warn(record.Warnings...)
	return a.output(format, record, func() error { return a.printDryRun(record) })
}

func (a *app) sandboxesUnder(ctx context.Context, scope string) (names []string, err error) {
	if scope != globalScope {
		return []string{scope}, nil
	}
	for sandbox, err := range a.client.AllSandboxes(ctx, &gatewayv1.ListSandboxesRequest{Parent: "workspaces/-", PageSize: maxPageSize}) {
		if err != nil {
			return nil, err
		}
		names = append(names, sandbox.GetName())
	}
	return names, nil
}

func gatesOf(effective string, grants []*gatewayv1.Grant, publicCIDRs []string) (*replay.Gates, error) {
	parsed, err := policy.ParseEffective("the effective policy", []byte(effective))
	if err != nil {
		return nil, err
	}
	options := gate.Options{Provenance: provenanceOf(grants)}
	for _, cidr := range publicCIDRs {
		prefix, err := netip.ParsePrefix(cidr)
		if err != nil {
			return nil, err
		}
		options.PublicCIDRs = append(options.PublicCIDRs, prefix)
	}
	return replay.New(parsed, options)
}

func (a *app) rehearse(ctx context.Context, name string, since *timestamppb.Timestamp, publicCIDRs []string, after *replay.Gates, record *dryRunRecord) error {
	current, err := a.client.Policies.GetPolicy(ctx, &gatewayv1.GetPolicyRequest{Scope: name, IncludeGrants: true})
	if err != nil {
		return err
	}
	before, err := gatesOf(current.GetEffective(), current.GetGrants(), publicCIDRs)
	if errors.As(err, new(*policy.InvalidError)) {
		record.Warnings = append(record.Warnings, "the present policy of "+shortName(name)+" is no longer valid, so it is taken to deny everything")
		before, err = replay.New(policy.Default(), gate.Options{})
	}
	if err != nil {
		return err
	}
	traffic, trail, err := a.readTraffic(ctx, name, since)
	if err != nil {
		return err
	}
	if workspace := workspaceOf(name); workspace != a.workspace {
		trail.Sandbox = workspace + "/" + trail.Sandbox
	}
	record.Trails = append(record.Trails, trail)
	for _, gap := range trail.Gaps {
		record.Warnings = append(record.Warnings, fmt.Sprintf("the trail of %s is incomplete, and what it lacks was not replayed: %s", trail.Sandbox, gap))
	}
	changes, err := replay.Compare(ctx, traffic, before, after)
	record.add(trail.Sandbox, changes)
	return err
}

// add folds the changes that differ only in a program's ancestors.
func (r *dryRunRecord) add(sandbox string, changes []replay.Change) {
	type key struct {
		kind replay.Kind
		trafficChange
	}
	lists := map[replay.Kind]*[]*trafficChange{
		replay.Denied: &r.NewlyDenied, replay.Allowed: &r.NewlyAllowed, replay.Audited: &r.NewlyAudited, replay.Unknown: &r.NotReplayed,
	}
	listed := map[key]*trafficChange{}
	for _, c := range changes {
		entry, count := trafficChange{Sandbox: sandbox, Binary: c.Flow.Program, Host: c.Flow.Host, Port: c.Flow.Port, Rule: c.Rule}, c.Flow.Count
		if c.Request != nil {
			entry.Method, entry.Path, count = c.Request.Method, c.Request.Path, c.Request.Count
		}
		k, list := key{c.Kind, entry}, lists[c.Kind]
		if listed[k] == nil && len(*list) == maxKeptChanges {
			r.Unlisted++
			continue
		} else if listed[k] == nil {
			entry.Reason = c.Reason
			listed[k], *list = &entry, append(*list, &entry)
		}
		listed[k].Count += max(tries(count), 1)
	}
}

func (a *app) printDryRun(r *dryRunRecord) (err error) {
	line := func(format string, args ...any) { err = errors.Join(err, a.print(format, args...)) }
	if r.Unchanged {
		line("Dry run: the policy would be unchanged.")
	} else {
		line("Dry run: the policy would be accepted. Nothing was stored.")
	}
	// A connection that was opened before the period is not counted, but is replayed.
	replayed := len(r.NewlyDenied) + len(r.NewlyAllowed) + len(r.NewlyAudited) + len(r.NotReplayed)
	for _, trail := range r.Trails {
		line("Trail of %s: %s", trail.Sandbox, trail)
		replayed += trail.Connections + trail.Requests
	}
	if replayed == 0 {
		line("There is no recorded traffic to replay; `openshell policy diff` compares the rules themselves.")
		return err
	}
	section := func(title string, changes []*trafficChange, always bool) {
		if len(changes) > 0 {
			line("%s:", title)
		} else if always {
			line("%s: nothing", title)
		}
		for _, c := range changes[:min(len(changes), maxShownChanges)] {
			line("  %s", c.describe(len(r.Trails) > 1))
			if c.Reason != "" {
				line("    %s", c.Reason)
			}
		}
		if more := len(changes) - maxShownChanges; more > 0 {
			line("  and %d more, which -o json lists", more)
		}
	}
	section("Newly denied", r.NewlyDenied, true)
	section("Newly allowed", r.NewlyAllowed, true)
	section("Newly logged as breaking a rule, but still let through", r.NewlyAudited, false)
	section("Could not be replayed", r.NotReplayed, false)
	if r.Unlisted > 0 {
		line("%d further changes are not listed; choose a shorter period with --since.", r.Unlisted)
	}
	line("Not recorded: %s.", notRecorded)
	return err
}

func (c *trafficChange) describe(withSandbox bool) string {
	text := net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))) + c.Path + " by " + c.Binary
	if c.Method != "" {
		text = c.Method + " " + text
	}
	if withSandbox {
		text += " in " + c.Sandbox
	}
	if c.Count > 1 {
		text += fmt.Sprintf(", %d times", c.Count)
	}
	if c.Reason == "" && c.Rule != "" {
		text += ", under the rule " + c.Rule
	}
	return text
}
