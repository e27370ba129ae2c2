package stage

import (
	"os/exec"
	"strings"
	"testing"
)

func TestRefusesToBuildAFenceOutsideNewNamespaces(t *testing.T) {
	if status := Main([]string{"fence"}); status != 2 {
		t.Errorf("got status %d, want 2", status)
	}
}

// Every package's initialisation is paid for at each start of a sandbox.
func TestImportsStayLight(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for name := range strings.FieldsSeq(string(output)) {
		if name == "net" || strings.HasPrefix(name, "google.golang.org/") {
			t.Errorf("the stage links %s", name)
		}
	}
}
