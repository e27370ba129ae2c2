// Package proof compares policies by running `openshell-prover check`, which needs no gateway.
// Z3 is native code, so it never runs in the CLI's own process.
package proof

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/sibling"
	"github.com/openshell/openshell/policy"
)

// The results that decide. Any other is never a pass.
const (
	Within  = "within_boundary"
	Exceeds = "exceeds_boundary"
)

// grace is how long a prover may take to notice its own time-out.
const grace = 5 * time.Second

// A Report is the prover's answer, as docs/prover.md describes it.
type Report struct {
	Result      string   `json:"result"`
	ReasonCode  string   `json:"reason_code,omitempty"`
	Reason      string   `json:"reason,omitempty"`
	Assumptions []string `json:"assumptions,omitempty"`
	Example     *Example `json:"counterexample,omitempty"`
}

// An Example is something that the candidate allows and the boundary does not.
type Example struct {
	// Domain is network, filesystem, process or landlock.
	Domain    string   `json:"domain"`
	Binary    string   `json:"binary,omitempty"`
	Ancestors []string `json:"ancestors,omitempty"`
	Host      string   `json:"host,omitempty"`
	Port      uint16   `json:"port,omitempty"`
	Address   string   `json:"destination_ip,omitempty"`
	Protocol  string   `json:"protocol,omitempty"`
	Method    string   `json:"method,omitempty"`
	Path      string   `json:"path,omitempty"`
	Query     string   `json:"query,omitempty"`
	Detail    string   `json:"detail,omitempty"`
	Access    string   `json:"access,omitempty"`
	Field     string   `json:"field,omitempty"`
	Candidate string   `json:"candidate,omitempty"`
	Boundary  string   `json:"boundary,omitempty"`

	// madeUp means that the prover chose Binary to fit a pattern.
	madeUp bool
}

// String is a phrase that follows "allows".
func (e *Example) String() string {
	switch e.Domain {
	case "filesystem":
		return strings.TrimSuffix(e.Access+" access to "+e.Path+", "+e.Detail, ", ")
	case "process", "landlock":
		return fmt.Sprintf("%s %s, not %s", cmp.Or(e.Field, e.Domain), cmp.Or(e.Candidate, "unset"), cmp.Or(e.Boundary, "unset"))
	}
	text := cmp.Or(e.Method, "a connection to") + " " + net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) + e.Path
	if e.Query != "" {
		text += "?" + e.Query
	}
	if text += " by "; e.madeUp {
		text += "a program such as "
	}
	if text += e.Binary; len(e.Ancestors) > 0 {
		text += " under " + strings.Join(e.Ancestors, ", ")
	}
	if addr, err := netip.ParseAddr(e.Address); err == nil && e.Address != e.Host && policy.Classify(addr) == policy.Internal {
		text += " at the internal address " + e.Address
	}
	if e.Detail != "" {
		text += " (" + e.Detail + ")"
	}
	return text
}

// A Checker says whether the boundary allows everything that the candidate does.
type Checker func(ctx context.Context, candidate, boundary *policy.Policy) Report

// Prover returns the checker that runs the prover beside this program, and gives each check that long.
func Prover(timeout time.Duration) Checker {
	return func(ctx context.Context, candidate, boundary *policy.Policy) Report {
		report, err := run(ctx, timeout, candidate, boundary)
		switch {
		case ctx.Err() != nil:
			return Report{Result: "inconclusive", ReasonCode: "cancelled", Reason: "interrupted"}
		case err != nil:
			return Report{Result: "inconclusive", ReasonCode: "solver_unknown", Reason: err.Error()}
		}
		return report
	}
}

func run(ctx context.Context, timeout time.Duration, candidate, boundary *policy.Policy) (report Report, err error) {
	program, err := sibling.Path("openshell-prover")
	if err != nil {
		return report, err
	}
	dir, err := os.MkdirTemp("", "openshell-proof-")
	if err != nil {
		return report, err
	}
	defer os.RemoveAll(dir)
	// The prover reads only regular files, and its messages use their names.
	err = errors.Join(os.WriteFile(filepath.Join(dir, "candidate"), candidate.YAML(), 0o600), os.WriteFile(filepath.Join(dir, "boundary"), boundary.YAML(), 0o600))
	if err != nil {
		return report, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout+grace)
	defer cancel()
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, program, "check", "candidate", "--boundary", "boundary", "-o", "json", "--timeout", fmt.Sprint(timeout.Milliseconds(), "ms"))
	cmd.Dir, cmd.Stderr = dir, &complaint
	out, err := cmd.Output()
	if json.Unmarshal(out, &report) != nil || report.Result == "" || report.Result == Within && err != nil || report.Result == Exceeds && report.Example == nil {
		return report, fmt.Errorf("openshell-prover gave no answer (%w): %s", cmp.Or(err, errors.New("unreadable output")), safetext.Clip(strings.TrimSpace(complaint.String()), 512))
	}
	if e := report.Example; e != nil {
		e.madeUp = !lists(candidate, e.Binary) && !lists(boundary, e.Binary)
	}
	return report, nil
}

func lists(p *policy.Policy, program string) bool {
	for _, rule := range p.Rules {
		if slices.Contains(rule.Binaries, policy.Binary{Path: program}) {
			return true
		}
	}
	return false
}
