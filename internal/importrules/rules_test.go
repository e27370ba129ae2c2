package importrules

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/openshell/openshell/"
	opa    = "github.com/open-policy-agent/opa"
	purego = "github.com/ebitengine/purego"
	sqlite = "modernc.org/sqlite"
)

func goTool(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Fields(string(out))
}

func forbid(t *testing.T, packages, why string, banned ...string) {
	t.Helper()
	dependencies := goTool(t, "list", "-deps", module+packages)
	if len(dependencies) == 0 {
		t.Fatalf("%s matches no package", packages)
	}
	for _, prefix := range banned {
		if i := slices.IndexFunc(dependencies, func(d string) bool { return strings.HasPrefix(d+"/", prefix+"/") }); i >= 0 {
			t.Errorf("%s links %s, but %s", packages, dependencies[i], why)
		}
	}
}

func TestServicesMeetOnlyThroughProto(t *testing.T) {
	parts := []string{"audit", "cli", "credstore", "drivers", "gateway", "prover-svc", "sandbox", "supervisor"}
	for _, part := range parts {
		others := []string{module + "internal/allinone"}
		for _, other := range parts {
			if other != part {
				others = append(others, module+other)
			}
		}
		forbid(t, part+"/...", "only cmd/ and internal/allinone may join two parts", others...)
	}
}

func TestEachPartLinksOnlyWhatItsJobNeeds(t *testing.T) {
	forbid(t, "cmd/openshell-sandbox", "the runtime decides and stores nothing", opa, sqlite, "database/sql", module+"policy")
	forbid(t, "cmd/openshell-vm-init", "it is copied into every guest", "google.golang.org/grpc")
	forbid(t, "cmd/openshell-supervisor", "a supervisor stores nothing", sqlite)
	forbid(t, "cmd/openshell-gateway", "the gateway is never on the path of traffic", opa)
	forbid(t, "cmd/openshell-prover", "a prover stores nothing", sqlite)
	forbid(t, "policy", "every part that reads a policy would carry the engine", opa)
	if slices.Contains(goTool(t, "list", "-deps", "-f", "{{with .Module}}{{.Path}}/{{end}}", module+"sdk/go/..."), module) {
		t.Error("the SDK links the root module, which its users do not fetch")
	}
}

func TestOnlyTheProverAndLibkrunsHostLoadNativeCode(t *testing.T) {
	for _, program := range goTool(t, "list", module+"cmd/...") {
		if program = strings.TrimPrefix(program, module); program != "cmd/openshell-prover" && program != "cmd/openshell-vm-libkrun" {
			forbid(t, program, "it would need glibc's loader, and share Z3's crashes", purego, module+"prover-svc")
		}
	}
	forbid(t, "cmd/openshell-vm-libkrun", "a guest that breaks out lands in it", "google.golang.org/grpc", module+"prover-svc")
}

func TestOnlyItsOwnDriverLinksAnEnginesClient(t *testing.T) {
	for _, program := range goTool(t, "list", module+"cmd/...") {
		if program = strings.TrimPrefix(program, module); program != "cmd/openshell-driver-docker" && program != "cmd/openshell-driver-podman" {
			forbid(t, program, "it is not that engine's driver", "github.com/moby/moby/client")
		}
		if program != "cmd/openshell-driver-kubernetes" && program != "cmd/openshell-chart-setup" {
			forbid(t, program, "it does not talk to a cluster", "k8s.io/client-go")
		}
	}
	forbid(t, "cmd/openshell-driver-kubernetes", "the client of every API takes minutes to compile", "k8s.io/client-go/informers", "k8s.io/client-go/discovery")
	forbid(t, "cmd/openshell-driver-local", "it runs at every start of a sandbox", "google.golang.org/grpc", "github.com/google/go-containerregistry")
}

// Whatever can be imported must be kept working for ever, so a new package belongs under internal/ unless it is meant for others.
func TestOnlyListedPackagesCanBeImported(t *testing.T) {
	meantForOthers := strings.Fields("drivers/conformance policy policy/gate policy/pattern policy/suite providers sdk/go")
	entryPoints := strings.Fields(`audit cli credstore gateway prover-svc sandbox supervisor drivers/docker drivers/kubernetes
		drivers/local drivers/local/stage drivers/podman drivers/vm drivers/vm/guest drivers/vm/libkrun`)
	for _, path := range goTool(t, "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, module+"...") {
		path = strings.TrimPrefix(path, module)
		if !strings.Contains("/"+path, "/internal/") && !strings.HasPrefix(path, "proto/") && !slices.Contains(slices.Concat(meantForOthers, entryPoints), path) {
			t.Errorf("%s can be imported from outside", path)
		}
	}
}

func TestRuntimeIsStatic(t *testing.T) {
	program := filepath.Join(t.TempDir(), "openshell-sandbox")
	goTool(t, "build", "-o", program, module+"cmd/openshell-sandbox")
	file, err := elf.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("it needs a dynamic loader, which an image may lack")
	}
}
