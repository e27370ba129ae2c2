package supervisor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/telemetry"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
	"github.com/openshell/openshell/supervisor/internal/advisor"
	"github.com/openshell/openshell/supervisor/internal/guard"
)

const (
	maxErrorBytes = 4096
	// These bound the search for symlinks, which is only advice.
	maxCheckedBinaries = 1024
	maxWarnings        = 20
	checkTimeout       = 2 * time.Second
)

// loaded is the policy in force.
type loaded struct {
	mu           sync.Mutex
	seen         *sessionv1.Config // the last one dealt with, loaded or not
	policy       *policy.Policy    // nil while all traffic is denied
	engine       *gate.Engine
	version      int64
	global       bool
	runtimeReady bool
	// guided means that the workload has been given the advisor's guides.
	guided bool
	// watchTraffic is done once, since a sandbox's idle timeout never changes.
	watchTraffic sync.Once

	// source is what the policy was made from, less that many of its grants, which have ended.
	source *sessionv1.Config
	ended  int
	clock  grantClock
	watch  *time.Timer
}

// Configure puts a policy in force, or fails closed, and then tells the gateway.
func (s *supervisor) Configure(ctx context.Context, config *sessionv1.Config) {
	l := &s.loaded
	l.mu.Lock()
	defer l.mu.Unlock()
	// Not by revision number alone: a restarted gateway may bring other options under the same one.
	if config == nil || proto.Equal(l.seen, config) {
		return
	}
	// An engine that was built on another floor must not be retained.
	sameFloor := l.seen.GetInternalRestricted() == config.GetInternalRestricted() && slices.Equal(l.seen.GetInternalCidrs(), config.GetInternalCidrs()) &&
		slices.Equal(l.seen.GetClosedCidrs(), config.GetClosedCidrs())
	l.seen = config
	// An engine that learns is never retained: it knows nothing of new keys, or that learning has ended.
	learned := l.learns()
	if interval := config.GetTrafficInterval().AsDuration(); interval > 0 {
		l.watchTraffic.Do(func() { s.recordTrafficEvery(interval) })
	}
	if parent := config.GetTraceparent(); parent != "" && config.GetPolicyVersion() != l.version {
		_, _, end := telemetry.Step(ctx, parent, "load", "openshell.revision", strconv.FormatInt(config.GetPolicyVersion(), 10))
		defer end()
	}
	spoolMiB, _ := strconv.Atoi(config.GetSettings()["audit_spool_mib"]) // the default serves otherwise
	s.journal.Configure(spoolMiB<<20, config.GetSettings()["audit_spool_full"] == "block")

	// Keys first: a revocation holds even if the policy then fails to load.
	keysFailure := s.configureKeys(config)
	l.clock.track(config, l.source)
	over, _ := l.clock.check(config)
	next, engine, err := compile(config, s.hostAddress, over)
	var failure string
	switch {
	case err == nil:
		l.policy, l.engine, l.version, l.global = next, engine, config.GetPolicyVersion(), config.GetPolicyGlobal()
		l.source, l.ended = config, len(over)
		s.guard.Load(ctx, guard.Revision{Version: l.version, Global: l.global, Engine: engine, Attachers: config.GetAttachers()})
		s.recordConfig("LOADED", auditv1.Severity_SEVERITY_INFO,
			&auditv1.Config{PolicyVersion: l.version, PolicyHash: config.GetPolicyHash()}, "Policy loaded")
	case config.GetRetainLastValid() && l.source != nil && config.GetPolicyError() == "" && sameFloor && !learned:
		failure = safetext.Clip(err.Error(), maxErrorBytes)
		l.source = withSoonerEnds(l.source, config)
		// The keys may have changed, and with them what must be inspected.
		s.guard.Load(ctx, guard.Revision{Version: l.version, Global: l.global, Engine: l.engine, Attachers: config.GetAttachers()})
		s.recordConfig("RETAINED_PREVIOUS_POLICY", auditv1.Severity_SEVERITY_HIGH, &auditv1.Config{PolicyVersion: config.GetPolicyVersion()},
			fmt.Sprintf("Policy not loaded, so version %d stays in force: %s", l.version, failure))
	default:
		failure = safetext.Clip(err.Error(), maxErrorBytes)
		s.failClosed(ctx, config.GetPolicyVersion(), failure)
	}
	s.announceLearning(learned)
	s.sharePolicy()
	s.updateGuides(ctx)
	warnings := s.policyWarnings(ctx)
	s.session.Update(func(status *sessionv1.Status) {
		status.ConfigRevision, status.ConfigError = config.GetRevision(), failure
		status.CredentialsError = keysFailure
		status.PolicyVersion, status.PolicyGlobal, status.Warnings = l.version, l.global, s.withHold(warnings)
	})
	s.watchGrants(context.WithoutCancel(ctx))
}

