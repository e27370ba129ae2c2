package generalise

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy/pattern"
)

func many(format string, n int) (paths []string) {
	for i := range n {
		paths = append(paths, fmt.Sprintf(format, string(rune('g'+i))))
	}
	return paths
}

func TestPaths(t *testing.T) {
	const sum = "9f86d081884c7d659a2feaa0c55ad015"
	for _, c := range []struct {
		method      string
		paths, want []string
	}{
		{"GET", []string{"/", "/simple/demo/", "/simple/demo/"}, []string{"/", "/simple/demo/"}},
		{"GET", []string{"/packages/ab/cd/" + sum + "/demo-1.0-py3-none-any.whl.metadata"}, []string{"/packages/*/*/*/demo-*.whl.metadata"}},
		{"GET", []string{"/@acme%2Fdemo", "/@acme/demo/-/demo-1.0.0.tgz"}, []string{"/@acme%2Fdemo", "/@acme/demo/-/demo-*.tgz"}},
		{"GET", []string{"/mod/@v/v1.2.3.zip", "/tool_2.1.tar.gz", "/1.2.zip"}, []string{"/1.2.zip", "/mod/@v/*.zip", "/tool_*.tar.gz"}},
		{"GET", []string{"/v1/issues/42/comments", "/42", "/de/ad"}, []string{"/42", "/de/ad", "/v1/issues/*/comments"}},
		{"GET", many("/simple/%s/", maxSiblings), many("/simple/%s/", maxSiblings)},
		{"GET", many("/simple/%s/", maxSiblings+1), []string{"/simple/*/"}},
		{"GET", many("/%s/-/%[1]s-1.0.tgz", maxSiblings+1), []string{"/*/-/*.tgz"}},
		{"GET", []string{"/**", "/a/*"}, []string{`/\*\*`, `/a/\*`}},
		{"POST", many("/hooks/%s", maxSiblings+1), many("/hooks/%s", maxSiblings+1)},
		{"PUT", []string{"/accounts/" + sum + "/demo-1.0.tgz"}, []string{"/accounts/" + sum + "/demo-1.0.tgz"}},
		{"DELETE", []string{"/jobs/1/log", "/jobs/2/log", "/jobs/all", "/1", "/2"}, []string{"/1", "/2", "/jobs/*/log", "/jobs/all"}},
	} {
		if got := Paths(c.method, c.paths); !slices.Equal(got, c.want) {
			t.Errorf("%s %q: got %q, want %q", c.method, c.paths, got, c.want)
		}
	}
}

func matches(t rapid.TB, patterns []string, path string) bool {
	return slices.ContainsFunc(patterns, func(text string) bool {
		glob, err := pattern.Path(text)
		if err != nil {
			t.Fatalf("%q %v", text, err)
		}
		return glob.Match(path)
	})
}

func pathsOf(segment string, most int) *rapid.Generator[[]string] {
	return rapid.SliceOfN(rapid.StringMatching(`(/(`+segment+`)){1,4}`), 1, most)
}

func coversAllAtTheirOwnDepth(t *rapid.T) {
	method := rapid.SampledFrom([]string{"GET", "POST"}).Draw(t, "method")
	paths := pathsOf(`[a-c*?\[\]{},\\.]{0,3}|[0-9]{1,2}|[a-f]{16}|[a*\\]{0,2}-?1\.[0-9][*\\]?\.(tgz|whl)`, 60).Draw(t, "paths")
	patterns := Paths(method, paths)
	for _, path := range paths {
		if !matches(t, patterns, path) || matches(t, patterns, path+"/x/x/x/x") {
			t.Fatalf("%q do not match %q, or match far below it", patterns, path)
		}
	}
	slices.Reverse(paths)
	if again := Paths(method, paths); !slices.Equal(again, patterns) {
		t.Fatalf("in another order, %q became %q", patterns, again)
	}
}

func TestPatternsCoverAllPathsAtTheirOwnDepth(t *testing.T) { rapid.Check(t, coversAllAtTheirOwnDepth) }

func FuzzPaths(f *testing.F) { f.Fuzz(rapid.MakeFuzz(coversAllAtTheirOwnDepth)) }

func TestTextNeverBecomesAWildcard(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		paths := pathsOf(`[ab*?\[\]{},\\!-]{0,5}`, maxSiblings).Draw(t, "paths")
		patterns := Paths("GET", paths)
		for _, path := range paths {
			for _, mark := range []string{"*", "?", "[", "{", `\`} {
				for _, with := range []string{"", "a", "a/b"} {
					if other := strings.ReplaceAll(path, mark, with); matches(t, patterns, other) != slices.Contains(paths, other) {
						t.Fatalf("%q are wrong about %q", patterns, other)
					}
				}
			}
		}
	})
}
