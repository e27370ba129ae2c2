package signing

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKeyIsMadeOnceAndPrivate(t *testing.T) {
	file := filepath.Join(t.TempDir(), "key")
	made, err := Load(file)
	if err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
	if again, err := Load(file); err != nil || !made.Equal(again) {
		t.Errorf("the key changed: %v", err)
	}
}

func TestUnreadableKeyIsRefusedAndKept(t *testing.T) {
	for content, cause := range map[string]string{
		"": "damaged", `{"version":1,"ed25519_seeds":["c2VjcmV0"]}`: "damaged", `{"version":2,"ed25519_seeds":{}}`: "newer version",
	} {
		file := filepath.Join(t.TempDir(), "key")
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Load(file)
		if after, _ := os.ReadFile(file); err == nil || !strings.Contains(err.Error(), cause) || string(after) != content {
			t.Errorf("%q: got %v, and left %q", content, err, after)
		}
	}
}
