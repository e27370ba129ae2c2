package state

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestALoadGivesTheLastSaveWhateverItsSize(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		saved := Record{Generation: rapid.Int64Range(1, 1000).Draw(t, "generation"), Message: strings.Repeat("x", rapid.IntRange(0, 5000).Draw(t, "size"))}
		if err := Save(dir, saved); err != nil {
			t.Fatal(err)
		}
		if got, err := Load(dir); err != nil || got.Generation != saved.Generation || got.Message != saved.Message {
			t.Fatalf("saved %+v, and loaded %+v, %v", saved, got, err)
		}
	})
}
