package mountinfo

import (
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func FuzzParseReadsWhatTheKernelWrites(f *testing.F) {
	f.Add("", "mnt/a b")
	f.Add(`x\040`, "- \n\t\\")
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace
	f.Fuzz(func(t *testing.T, root, point string) {
		Parse(root + point)
		want := Mount{Device: "8:1", Root: "/" + root, Point: "/" + point, Type: "cgroup", Options: []string{"rw", "cpu"}}
		// The source is empty, as it may be.
		line := fmt.Sprintf("36 35 8:1 %s %s rw shared:1 - cgroup  rw,cpu\n", escape(want.Root), escape(want.Point))
		if got := Parse(line); !reflect.DeepEqual(got, []Mount{want}) {
			t.Errorf("%q gave %+v", line, got)
		}
	})
}

func TestRebaseGoesByWholeNames(t *testing.T) {
	parts := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "ab", "a b"}), 0, 3)
	join := func(parts []string) string { return "/" + path.Join(parts...) }
	rapid.Check(t, func(t *rapid.T) {
		p, from, to := parts.Draw(t, "p"), parts.Draw(t, "from"), parts.Draw(t, "to")
		want := ""
		if len(from) <= len(p) && slices.Equal(p[:len(from)], from) {
			want = join(slices.Concat(to, p[len(from):]))
		}
		if got, ok := Rebase(join(p), join(from), join(to)); got != want || ok != (want != "") {
			t.Fatalf("got %q, %t; want %q", got, ok, want)
		}
	})
}
