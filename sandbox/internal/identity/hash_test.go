package identity

import (
	"bytes"
	"crypto/sha256"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestExecutableIsHashedOnceAndDelaysNoOther(t *testing.T) {
	open := func(content string) *os.File {
		path := filepath.Join(t.TempDir(), "program")
		if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
		file, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { file.Close() })
		return file
	}
	var cache hashCache
	slow := open("slow")
	if _, err := cache.sum(slow); err != nil {
		t.Fatal(err)
	}
	// Put in its place a hash that takes as long as the test likes, with a result that no second hashing would give.
	unfinished := &digest{}
	for v := range cache.digests {
		cache.digests[v] = unfinished
	}
	var callers sync.WaitGroup
	unfinished.once.Do(func() {
		for range 50 {
			callers.Go(func() {
				if sum, err := cache.sum(slow); string(sum) != "shared" {
					t.Errorf("got %x, %v: the file was hashed again", sum, err)
				}
			})
		}
		want := sha256.Sum256([]byte("quick"))
		if sum, err := cache.sum(open("quick")); !bytes.Equal(sum, want[:]) {
			t.Errorf("got %x, %v", sum, err)
		}
		unfinished.sum = []byte("shared")
	})
	callers.Wait()
}
