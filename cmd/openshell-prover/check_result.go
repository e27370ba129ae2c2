package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/version"
	"github.com/openshell/openshell/policy"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

const schemaVersion = 1

// result is the JSON output. Scripts rely on every key being present.
type result struct {
	SchemaVersion int       `json:"schema_version"`
	ProverVersion string    `json:"prover_version"`
	Check         string    `json:"check"`
	Coverage      *coverage `json:"coverage"`
	Result        string    `json:"result"`
	ExitCode      int       `json:"exit_code"`
	Inputs        struct {
		Candidate string   `json:"candidate"`
		Boundary  string   `json:"boundary"`
		Profiles  []string `json:"profiles,omitempty"`
	} `json:"inputs"`
	Counterexample map[string]any `json:"counterexample"`
	ReasonCode     nullable       `json:"reason_code"`
	Reason         nullable       `json:"reason"`
	Assumptions    []string       `json:"assumptions"`

	counterexampleText, detail, note string
}

type coverage struct {
	Domains []string `json:"domains"`
}

// nullable is null in JSON when it is empty.
type nullable string

func (n nullable) MarshalJSON() ([]byte, error) {
	if n == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(n))
}

func newResult(report *proverv1.BoundaryReport, candidate string, f *checkFlags) *result {
	r := &result{
		SchemaVersion: schemaVersion, ProverVersion: version.Current, Check: "boundary",
		Coverage: &coverage{report.GetCoverage()}, Result: strings.ToLower(strings.TrimPrefix(report.GetResult().String(), "RESULT_")),
		ReasonCode: nullable(report.GetReasonCode()), Reason: nullable(report.GetReason()),
		Assumptions: append([]string{}, report.GetAssumptions()...),
	}
	r.Inputs.Candidate, r.Inputs.Boundary, r.Inputs.Profiles = candidate, f.boundary, f.profiles
	switch report.GetResult() {
	case proverv1.BoundaryReport_RESULT_WITHIN_BOUNDARY:
		r.ExitCode = exitWithin
	case proverv1.BoundaryReport_RESULT_EXCEEDS_BOUNDARY:
		r.ExitCode = exitExceeds
		r.describe(report.GetCounterexample())
	case proverv1.BoundaryReport_RESULT_ERROR:
		r.ExitCode, r.Coverage = exitError, nil
	default:
		if r.ExitCode = exitOpen; r.ReasonCode == "cancelled" {
			r.ExitCode = exitInterrupted
		}
	}
	return r
}

func (r *result) describe(c *proverv1.Counterexample) {
	switch file, process, landlock := c.GetFilesystem(), c.GetProcess(), c.GetLandlock(); {
	case file != nil:
		r.Counterexample = map[string]any{"domain": "filesystem", "access": file.GetAccess(), "path": file.GetPath()}
		r.counterexampleText = fmt.Sprintf("filesystem %s %s", file.GetAccess(), file.GetPath())
	case process != nil:
		r.Counterexample = map[string]any{"domain": "process", "field": process.GetField(), "boundary": process.GetBoundary(), "candidate": process.GetCandidate()}
		r.counterexampleText = fmt.Sprintf("process %s boundary=%s candidate=%s", process.GetField(), process.GetBoundary(), process.GetCandidate())
	case landlock != nil:
		r.Counterexample = map[string]any{"domain": "landlock", "boundary": landlock.GetBoundary(), "candidate": landlock.GetCandidate()}
		r.counterexampleText = fmt.Sprintf("landlock boundary=%s candidate=%s", landlock.GetBoundary(), landlock.GetCandidate())
	default:
		r.describeTraffic(c.GetNetwork())
	}
}

func (r *result) describeTraffic(w *proverv1.Witness) {
	ancestors, parent := append([]string{}, w.GetAncestors()...), ""
	if len(ancestors) > 0 {
		parent = ancestors[0]
	}
	path, query, _ := strings.Cut(w.GetTarget(), "?")
	r.Counterexample = map[string]any{
		"domain": "network", "binary": w.GetBinary(), "ancestor_binary": nullable(parent), "ancestors": ancestors,
		"binary_identity_required": true, "host": w.GetHost(), "port": w.GetPort(),
		"destination_ip": w.GetAddress(), "trusted_gateway": w.GetTrustedGateway(), "protocol": w.GetProtocol(),
		"method": nullable(w.GetMethod()), "path": nullable(path), "query": nullable(query), "detail": nullable(w.GetDetail()),
	}
	r.counterexampleText = fmt.Sprintf(
		"network binary=%s ancestor_binary=%s binary_identity_required=true host=%s destination_ip=%s trusted_gateway=%t protocol=%s method=%s path=%s",
		w.GetBinary(), cmp.Or(strings.Join(ancestors, ","), "-"), net.JoinHostPort(w.GetHost(), fmt.Sprint(w.GetPort())),
		w.GetAddress(), w.GetTrustedGateway(), w.GetProtocol(), cmp.Or(w.GetMethod(), "-"), cmp.Or(w.GetTarget(), "-"))
	r.detail = w.GetDetail()
	if addr, err := netip.ParseAddr(w.GetAddress()); err == nil && policy.Classify(addr) == policy.Internal && w.GetHost() != w.GetAddress() {
		r.note = "this takes a name that resolves to a private address. An exact host may reach one, and a wildcard only through allowed_ips"
	}
}

// writeJSON escapes all that is unprintable, since encoding/json leaves some that a terminal acts on.
func (r *result) writeJSON(out io.Writer) error {
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	var text strings.Builder
	for _, c := range string(encoded) {
		if c == '\n' || unicode.IsPrint(c) {
			text.WriteRune(c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(out, text.String())
	return err
}

func (r *result) writeText(out, errOut io.Writer) error {
	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&text, "%s: %s\n", label, safetext.Line(value))
		}
	}
	if r.ExitCode == exitError {
		for diagnostic := range strings.SplitSeq(string(r.Reason), "\n") {
			line("openshell-prover", diagnostic)
		}
		out = errOut
	} else {
		line("result", r.Result)
		line("coverage", "domains="+strings.Join(r.Coverage.Domains, ","))
		line("counterexample", r.counterexampleText)
		line("detail", r.detail)
		line("note", r.note)
		line("reason", strings.ReplaceAll(string(r.Reason), "\n", "; "))
		for _, assumption := range r.Assumptions {
			line("assumption", assumption)
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}
