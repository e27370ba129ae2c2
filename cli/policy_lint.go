package cli

import (
	"cmp"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/policy"
)

type lintRecord struct {
	File     string             `json:"file"`
	Valid    bool               `json:"valid"`
	Errors   []diagnosticRecord `json:"errors"`
	Warnings []diagnosticRecord `json:"warnings"`
}

type diagnosticRecord struct {
	File    string `json:"-"`
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Message string `json:"message"`
}

func (a *app) policyLintCommand() *cobra.Command {
	var strict bool
	var format string
	cmd := &cobra.Command{
		Use:   "lint FILE... [flags]",
		Short: "Check policy files, offline",
		Long: `Check policy files, and warn of rules that seldom do what their author meant.
The exit status is 0 if all are valid and 1 if not.`,
		Example: "  openshell policy lint policy.yaml --strict",
		RunE: func(_ *cobra.Command, files []string) error {
			if len(files) == 0 {
				return usagef("name at least one policy file")
			}
			var records []lintRecord
			for _, file := range files {
				var warnings []policy.Diagnostic
				data, err := readDocument("policy", file)
				if err == nil {
					warnings, err = policy.Lint(file, data)
				}
				records = append(records, newLintRecord(file, warnings, err))
			}
			return a.reportLint(records, format, strict)
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 1 on warnings too")
	outputFlag(cmd, &format)
	return cmd
}

func (a *app) reportLint(records []lintRecord, format string, strict bool) error {
	var outcome error
	if slices.ContainsFunc(records, func(r lintRecord) bool { return !r.Valid || strict && len(r.Warnings) > 0 }) {
		outcome = exitStatus(exitFailure)
	}
	return cmp.Or(a.output(format, map[string]any{"files": records}, func() error { return a.printLint(records, strict) }), outcome)
}

func newLintRecord(file string, warnings []policy.Diagnostic, err error) lintRecord {
	var failures []policy.Diagnostic
	if invalid, ok := errors.AsType[*policy.InvalidError](err); ok {
		failures = invalid.Diagnostics
	} else if err != nil {
		failures = []policy.Diagnostic{{Message: err.Error()}}
	}
	records := func(diagnostics []policy.Diagnostic) []diagnosticRecord {
		converted := []diagnosticRecord{}
		for _, diagnostic := range diagnostics {
			converted = append(converted, diagnosticRecord(diagnostic))
		}
		return converted
	}
	return lintRecord{file, err == nil, records(failures), records(warnings)}
}

func (a *app) printLint(records []lintRecord, strict bool) (err error) {
	for _, record := range records {
		for _, failure := range record.Errors {
			a.complain(errors.New(policy.Diagnostic(failure).String()))
		}
		for _, warning := range record.Warnings {
			a.warn(policy.Diagnostic(warning).String())
		}
		switch {
		case !record.Valid:
			err = cmp.Or(err, a.print("✗ %s: invalid", record.File))
		case len(record.Warnings) == 0:
			err = cmp.Or(err, a.print("✓ %s: valid", record.File))
		case strict:
			err = cmp.Or(err, a.print("✗ %s: valid, but --strict allows no warnings", record.File))
		default:
			err = cmp.Or(err, a.print("✓ %s: valid, with %d warning(s)", record.File, len(record.Warnings)))
		}
	}
	return err
}
