package execid

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func agrees(id string) bool {
	const alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	valid := id != "" && len(id) <= 64 && strings.Contains(alphanumerics, id[:1]) && strings.Trim(id, alphanumerics+"._-") == ""
	return valid == (Check(id) == nil)
}

func TestOnlyPlainIDsPass(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		if id := rapid.StringMatching(`[aZ0._\-\n/é]{0,4}|a{63,66}`).Draw(t, "id"); !agrees(id) {
			t.Fatalf("%q: %v", id, Check(id))
		}
	})
}

func FuzzCheck(f *testing.F) {
	f.Add("build-1")
	f.Add("build\n")
	f.Fuzz(func(t *testing.T, id string) {
		if !agrees(id) {
			t.Fatalf("%q: %v", id, Check(id))
		}
	})
}
