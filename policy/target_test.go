package policy_test

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy"
)

func TestParseTarget(t *testing.T) {
	for target, want := range map[string]policy.Target{
		"":                         {Path: "/"},
		"HTTP://a.test?x=/":        {Path: "/", Query: "x=/"},
		"https://a.test:8/a/../b/": {Path: "/b/"},
		"//a/./b/..":               {Path: "/a/"},
		"/a/%2e%2E/b;v=1":          {Path: "/b"},
		"/%7e%c3%a9\\ +?a=%2f;b":   {Path: "/~%C3%A9%5C%20+", Query: "a=%2f;b"},
		"/@a%2fb":                  {Path: "/@a%2Fb", EncodedSlash: true},
		"/a%252Fb/.well-known":     {Path: "/a%252Fb/.well-known"},
	} {
		got, err := policy.ParseTarget(target)
		wantSame(t, []any{want, nil}, []any{got, err})
	}
	for _, target := range []string{
		"*", "a.test:443", "ftp://a.test/", "/..", "/a%2F..", "/a%2F..;x", "/%", "/%7f", "/a;%00", "/é", "/a#b", "/a\r\n", "/?a b", "/?a=%ff", "/?%",
		"/" + strings.Repeat("a", 4096), "/" + strings.Repeat(`"`, 2000), "/?" + strings.Repeat("a", 16<<10),
	} {
		if got, err := policy.ParseTarget(target); err == nil {
			t.Errorf("%.40q was accepted as %.40q", target, got.Path)
		}
	}
}

// checkCanonical holds that a server finds nothing left to resolve, even one that decodes %2F.
func checkCanonical(t rapid.TB, target string) {
	got, err := policy.ParseTarget(target)
	if err != nil {
		return
	}
	if again, err := policy.ParseTarget(got.Path); err != nil || again.Path != got.Path {
		t.Fatalf("%q became %q and then %q, %v", target, got.Path, again.Path, err)
	}
	decoded, err := url.PathUnescape(got.Path)
	segments := strings.Split(decoded, "/")
	if err != nil || slices.Contains(segments, ".") || slices.Contains(segments, "..") || strings.Contains(decoded, ";") || strings.Contains(got.Path, "//") {
		t.Fatalf("%q became %q, which is not final", target, got.Path)
	}
	if strings.Contains(got.Path, "%2F") && !got.EncodedSlash {
		t.Fatalf("%q hides an encoded slash", target)
	}
}

func TestCanonicalPathsAreFinal(t *testing.T) {
	piece := rapid.SampledFrom([]string{"/", "/", "a", ".", "..", ";", "%2e", "%2f", "%3b", "%25", "2F", "%c3", " ", "?"})
	rapid.Check(t, func(t *rapid.T) {
		checkCanonical(t, "/"+strings.Join(rapid.SliceOfN(piece, 0, 10).Draw(t, "pieces"), ""))
	})
}

func FuzzParseTarget(f *testing.F) {
	f.Add("/a/..;x/%2e/b%2fc?d=%20")
	f.Add("http://a.test//b/.")
	f.Fuzz(func(t *testing.T, target string) { checkCanonical(t, target) })
}
