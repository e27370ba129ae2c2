// Package learn writes the policy that covers what a sandbox did while it was learning.
//
// Feed the sandbox's events to a [Recording], ask it for the [Result], and put that in a [File].
// Programs, methods and paths are the workload's to choose: they reach a policy only
// escaped, and a note only quoted.
package learn

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/openshell/openshell/cli/internal/recorded"
	"github.com/openshell/openshell/internal/learning"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// maxRuleBytes bounds the text of the new rules, which keeps them within every limit of the format.
	maxRuleBytes = 1 << 20
	// maxRemarks bounds each list of remarks, and maxQuoted what one quotes.
	maxRemarks = 40
	maxQuoted  = 200
)

// A Recording gathers the events of one sandbox. The zero Recording is ready.
type Recording struct {
	traffic recorded.Traffic
	// version is that of the first policy that was loaded.
	version                          int64
	began, ended, changed, endedWell bool
}

// Add takes the next event.
func (r *Recording) Add(event *auditv1.Event) {
	r.traffic.Add(event)
	if event.GetOrigin().GetSource() != auditv1.Source_SOURCE_SANDBOX {
		return
	}
	r.endedWell = r.endedWell || event.GetEndsStream()
	switch config := event.GetConfig(); config.GetState() {
	case learning.Began:
		r.began = true
	case learning.Ended:
		r.ended = true
	case "LOADED":
		if r.version == 0 {
			r.version = config.GetPolicyVersion()
		}
		r.changed = r.changed || config.GetPolicyVersion() != r.version
	}
}

// A Result is a learned policy, and what its reader must know.
type Result struct {
	Policy *policy.Policy
	// Added are the keys of the new rules.
	Added []string
	// Gaps say why the policy may not cover all that the command did. Notes are about what it does cover.
	Gaps, Notes Remarks
	// Source, if it is set, is the file that the starting policy came from.
	Source []byte
}

// Remarks are lines of printable ASCII.
type Remarks []string

// Add appends a remark, unless it is a repeat or there are too many.
func (r *Remarks) Add(format string, args ...any) {
	remark := fmt.Sprintf(format, args...)
	if len(*r) >= maxRemarks {
		remark = "and more"
	}
	if !slices.Contains(*r, remark) {
		*r = append(*r, remark)
	}
}

// Quote makes any text fit for a remark.
func Quote(text string) string { return strconv.QuoteToASCII(safetext.Clip(text, maxQuoted)) }

// Result returns the starting policy with rules for the traffic that only learning allowed.
func (r *Recording) Result(start *policy.Policy) *Result {
	result := &Result{Policy: start.Clone()}
	r.findGaps(&result.Gaps)
	if result.Policy.Rules == nil {
		result.Policy.Rules = map[string]policy.Rule{}
	}
	byServer := map[string][]*recorded.Flow{}
	for _, flow := range r.traffic.Flows {
		byServer[flow.Server()] = append(byServer[flow.Server()], flow)
	}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(byServer)) {
		s, notes := newServer(start, byServer[name], result), result.Notes
		rules, needed := s.rules(), 0
		for _, rule := range rules {
			needed += len((&policy.Policy{Rules: map[string]policy.Rule{s.key(): rule}}).YAML()) * len(rule.Binaries)
		}
		if size+needed > maxRuleBytes {
			result.Notes = notes
			result.Gaps.Add("the new rules would pass %d MiB, so %s is left out", maxRuleBytes>>20, s.name)
			continue
		}
		size += needed
		for _, rule := range rules {
			result.add(s.key(), rule)
		}
	}
	if _, _, err := policy.Parse("policy", result.Document()); err != nil {
		result.Policy, result.Added, result.Notes = start, nil, nil
		result.Gaps.Add("no rule could be added to the starting policy: %s", Quote(err.Error()))
	}
	return result
}

func (r *Recording) findGaps(gaps *Remarks) {
	for _, gap := range r.traffic.Gaps {
		gaps.Add("the trail has a gap: %s", Quote(gap))
	}
	if r.traffic.Overflow > 0 {
		gaps.Add("%d events were passed over, since there was too much different traffic", r.traffic.Overflow)
	}
	if !r.endedWell {
		gaps.Add("the trail stops before the sandbox's last event")
	}
	if !r.began {
		gaps.Add("the trail does not show that learning began")
	}
	if r.ended {
		gaps.Add("learning ended before the command did, as it does when a boundary or a global policy is set")
	} else if r.changed {
		gaps.Add("the sandbox's policy changed during the run, and what only that change allowed is left out")
	}
}

func (r *Result) add(stem string, rule policy.Rule) {
	for n, key := 2, stem; ; n, key = n+1, fmt.Sprintf("%s_%d", stem, n) {
		if _, taken := r.Policy.Rules[key]; !taken {
			r.Policy.Rules[key], r.Added = rule, append(r.Added, key)
			return
		}
	}
}
