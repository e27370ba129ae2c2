package procfs

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

func TestCutStatusIsRefusedOrRight(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Status{
			Name: rapid.SampledFrom([]string{"", "sh", "PPid:\t7", `a\nTgid:` + "\t9"}).Draw(t, "name"), State: 'S',
			PID: rapid.IntRange(1, 1<<22).Draw(t, "pid"), Parent: rapid.IntRange(0, 1<<22).Draw(t, "parent"),
		}
		text := fmt.Sprintf("Name:\t%s\nState:\tS (sleeping)\nTgid:\t%d\nPid:\t5\nPPid:\t%d\n", want.Name, want.PID, want.Parent)
		if got, err := parseStatus(text); err != nil || got != want {
			t.Fatalf("got %+v, %v", got, err)
		}
		if got, err := parseStatus(text[:rapid.IntRange(0, len(text)-1).Draw(t, "cut")]); err == nil {
			t.Fatalf("a cut status gave %+v", got)
		}
	})
}

func FuzzStatus(f *testing.F) {
	f.Add("Name:\tsh\nState:\tS\nTgid:\t2\nPPid:\t1\n")
	f.Fuzz(func(t *testing.T, text string) {
		// Signalling a process id below 1 would reach whole groups.
		if status, err := parseStatus(text); err == nil && status.PID < 1 {
			t.Fatalf("%q gives %+v", text, status)
		}
	})
}
