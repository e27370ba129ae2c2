package pattern_test

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy/pattern"
)

type compiler func(string) (*pattern.Glob, error)

func mustCompile(t rapid.TB, compile compiler, text string) *pattern.Glob {
	t.Helper()
	g, err := compile(text)
	if err != nil {
		t.Fatalf("compile %q: %v", text, err)
	}
	return g
}

func TestDialects(t *testing.T) {
	for _, c := range []struct {
		compile    compiler
		glob       string
		yes, never string
	}{
		{pattern.Path, "/a/**", "/a/ /a/b /a/b/c", "/a /ab"},
		{pattern.Path, "/a/**/b", "/a/b /a/x/y/b", "/a/xb /ab"},
		{pattern.Path, "/a**", "/a /abc", "/a/b"},
		{pattern.Path, "/{admin,root}/*", "/admin/x /root/", "/adminroot/x /{admin,root}/x"},
		{pattern.Path, "/v[0-9][!a]", "/v1b", "/v1a /v1/ /vxb"},
		{pattern.Path, `/a\*`, "/a*", "/ab"},
		{pattern.Value, "*", "a/b", "1.2"},
		{pattern.Value, "caf?", "café caf\xff", "cafés"},
		{pattern.Value, "*\ufffd", "a\ufffd", "a\xff"},
		{pattern.Binary, "**/curl", "/usr/bin/curl", "/usr/bin/xcurl"},
		{pattern.Binary, "/usr/bin/[", "/usr/bin/[", "/usr/bin/a"},
		{pattern.Binary, "/opt/*/py3.1?", "/opt/a/py3.12", "/opt/a/b/py3.12"},
		{pattern.Selector, "", "/ /a/b", ""},
		{pattern.Selector, "/v1/**", "/v1 /v1/ /v1/a/b", "/v10 /"},
		{pattern.Selector, "/*/x/**", "/a/b/x /a/x/y", "/a/xy"},
	} {
		g := mustCompile(t, c.compile, c.glob)
		for want, texts := range map[bool]string{true: c.yes, false: c.never} {
			for text := range strings.FieldsSeq(texts) {
				if g.Match(text) != want {
					t.Errorf("%q on %q: want %v", c.glob, text, want)
				}
			}
		}
	}
}

