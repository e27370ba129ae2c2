package pattern_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy/pattern"
)

func mustParseHost(t rapid.TB, text string) pattern.Host {
	t.Helper()
	h, err := pattern.ParseHost(text)
	if err != nil {
		t.Fatalf("%q %v", text, err)
	}
	return h
}

func drawHost(t *rapid.T) (pattern.Host, *regexp.Regexp) {
	first := rapid.SampledFrom([]string{"a", "ab", "*", "**", "a*", "*b", "b*", "a*b*"}).Draw(t, "first")
	middle := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "*"}), 1, 2).Draw(t, "middle")
	h := mustParseHost(t, first+"."+strings.Join(middle, ".")+".test")
	expr := strings.NewReplacer("**", ".+", "*", "[^.]*", ".", `\.`).Replace(strings.Join(h.Labels(), "."))
	return h, regexp.MustCompile("^" + expr + "$")
}

func TestHostsAgreeWithRegexp(t *testing.T) {
	var names []pattern.Host
	for _, labels := range words(4, "a.", "b.", "ab.") {
		names = append(names, mustParseHost(t, labels+"test"))
	}
	rapid.Check(t, func(t *rapid.T) {
		a, exprA := drawHost(t)
		b, exprB := drawHost(t)
		shared := false
		for _, name := range names {
			want := exprA.MatchString(name.String())
			if a.Overlaps(name) != want {
				t.Fatalf("%s on %s: want %v", a, name, want)
			}
			if want && !slices.Contains(slices.Collect(pattern.Suffixes(name.String())), a.Suffix()) {
				t.Fatalf("an index by suffix would miss %s for %s", a, name)
			}
			shared = shared || want && exprB.MatchString(name.String())
		}
		if a.Overlaps(b) != shared {
			t.Fatalf("%s and %s: want overlap %v", a, b, shared)
		}
	})
}

func TestWildcardsNeverMatchAddresses(t *testing.T) {
	if mustParseHost(t, "*.*.*.*").Overlaps(mustParseHost(t, "10.0.0.1")) {
		t.Error("matched")
	}
}

func FuzzParseHost(f *testing.F) {
	for _, seed := range []string{"API.example.com.", "[::ffff:10.0.0.1]", "**.a.*.test", "0x7f.1", "a.."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		h, err := pattern.ParseHost(text)
		if err != nil {
			return
		}
		if again := mustParseHost(t, h.String()); again.String() != h.String() || !h.Overlaps(again) {
			t.Errorf("%q became %q and then %q", text, h, again)
		}
		if strings.Trim(h.String(), "abcdefghijklmnopqrstuvwxyz0123456789-_.*:") != "" || (text == "") != (h.String() == "") {
			t.Errorf("%q was accepted as %q", text, h)
		}
	})
}
