package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/policy/suite"
)

type suitesRecord struct {
	Passed int          `json:"passed"`
	Failed int          `json:"failed"`
	Tests  []testRecord `json:"tests"`
	// Errors are of files whose tests could not run.
	Errors []string `json:"errors"`
}

type testRecord struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Name    string `json:"name"`
	Policy  string `json:"policy"`
	Passed  bool   `json:"passed"`
	Failure string `json:"failure,omitempty"`
	Expect  string `json:"expect"`
	explanation
}

func (a *app) policyTestCommand() *cobra.Command {
	var policyFile, format string
	cmd := &cobra.Command{
		Use:   "test FILE... [flags]",
		Short: "Check a policy against a file of expected decisions, offline",
		Long: `Check a policy against files of expected decisions, with the engine that sandboxes use:

  version: 1
  policy: policy.yaml
  defaults: {binary: /usr/bin/curl, host: pkg.example.com}
  tests:
    - {method: GET, path: /simple/, expect: allow}
    - {method: POST, path: /upload, expect: deny}

The exit status is 0 if all pass, 1 if one fails and 2 if a file is invalid or has no tests.`,
		Example:           "  openshell policy test policy.test.yaml\n  openshell policy test policy.test.yaml --policy tight.yaml -o json",
		ValidArgsFunction: completeDocuments,
		RunE: func(cmd *cobra.Command, files []string) error {
			if len(files) == 0 {
				return usagef("name at least one file of tests")
			}
			// An empty variable in a script must not have another policy tested.
			if cmd.Flags().Changed("policy") && policyFile == "" {
				return usagef("--policy needs a value")
			}
			record := suitesRecord{Tests: []testRecord{}, Errors: []string{}}
			for _, file := range files {
				if err := a.runSuite(cmd.Context(), file, policyFile, &record); err != nil {
					a.complain(err)
					record.Errors = append(record.Errors, err.Error())
				}
			}
			switch err := a.output(format, record, func() error { return a.printTests(record) }); {
			case err != nil:
				return err
			case len(record.Errors) > 0:
				return exitStatus(exitUndecided)
			case record.Failed > 0:
				return exitStatus(exitFailure)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&policyFile, "policy", "", "policy `FILE` to test, in place of the one that each file names")
	outputFlag(cmd, &format)
	return cmd
}

func (a *app) runSuite(ctx context.Context, file, policyFile string, record *suitesRecord) error {
	data, err := readDocument("test", file)
	if err != nil {
		return err
	}
	tests, err := suite.Parse(file, data)
	switch {
	case err != nil:
		return err
	case policyFile != "":
	case tests.Policy == "":
		return fmt.Errorf(`%s names no policy; add "policy: FILE" to it, or give --policy`, file)
	case filepath.IsAbs(tests.Policy):
		policyFile = tests.Policy
	default:
		policyFile = filepath.Join(filepath.Dir(file), tests.Policy)
	}
	parsed, err := a.loadAnyPolicy(policyFile)
	if err != nil {
		return err
	}
	if err := parsed.Unenforceable(); err != nil {
		return fmt.Errorf("no sandbox would load %s, so it makes no decisions: %w", policyFile, err)
	}
	results, err := tests.Run(ctx, parsed)
	for _, r := range results {
		record.Tests = append(record.Tests, testRecord{file, r.Line, r.Name, policyFile, r.Failure == "", r.Failure, r.Expect, newExplanation(r.Decision)})
		if r.Failure == "" {
			record.Passed++
		} else {
			record.Failed++
		}
	}
	return err
}

func (a *app) printTests(r suitesRecord) (err error) {
	for _, test := range r.Tests {
		if !test.Passed {
			err = errors.Join(err, a.print("✗ %s:%d: %s", test.File, test.Line, test.Name), a.print("    %s", test.Failure))
		} else if a.verbosity > 0 {
			err = errors.Join(err, a.print("✓ %s:%d: %s", test.File, test.Line, test.Name))
		}
	}
	switch {
	case len(r.Errors) > 0:
		return errors.Join(err, a.print("✗ %d passed, %d failed, and %d file(s) could not be run", r.Passed, r.Failed, len(r.Errors)))
	case r.Failed > 0:
		return errors.Join(err, a.print("✗ %d passed, %d failed", r.Passed, r.Failed))
	}
	return errors.Join(err, a.print("✓ %d passed", r.Passed))
}
