package launch

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

func TestOptionsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Options{RefuseSetID: rapid.Bool().Draw(t, "refuse"), MaxProcesses: rapid.Uint64Range(0, math.MaxUint32).Draw(t, "limit")}
		if got, err := ParseOptions(want.args()); got != want || err != nil {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

// An argument that is accepted and then has no effect would be a limit that is not in force.
func FuzzNoOptionIsIgnored(f *testing.F) {
	for _, arg := range []string{"", "16", "--refuse-setid", "--max-processes", "--max-processes=0", "--max-processes=-1", "--max-processes=16"} {
		f.Add(arg)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		if got, err := ParseOptions([]string{arg}); err == nil && len(got.args()) != 1 {
			t.Errorf("%q gave %+v", arg, got)
		}
	})
}
