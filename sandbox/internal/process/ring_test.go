package process

import (
	"bytes"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestRingKeepsTheLatestOutputAndItsStreams(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := ring{capacity: rapid.IntRange(1, 300).Draw(t, "capacity")}
		// In the model, stderr is in upper case.
		var all []byte
		for _, text := range rapid.SliceOf(rapid.StringMatching(`[a-z]{0,30}|[A-Z]{0,30}|a{60,140}|A{60,140}`)).Draw(t, "writes") {
			r.write([]byte(strings.ToLower(text)), text != strings.ToLower(text))
			all = append(all, text...)
		}
		var got []byte
		for offset := r.start(); offset < r.end; offset = r.start() + uint64(len(got)) {
			p, stderr := r.read(offset, rapid.IntRange(1, 200).Draw(t, "limit"))
			if stderr {
				p = bytes.ToUpper(p)
			}
			got = append(got, p...)
		}
		if want := all[max(0, len(all)-r.capacity):]; !bytes.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
