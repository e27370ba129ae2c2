package apparmor

import (
	"strings"
	"testing"
)

func TestProfileNamesOnlyTheFolder(t *testing.T) {
	if got, err := Profile("/srv/my tools/bin"); err != nil || !strings.Contains(got, "\nprofile openshell \"/srv/my tools/bin/openshell{,-gateway,-driver-local}\" ") {
		t.Errorf("got %s, %v", got, err)
	}
	for _, folder := range []string{"/srv/*", `/a" {}`, "/a\nb", "/@{HOME}", "bin"} {
		if _, err := Profile(folder); err == nil {
			t.Errorf("%q was taken", folder)
		}
	}
}
