package api

import (
	"testing"

	"pgregory.net/rapid"
)

func TestPageTokenWorksOnlyForItsList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list, last := rapid.StringMatching(`[a-z/-]{1,20}`).Draw(t, "list"), rapid.StringMatching(`[^\x00]{1,20}`).Draw(t, "last")
		made := makePageToken(list, last)
		if got, err := parsePageToken(list, made); got != last || err != nil {
			t.Fatalf("got %q, %v", got, err)
		}
		if _, err := parsePageToken(list+"x", made); err == nil {
			t.Fatal("another list took the token")
		}
	})
}

func FuzzParseRef(f *testing.F) {
	for _, seed := range []string{"workspaces/default/sandboxes/lab", "workspaces/-/sandboxes/lab", "workspaces/default/sandboxes/../x", "global"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if at, err := parseRef(name, ""); err == nil && (at.String() != name || !dnsLabel.MatchString(at.workspace)) {
			t.Fatalf("%q was read as %+v", name, at)
		}
	})
}
