// Package conformance tests the conformance suite: the local driver passes it, and drivers
// that are broken on purpose fail it. All of it runs in a private network.
package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/openshell/openshell/e2e/internal/testnet"
)

const buildVariable = "OPENSHELL_TEST_CONFORMANCE_BUILD"

func TestMain(m *testing.M) { os.Exit(run(m)) }

func run(m *testing.M) int {
	if testnet.Outside() {
		dir, err := build()
		defer os.RemoveAll(dir)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		os.Setenv(buildVariable, dir)
	}
	if inside, status := testnet.Enter(); !inside {
		return status
	}
	return m.Run()
}

func build() (string, error) {
	dir, err := os.MkdirTemp("", "openshell-build")
	if err != nil {
		return "", err
	}
	cmd := exec.Command("go", "build", "-o", dir+"/", "./internal/brokendriver")
	for _, name := range []string{"conformance", "gateway", "supervisor", "sandbox", "driver-local"} {
		cmd.Args = append(cmd.Args, "../../cmd/openshell-"+name)
	}
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return dir, fmt.Errorf("%v: %w\n%s", cmd.Args, err, out)
	}
	return dir, os.Chmod(dir, 0o755)
}

func programs() string { return os.Getenv(buildVariable) }

func program(name string) string { return filepath.Join(programs(), name) }
