package cli

import (
	"context"
	"fmt"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/cli/internal/proof"
	"github.com/openshell/openshell/cli/internal/recorded"
	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/cli/internal/tighten"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

type tightenRecord struct {
	// Version is the revision that the policy is proved within.
	Version int64       `json:"version"`
	Changed bool        `json:"changed"`
	Trail   trailRecord `json:"trail"`
	*tighten.Result
	NotRecorded string         `json:"not_recorded"`
	Warnings    []string       `json:"warnings"`
	Policy      policyDocument `json:"policy"`
}

type tightenFlags struct {
	since    *timestamppb.Timestamp
	dropOnly bool
	timeout  time.Duration
	format   string
}

func (a *app) policyTightenCommand() *cobra.Command {
	var f tightenFlags
	cmd := &cobra.Command{
		Use:   "tighten [SANDBOX] [flags]",
		Short: "Print a sandbox's policy cut down to what it has used",
		Long: `Print a sandbox's policy with its network rules cut down to what its audit trail shows was used,
and proved to allow nothing new. The output is a policy file, whose comments name the unused rules.
Nothing is changed until you set it.`,
		Example: `  openshell policy tighten work > tight.yaml
  openshell policy set work --policy tight.yaml --if-revision 4 --wait`,
		Args:              atMost(1),
		ValidArgsFunction: a.completeSandbox,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := a.connectTo(args)
			if err != nil {
				return err
			}
			record, err := a.tighten(cmd.Context(), name, f)
			if err != nil {
				return err
			}
			a.warn(record.Warnings...)
			return a.output(f.format, record, func() error { return a.printTightened(record) })
		},
	}
	sinceFlag(cmd, &f.since, "count only traffic from then on")
	cmd.Flags().BoolVar(&f.dropOnly, "drop-only", false, "drop what is unused, but narrow no pattern of programs, methods or paths")
	secondsFlag(cmd, &f.timeout, 10, "how long each proof may take")
	outputFlag(cmd, &f.format)
	return cmd
}

// interruptible lets a prover be stopped and its files removed.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
}

