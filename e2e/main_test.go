// Package e2e tests the whole system: the built programs and real clients, on the
// real kernel, in a private network. Tests run one at a time, each as a new user.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/openshell/openshell/e2e/internal/testnet"
)

const (
	// buildVariable names a folder with the programs in bin. If it is not set, they are built.
	buildVariable = "OPENSHELL_TEST_BUILD"
	// agentsVariable names an npm prefix with the coding agents.
	agentsVariable    = "OPENSHELL_TEST_AGENTS"
	collectorVariable = "OPENSHELL_TEST_COLLECTOR"
	// engineVariable names the beds that TestDrivers runs on, separated by spaces.
	engineVariable = "OPENSHELL_TEST_ENGINE"
	// schemaVariable may name a compiled OCSF schema, in place of the validator's own copy of 1.8.0.
	schemaVariable = "OPENSHELL_TEST_OCSF"
)

// binDir holds our programs. toolsDir holds the probe, and is /tools in every sandbox.
var binDir, toolsDir string

func TestMain(m *testing.M) { os.Exit(run(m)) }

func run(m *testing.M) int {
	return testnet.RunBuilt(buildVariable, build, func() int {
		binDir, toolsDir = filepath.Join(os.Getenv(buildVariable), "bin"), filepath.Join(os.Getenv(buildVariable), "tools")
		return m.Run()
	})
}

func build() (string, error) {
	dir, err := os.MkdirTemp("", "openshell-build")
	if err != nil {
		return "", err
	}
	builds := [][]string{
		{"CGO_ENABLED=0", "go", "build", "-o", dir + "/bin/", "../cmd/..."},
		{"CGO_ENABLED=0", "go", "build", "-o", dir + "/tools/", "./internal/probe"},
		{"cp", "../README.md", "../docs/tutorial.md", dir},
		{"sh", "-ec", `m=github.com/ocsf/ocsf-toolkit; go mod download $m; cp "${0:-$(go list -m -f '{{.Dir}}' $m)/test/schema_v1.8.0.json}" "$1"`, os.Getenv(schemaVariable), dir + "/ocsf.json"},
	}
	if collector := os.Getenv(collectorVariable); collector != "" {
		builds = append(builds, []string{"cp", collector, dir + "/collector"})
	}
	// The second run, as another user, tests the services as they are shipped.
	if info, _ := debug.ReadBuildInfo(); os.Getenv(testnet.UserVariable) == "" &&
		slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		raced := []string{"../cmd/openshell-supervisor", "../cmd/openshell-gateway"}
		// The detector needs libc, which a supervisor's container lacks. Podman's driver is the same code.
		if engine := os.Getenv(engineVariable); engine != "" && engine != platformEngine {
			raced = []string{"../cmd/openshell-driver-docker"}
		}
		builds = append(builds, append([]string{"go", "build", "-race", "-o", dir + "/bin/"}, raced...))
	}
	if agents := os.Getenv(agentsVariable); agents != "" {
		// Here, whichever user the tests run as can move them into a home.
		builds = append(builds, []string{"sh", "-ec", `mkdir "$1"; cp -al "$0" "$1/npm" || { rm -r "$1/npm"; cp -a "$0" "$1/npm"; }; chmod 777 "$1" "$1/npm"`, agents, dir + "/agents"})
	}
	for _, args := range builds {
		if out, err := exec.Command("env", args...).CombinedOutput(); err != nil {
			return dir, fmt.Errorf("%v: %w\n%s", args, err, out)
		}
	}
	return dir, os.Chmod(dir, 0o755)
}
