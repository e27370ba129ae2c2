package policy_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/openshell/openshell/internal/testenv"
	"github.com/openshell/openshell/policy"
)

// eachCorpusFile runs check on public policies, which are not ours to ship.
func eachCorpusFile(t *testing.T, glob string, check func(t *testing.T, text string)) {
	paths, err := filepath.Glob(filepath.Join(testenv.Dir(t, "OPENSHELL_TEST_CORPUS"), glob))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no files match %s: %v", glob, err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { check(t, readFile(t, path)) })
	}
}

func TestCorpusLoadsAndSurvivesPrinting(t *testing.T) {
	eachCorpusFile(t, "policies/*.yaml", func(t *testing.T, text string) { wantRoundTrip(t, parse(t, text)) })
}

func TestLegacyCorpusNamesFieldAndReplacement(t *testing.T) {
	marks := []struct {
		inFile, field, replacement string
		loads                      bool
	}{
		{"protocol: https", ".protocol", "protocol: rest", false},
		{"access: allow", ".access", "access: full", false},
		{"compatibility: strict", "landlock.compatibility", "hard_requirement", false},
		{"\nmetadata:", "metadata", "comments", false},
		{"\ncontent_policy:", "content_policy", "network_middlewares", false},
		{`run_as_user: ""`, "process.run_as_user", "sandbox", true},
		{"tls: terminate", ".tls", "remove it", true},
		{"\ninference:", "inference", "network_policies", true},
	}
	eachCorpusFile(t, "legacy/*-policy-*.yaml", func(t *testing.T, text string) {
		_, warnings, err := policy.Parse("old.yaml", []byte(text))
		said := fmt.Sprint(warnings, err)
		for _, m := range marks {
			if strings.Contains(text, m.inFile) {
				if (err == nil) != m.loads || !strings.Contains(said, m.field) || !strings.Contains(said, m.replacement) {
					t.Errorf("want %+v, got %s", m, said)
				}
				return
			}
		}
		t.Errorf("no expectation for this file, which gave %s", said)
	})
}