// failClosed denies all traffic. The caller holds loaded.mu.
func (s *supervisor) failClosed(ctx context.Context, version int64, failure string) {
	l := &s.loaded
	l.policy, l.engine, l.version, l.global, l.source = nil, nil, 0, false, nil
	s.guard.Load(ctx, guard.Revision{})
	s.recordConfig("FAIL_CLOSED", auditv1.Severity_SEVERITY_HIGH, &auditv1.Config{PolicyVersion: version},
		"Policy not loaded, so all traffic is denied: "+failure)
}

// dropPolicy denies all traffic once the gateway has disowned us. No later expiry puts the rest back in force.
func (s *supervisor) dropPolicy(ctx context.Context) {
	s.loaded.mu.Lock()
	defer s.loaded.mu.Unlock()
	s.loaded.source = nil
	s.guard.Load(ctx, guard.Revision{})
}

// sharePolicy follows each load, and wakes the traffic that waits for one. The caller holds loaded.mu.
func (s *supervisor) sharePolicy() {
	l := &s.loaded
	s.drafts.SetPolicy(l.policy)
	s.advisor.Configure(advisor.State{Enabled: l.seen.GetSettings()[advisorSetting] == "true", Policy: l.policy, Version: l.version, Global: l.global})
}

// recordTrafficEvery goes on for the life of the process.
func (s *supervisor) recordTrafficEvery(interval time.Duration) {
	time.AfterFunc(interval, func() {
		s.guard.RecordTraffic()
		s.recordTrafficEvery(interval)
	})
}

func grantOf(g *sessionv1.Grant) policy.Grant {
	return policy.Grant{Binary: g.GetBinary(), Host: g.GetHost(), Port: uint16(g.GetPort()), Request: g.GetRequest()}
}

// compile leaves out the grants that are over.
func compile(config *sessionv1.Config, hostAddress netip.Addr, over []*sessionv1.Grant) (*policy.Policy, *gate.Engine, error) {
	if cause := config.GetPolicyError(); cause != "" {
		return nil, nil, errors.New(cause)
	}
	parsed, err := policy.ParseEffective("policy", []byte(config.GetPolicy()))
	if err != nil {
		return nil, nil, err
	}
	if err := parsed.Unenforceable(); err != nil {
		return nil, nil, err
	}
	if len(over) > 0 {
		ended := map[policy.Grant]bool{}
		for _, g := range over {
			ended[grantOf(g)] = true
		}
		parsed = proposal.WithoutExpired(parsed, func(g policy.Grant) bool { return ended[g] })
	}
	options := gate.Options{Provenance: map[policy.Grant]policy.Provenance{}, HostGateway: hostAddress, Learn: config.GetLearn()}
	for _, cidr := range config.GetPublicCidrs() {
		prefix, err := netip.ParsePrefix(cidr)
		if err != nil {
			return nil, nil, fmt.Errorf("public ranges: %w", err)
		}
		options.PublicCIDRs = append(options.PublicCIDRs, prefix)
	}
	if config.GetInternalRestricted() {
		if options.Floor, err = policy.ParseClosedFloor(config.GetInternalCidrs(), config.GetClosedCidrs()); err != nil {
			return nil, nil, err
		}
	}
	for _, g := range config.GetGrants() {
		provenance := policy.Provenance{Origin: policy.Origin(g.GetOrigin()), Author: g.GetAuthor()}
		if g.GetExpireTime() != nil {
			provenance.Expires = g.GetExpireTime().AsTime()
		}
		options.Provenance[grantOf(g)] = provenance
	}
	engine, err := gate.New(parsed, options)
	return parsed, engine, err
}

// checkBinaries warns of listed programs that are symlinks in the sandbox, and so
// can never match. The caller holds loaded.mu.
func (s *supervisor) checkBinaries(ctx context.Context) (warnings []string) {
	if !s.loaded.runtimeReady || s.loaded.policy == nil {
		return nil
	}
	rules := s.loaded.policy.Rules
	literal := map[string]bool{}
	for _, rule := range rules {
		for _, binary := range rule.Binaries {
			if !strings.Contains(binary.Path, "*") && len(literal) < maxCheckedBinaries {
				literal[binary.Path] = true
			}
		}
	}
	if len(literal) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	realPaths, _ := s.channel.RealPaths(ctx, slices.Collect(maps.Keys(literal)))
	for _, key := range slices.Sorted(maps.Keys(rules)) {
		for _, binary := range rules[key].Binaries {
			target, linked := realPaths[binary.Path]
			if linked && !policy.IsProviderRule(key) && len(warnings) < maxWarnings && !slices.Contains(rules[key].Binaries, policy.Binary{Path: target}) {
				warning := fmt.Sprintf("rule '%s' lists %s, which is a symlink in the sandbox and so matches nothing; list %s instead", key, binary.Path, target)
				warnings = append(warnings, safetext.Clip(warning, maxErrorBytes))
				s.journal.Warn("policy", warning)
			}
		}
	}
	return warnings
}

func (s *supervisor) recordConfig(state string, severity auditv1.Severity, detail *auditv1.Config, message string) {
	if detail == nil {
		detail = &auditv1.Config{}
	}
	detail.State = state
	s.journal.Record(&auditv1.Event{Severity: severity, Message: message, Detail: &auditv1.Event_Config{Config: detail}})
}
