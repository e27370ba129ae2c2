package hostpath

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestFollowAgreesWithTheKernel(t *testing.T) {
	top, _ := filepath.EvalSymlinks(t.TempDir())
	path := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "x", "y", "z", "..", "."}), 1, 3), func(parts []string) string { return strings.Join(parts, "/") })
	rapid.Check(t, func(t *rapid.T) {
		root, _ := os.MkdirTemp(top, "")
		if err := os.MkdirAll(root+"/a/b", 0o700); err != nil {
			t.Fatal(err)
		}
		for _, link := range []string{"/x", "/y", "/a/z"} {
			if err := os.Symlink(rapid.SampledFrom([]string{"", root + "/"}).Draw(t, "from")+path.Draw(t, link), root+link); err != nil {
				t.Fatal(err)
			}
		}
		asked := root + "/" + path.Draw(t, "asked")
		route, err := Follow(asked)
		if _, want := os.Stat(asked); (err == nil) != (want == nil) || err == nil && !SameFile(asked, route.Real) {
			t.Fatalf("got %s, %v; the kernel says %v", route.Real, err, want)
		}
		// What never enters a folder cannot depend on what is in it.
		if _ = os.Remove(root + "/a/z"); err == nil && !route.Enters(map[string]bool{root + "/a": true}) && !SameFile(asked, route.Real) {
			t.Fatalf("%s went through a", asked)
		}
	})
}

func FuzzWithin(f *testing.F) {
	f.Add("a", "a/b")
	f.Add("a", "ab")
	f.Add("", "a")
	f.Fuzz(func(t *testing.T, folder, path string) {
		folder, path = filepath.Join("/", folder), filepath.Join("/", path)
		if below, _ := filepath.Rel(folder, path); Within(folder, path) != filepath.IsLocal(below) {
			t.Fatalf("%q in %q", path, folder)
		}
	})
}
