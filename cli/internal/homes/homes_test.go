package homes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAHomeOutlivesItsRecordAndANewerOneIsLeftAlone(t *testing.T) {
	store := Store(t.TempDir())
	home, release, err := store.Take("/project")
	if err != nil {
		t.Fatal(err)
	}
	release()
	record := filepath.Join(filepath.Dir(home), recordFile)
	for content, refused := range map[string]bool{`{"version": 1, "project": "/project"}`: false, `{"vers`: false, `{"version": 2}`: true} {
		if err := os.WriteFile(record, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		again, release, err := store.Take("/project")
		after, _ := os.ReadFile(record)
		if refused {
			if err == nil || !strings.Contains(err.Error(), "newer") || string(after) != content {
				t.Errorf("got %v, and the record is %s", err, after)
			}
			continue
		}
		if listed, _ := store.List(); err != nil || again != home || len(listed) != 1 || listed[0].Project != "/project" || !listed[0].InUse {
			t.Fatalf("%s: got %s, %v, %v", content, again, listed, err)
		}
		release()
	}
}
