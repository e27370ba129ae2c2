package journal

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func withRules(rules map[string]string) []byte {
	document, _ := json.MarshalIndent(map[string]any{"version": 1, "network_policies": rules}, "", " ")
	return document
}

func TestChangesLeadFromOnePolicyToTheNext(t *testing.T) {
	some := rapid.MapOf(rapid.StringMatching(`[a-e]`), rapid.StringMatching(`[xy]`))
	rapid.Check(t, func(t *rapid.T) {
		rules, next := some.Draw(t, "before"), some.Draw(t, "after")
		for _, change := range Changes(withRules(rules), withRules(next)) {
			words := strings.Fields(strings.TrimPrefix(change, "network_policies."))
			if value := strings.Trim(words[len(words)-1], `"`); value == rules[words[0]] {
				t.Errorf("%s is no change", change)
			} else if rules[words[0]] = value; value == "removed" {
				delete(rules, words[0])
			}
		}
		if !maps.Equal(rules, next) {
			t.Errorf("got %v", rules)
		}
	})
}

func TestALongListOfChangesSaysWhatItLeftOut(t *testing.T) {
	for size, last := range map[int]string{1: "and 70 more", 10_000: "and 98 more"} {
		rules := map[string]string{}
		for i := range 100 {
			rules[fmt.Sprint(i)] = strings.Repeat("x", size)
		}
		if got := Changes(withRules(map[string]string{"gone": "x"}), withRules(rules)); slices.Index(got, last) != len(got)-1 || !strings.Contains(got[0], " = ") {
			t.Errorf("got %d, ending in %.40s", len(got), got[len(got)-1])
		}
	}
}