func TestBrokenGlobsAreRefused(t *testing.T) {
	for _, text := range []string{"/[a", "/[]", "/[z-a]", "/{a", "/{a,{b}}", "/{a/**,b}", `/a\`, "/\xff", strings.Repeat("a", pattern.MaxBytes+1)} {
		if _, err := pattern.Path(text); err == nil {
			t.Errorf("%q compiled", text)
		}
	}
}

// A backtracking matcher would not finish this.
func TestLongestGlobDoesNotBacktrack(t *testing.T) {
	g := mustCompile(t, pattern.Path, strings.Repeat("*a", pattern.MaxBytes/2))
	if text := strings.Repeat("a", 4096); !g.Match(text) || g.Match(text+"b") {
		t.Error("wrong answer")
	}
}

// pieces pairs each piece of a glob's segment with the same thing as a regular expression.
var pieces = [][2]string{
	{"a", "a"}, {"b", "b"}, {"*", "[^/]*"}, {"?", "[^/]"}, {"[ab]", "[ab]"}, {"[!a]", "[^a/]"},
	{"{a,bb}", "(a|bb)"}, {"{,c*}", "(|c[^/]*)"}, {"a**", "a[^/]*"},
}

func drawGlob(t *rapid.T) (*pattern.Glob, *regexp.Regexp) {
	var glob, expr string
	for left := rapid.IntRange(1, 3).Draw(t, "segments"); left > 0; left-- {
		slash := strings.Repeat("/", min(left-1, 1))
		segment := [2]string{}
		for _, piece := range rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 2).Draw(t, "pieces") {
			segment[0], segment[1] = segment[0]+piece[0], segment[1]+piece[1]
		}
		if segment[0] == "**" || rapid.IntRange(0, 4).Draw(t, "deep") == 0 {
			glob, expr = glob+"**"+slash, expr+"(.*"+slash+")?"
		} else {
			glob, expr = glob+segment[0]+slash, expr+segment[1]+slash
		}
	}
	t.Logf("glob %q", glob)
	return mustCompile(t, pattern.Path, glob), regexp.MustCompile("^" + expr + "$")
}

// words returns every text of up to n of the parts.
func words(n int, parts ...string) []string {
	all := []string{""}
	if n > 0 {
		for _, rest := range words(n-1, parts...) {
			for _, part := range parts {
				all = append(all, part+rest)
			}
		}
	}
	return all
}

func TestGlobAgreesWithRegexp(t *testing.T) {
	texts := words(5, "a", "b", "c", "/")
	rapid.Check(t, func(t *rapid.T) {
		g, expr := drawGlob(t)
		for _, text := range texts {
			if g.Match(text) != expr.MatchString(text) {
				t.Fatalf("on %q: got %v, unlike %v", text, g.Match(text), expr)
			}
		}
	})
}

// Two globs of three single pieces each overlap only if they share a text of at most six characters.
func TestOverlapAgreesWithSearch(t *testing.T) {
	texts := words(6, "a", "b", "/")
	glob := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "/", "*", "**", "?", "[!a]", "{a,/}"}), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		compile := rapid.SampledFrom([]compiler{pattern.Path, pattern.Selector}).Draw(t, "dialect")
		a := mustCompile(t, compile, strings.Join(glob.Draw(t, "a"), ""))
		b := mustCompile(t, compile, strings.Join(glob.Draw(t, "b"), ""))
		want := false
		for _, text := range texts {
			want = want || a.Match(text) && b.Match(text)
		}
		if a.Overlaps(b) != want || b.Overlaps(a) != want {
			t.Fatalf("want %v", want)
		}
	})
}

// simulate runs the exported form in the plainest way, as an analyser would read it.
func simulate(g *pattern.Glob, text string) bool {
	rest, ok := strings.CutPrefix(text, g.Prefix())
	chars, steps, seen := []rune(rest), g.Steps(), map[[2]int]bool{}
	var from func(i, at int) bool
	from = func(i, at int) bool {
		if i == len(steps) || seen[[2]int{i, at}] {
			return i == len(steps) && at == len(chars)
		}
		seen[[2]int{i, at}] = true
		for _, to := range steps[i].Skip {
			if from(to, at) {
				return true
			}
		}
		inRange := false
		for _, span := range steps[i].On.Ranges {
			inRange = inRange || at < len(chars) && span.Lo <= chars[at] && chars[at] <= span.Hi
		}
		if at == len(chars) || inRange == steps[i].On.Negated {
			return false
		}
		if steps[i].Loop {
			return from(i, at+1)
		}
		return from(i+1, at+1)
	}
	return ok && from(0, 0)
}

func FuzzGlob(f *testing.F) {
	f.Add("/a/**/{b,c*}/[!x]?", "/a/q/cd/yz")
	f.Add("/*"+strings.Repeat("a", 70)+"/**", "/b"+strings.Repeat("a", 70))
	f.Fuzz(func(t *testing.T, glob, text string) {
		text = strings.ToValidUTF8(text, "")
		for _, compile := range []compiler{pattern.Path, pattern.Value, pattern.Selector, pattern.Binary} {
			g, err := compile(glob)
			if err != nil {
				continue
			}
			if g.Match(text) != simulate(g, text) {
				t.Errorf("Match gives %v, unlike the steps", g.Match(text))
			}
			if literal, err := pattern.Binary(text); err == nil && !strings.Contains(text, "*") && g.Overlaps(literal) != g.Match(text) {
				t.Errorf("Match gives %v, unlike Overlaps", g.Match(text))
			}
		}
	})
}