func (a *app) tighten(ctx context.Context, name string, f tightenFlags) (*tightenRecord, error) {
	current, err := a.client.Policies.GetPolicy(ctx, &gatewayv1.GetPolicyRequest{Scope: name, IncludeGrants: true})
	if err != nil {
		return nil, err
	}
	if current.GetGlobal() {
		return nil, fmt.Errorf("a global policy is in force, so the traffic of %s says nothing about its own rules; "+
			"to try a smaller global one, use `openshell policy set --global --dry-run`", shortName(name))
	}
	in := tighten.Input{Provenance: provenanceOf(current.GetGrants()), Check: proof.Prover(f.timeout), DropOnly: f.dropOnly}
	if in.Base, err = policy.ParseEffective("the present policy", []byte(current.GetBase())); err != nil {
		return nil, err
	}
	if in.Effective, err = policy.ParseEffective("the present policy", []byte(current.GetEffective())); err != nil {
		return nil, err
	}
	record := &tightenRecord{Version: current.GetRevision().GetVersion(), NotRecorded: notRecorded, Warnings: []string{}}
	if in.Traffic, record.Trail, err = a.readTraffic(ctx, name, f.since); err != nil {
		return nil, err
	}
	for _, approval := range current.GetApprovals() {
		rule := proposal.Rule{Key: approval.GetRule(), Rule: in.Base.Rules[approval.GetRule()]}
		in.Approved = append(in.Approved, rule.Alone().Grants()...)
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	if err := a.tightenAsStored(ctx, name, in, record); ctx.Err() != nil {
		return nil, exitStatus(exitInterrupted)
	} else if err != nil {
		return nil, err
	}
	tight := record.Result.Policy
	record.Policy, record.Changed = policyDocument(tight.YAML()), tight.Hash() != in.Base.Hash()

	warn := func(format string, args ...any) {
		record.Warnings = append(record.Warnings, fmt.Sprintf(format, args...))
	}
	if !slices.ContainsFunc(in.Traffic.Flows, (*recorded.Flow).Used) {
		warn("the trail has no allowed traffic of %s in this period, so every network rule counts as unused; let it do its usual work first", shortName(name))
	}
	for _, gap := range record.Trail.Gaps {
		warn("the trail is incomplete, so what seems unused may not be: %s", gap)
	}
	if record.Outdated > 0 {
		warn("%d kind(s) of connection or request passed at the time, but the present policy denies them, and so does this", record.Outdated)
	}
	if lost := lostBaseline(in.Base, tight, in.Provenance); len(lost) > 0 {
		warn("without a network rule of your own, the next start will not add these paths: %s", strings.Join(lost, ", "))
	}
	return record, nil
}

// lostBaseline returns the paths that go with the last rule that a person wrote. Approved rules and providers' bring none.
func lostBaseline(before, after *policy.Policy, provenance map[policy.Grant]policy.Provenance) []string {
	written := func(g policy.Grant) bool {
		return provenance[g].Origin != policy.OriginApproval && !proposal.IsFiller(g)
	}
	if !slices.ContainsFunc(before.Grants(), written) || slices.ContainsFunc(after.Grants(), written) {
		return nil
	}
	paths := before.BaselinePaths()
	return slices.Concat(paths.ReadOnly, paths.ReadWrite)
}

// tightenAsStored avoids wording a rule just like a past approval, whose origin and expiry the gateway would give it.
func (a *app) tightenAsStored(ctx context.Context, name string, in tighten.Input, record *tightenRecord) (err error) {
	had := setOf(proposal.Expirable(in.Base))
	for again := false; ; again = true {
		if record.Result, err = tighten.Tighten(ctx, in); err != nil {
			return err
		}
		reworded := slices.DeleteFunc(proposal.Expirable(record.Result.Policy), func(g policy.Grant) bool { return had[g] })
		if len(reworded) == 0 || in.DropOnly {
			return nil
		}
		if reworded, err = a.onceApproved(ctx, name, record.Result.Policy, reworded); err != nil {
			record.Warnings = append(record.Warnings, "the gateway has not confirmed that it would store this policy as it is: "+err.Error())
		}
		if len(reworded) == 0 {
			return nil
		}
		in.Approved, in.DropOnly = append(in.Approved, reworded...), again
	}
}

// onceApproved returns those of a policy's grants that the gateway would not take for the caller's own. Nothing is stored.
func (a *app) onceApproved(ctx context.Context, name string, p *policy.Policy, grants []policy.Grant) ([]policy.Grant, error) {
	request := &gatewayv1.SetPolicyRequest{Scope: name, Policy: string(p.YAML()), ValidateOnly: true}
	if err := a.checkUnderstood(ctx, request); err != nil {
		return nil, err
	}
	change, err := a.client.Policies.SetPolicy(ctx, request)
	if err != nil {
		return nil, err
	}
	stored, err := policy.ParseEffective("the stored policy", []byte(change.GetPolicy()))
	if err != nil {
		return nil, err
	}
	kept, provenance := setOf(proposal.Expirable(stored)), provenanceOf(change.GetGrants())
	return slices.DeleteFunc(grants, func(g policy.Grant) bool {
		connection := policy.Grant{Binary: g.Binary, Host: g.Host, Port: g.Port}
		return kept[g] && provenance[g].Origin != policy.OriginApproval && provenance[connection].Origin != policy.OriginApproval
	}), nil
}

func setOf(grants []policy.Grant) map[policy.Grant]bool {
	set := map[policy.Grant]bool{}
	for _, grant := range grants {
		set[grant] = true
	}
	return set
}

func (a *app) printTightened(r *tightenRecord) error {
	sandbox := render.ShellWord(r.Trail.Sandbox)
	if a.workspace != defaultWorkspace {
		sandbox += " --workspace " + render.ShellWord(a.workspace)
	}
	apply := fmt.Sprintf("openshell policy set %s --policy FILE --if-revision %d", sandbox, r.Version)
	header := [][2]string{
		{"Proved within", fmt.Sprintf("version %d of %s", r.Version, r.Trail.Sandbox)},
		{"Trail", r.Trail.String()},
		{"Not recorded", notRecorded},
	}
	for _, warning := range r.Warnings {
		header = append(header, [2]string{"Warning", warning})
	}
	header = append(header, [2]string{"Unused rules", strings.Join(r.UnusedRules, ", ")},
		[2]string{"Unused, and gone only if their providers are detached", strings.Join(r.UnusedProviderRules, ", ")})
	for _, note := range r.Cut {
		header = append(header, [2]string{"Cut", note.String()})
	}
	for _, note := range r.Kept {
		header = append(header, [2]string{"Kept", note.String()})
	}
	if err := render.Fields(a.stdout, "# ", append(header, [2]string{"To apply", apply})...); err != nil {
		return err
	}
	if err := a.printPolicy(string(r.Policy)); err != nil {
		return err
	}
	if !r.Changed {
		a.say("· Nothing to cut from version %d, going by %s", r.Version, r.Trail)
		return nil
	}
	a.say("✓ Proved within version %d, going by %s", r.Version, r.Trail)
	if len(r.UnusedRules) > 0 {
		a.say("  Unused rules: %s", strings.Join(r.UnusedRules, ", "))
	}
	a.say("  Nothing is changed yet. Read it, then: %s", apply)
	return nil
}
