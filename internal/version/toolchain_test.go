package version

import "testing"

func TestOnlyAGoWithKnownFlawsIsAdvisedAgainst(t *testing.T) {
	for built, want := range map[string]string{
		"go1.26.0": "go1.26.10", "go1.26.9": "go1.26.10", "go1.26.8-X:nodwarf5": "go1.26.10", "go1.27rc1": "go1.27.3",
		"go1.26.10": "", "go1.27.3": "", "go1.28.0": "", "devel": "",
	} {
		if got := PatchedGo(built); got != want {
			t.Errorf("%s: got %q, want %q", built, got, want)
		}
	}
}
