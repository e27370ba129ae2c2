// Package testenv lets a test say why it cannot run on this machine.
// That is a skip for a developer and a failure in CI, where everything must run.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Unavailable ends the test for lack of something that the message names.
func Unavailable(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("cannot run: "+format, args...)
	}
	t.Skipf("cannot run: "+format, args...)
}

// Program returns the path of a program on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Unavailable(t, "%s is not installed; `make test` installs it", name)
	}
	return path
}

// Dir returns the folder of outside test data that a variable names. Such data is
// not ours to ship, so its absence is a skip even in CI; a wrong path is a failure.
func Dir(t testing.TB, variable string) string {
	t.Helper()
	dir := os.Getenv(variable)
	if dir == "" {
		t.Skipf("skipped: %s is not set", variable)
	}
	if _, err := os.Stat(dir); err != nil {
		t.Fatalf("%s: %v", variable, err)
	}
	return dir
}

// Root ends the test unless it runs as root.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Unavailable(t, "this test needs root")
	}
}
