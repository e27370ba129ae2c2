package conformance

import (
	"fmt"
	"strings"
)

// Status is how a check ended.
type Status string

// A check that could not run is never a pass.
const (
	Passed Status = "passed"
	Failed Status = "failed"
	NotRun Status = "not run"
)

// Report is the outcome of a run. All its text is safe to print, and holds no token.
type Report struct {
	// Driver and Engine are as the driver's capabilities have them.
	Driver  string   `json:"driver"`
	Engine  string   `json:"engine,omitempty"`
	Results []Result `json:"results"`
}

// Result is the outcome of one check.
type Result struct {
	// Check is its name, such as network/udp.
	Check string `json:"check"`
	// Claim is what a pass means.
	Claim  string `json:"claim"`
	Status Status `json:"status"`
	// Detail says why it failed or did not run. For a pass it may say what was measured.
	Detail  string  `json:"detail,omitempty"`
	Seconds float64 `json:"seconds"`
}

// Passed says whether there were checks, and every one passed.
func (r *Report) Passed() bool { return len(r.Results) > 0 && r.count(Passed) == len(r.Results) }

func (r *Report) count(status Status) (n int) {
	for _, result := range r.Results {
		if result.Status == status {
			n++
		}
	}
	return n
}

// String is the report for people. Its layout may change.
func (r *Report) String() string {
	var text strings.Builder
	for i := range r.Results {
		text.WriteString(r.entry(i))
	}
	return text.String() + r.summary()
}

// nameWidth fits the longest name of a check.
const nameWidth = 27

func (r *Report) entry(i int) string {
	result := r.Results[i]
	label := map[Status]string{Passed: "ok", Failed: "FAILED", NotRun: "NOT RUN"}[result.Status]
	text := fmt.Sprintf("%-7s  %-*s  %s\n", label, nameWidth, result.Check, result.Claim)
	// One cause can keep most checks from running, and need not fill the screen.
	if i > 0 && result.Status == NotRun && result.Detail == r.Results[i-1].Detail {
		return text
	}
	if result.Detail != "" {
		text += fmt.Sprintf("%-7s    %s\n", "", result.Detail)
	}
	return text
}

func (r *Report) summary() string {
	var seconds float64
	var failed []string
	for _, result := range r.Results {
		if seconds += result.Seconds; result.Status == Failed {
			failed = append(failed, result.Check)
		}
	}
	text := "\nDriver " + r.Driver
	if r.Engine != "" {
		text += " on " + r.Engine
	}
	text += fmt.Sprintf(": %d passed, %d failed, %d not run, in %.0f s.\n", r.count(Passed), len(failed), r.count(NotRun), seconds)
	if len(failed) > 0 {
		text += "To repeat the failures: --only " + strings.Join(failed, ",") + "\n"
	}
	return text
}
