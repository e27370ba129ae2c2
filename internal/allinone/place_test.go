package allinone

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAPlaceOfTheFirstFormatStillBinds(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit-place.json")
	if err := os.WriteFile(path, []byte(`{"version":1,"variable":"OPENSHELL_AUDIT_ADDRESS"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for variable, same := range map[string]bool{"OPENSHELL_AUDIT_ADDRESS": true, "OPENSHELL_AUDIT_DB_URL": false, "": false} {
		if _, err := checkPlace(path, "trail", variable); (err == nil) != same {
			t.Errorf("with %q: %v", variable, err)
		}
	}
}
