package testbed_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/openshell/openshell/e2e/internal/testbed"
	"github.com/openshell/openshell/e2e/internal/testnet"
)

func TestMain(m *testing.M) {
	if os.Getenv(testbed.ToolsVariable) != "" {
		if inside, status := testnet.Enter(); !inside {
			os.Exit(status)
		}
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func docker(t *testing.T, e *testbed.Engine, args ...string) string {
	t.Helper()
	var complaint strings.Builder
	cmd := e.Docker(t.Context(), args...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("docker %v: %v: %s", args, err, &complaint)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

// wantRun checks what a script prints in a container.
func wantRun(t *testing.T, e *testbed.Engine, flags, script, want string) {
	t.Helper()
	args := slices.Concat([]string{"run", "--rm"}, strings.Fields(flags), []string{testbed.BaseImage, "sh", "-c", script})
	if got := docker(t, e, args...); got != want {
		t.Errorf("with %q, %q printed %q, want %q", flags, script, got, want)
	}
}

func TestEngines(t *testing.T) {
	if testnet.Outside() {
		t.Skip(testbed.ToolsVariable + " is not set")
	}
	network, err := testnet.Start()
	must(t, err)
	defer network.Close()
	must(t, network.Serve("web.test", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })))
	registry, err := testbed.StartRegistry("user", "secret")
	must(t, err)
	defer func() { must(t, registry.Close()) }()

	// Each stays up while the next is checked.
	for _, kind := range []testbed.Kind{testbed.Docker, testbed.Podman, testbed.PodmanRootless} {
		e, err := testbed.Start(kind)
		must(t, err)
		defer func() { must(t, e.Close()) }()
		must(t, e.ImportBase(t.Context()))
		t.Logf("%s %s", kind, e.Version)
		t.Run(string(kind), func(t *testing.T) {
			t.Run("networks", func(t *testing.T) { checkNetworks(t, e) })
			t.Run("mounts", func(t *testing.T) { checkMounts(t, e) })
			t.Run("limits", func(t *testing.T) { checkLimits(t, e) })
			t.Run("registry", func(t *testing.T) { checkRegistry(t, e, registry) })
			t.Run("holdings", func(t *testing.T) { checkHoldings(t, e) })
		})
	}
}

func checkNetworks(t *testing.T, e *testbed.Engine) {
	for _, flags := range []string{"", "--network bridge", "--network host"} {
		wantRun(t, e, flags, "timeout 10 wget -qO- http://web.test", "hello")
	}
	wantRun(t, e, "--network none --init", "ls /sys/class/net", "lo")
}

func checkMounts(t *testing.T, e *testbed.Engine) {
	dir, err := e.TempDir()
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o644))
	exposed, err := testbed.Expose(dir)
	must(t, err)
	wantRun(t, e, "--network none -v "+dir+":/a -v "+exposed+":/b", "echo /a/* /b/*", "/a/file /b/file")
}

func checkLimits(t *testing.T, e *testbed.Engine) {
	if e.Kind == testbed.PodmanRootless {
		t.Skip("needs cgroup v2")
	}
	wantRun(t, e, "--network none --memory 64m --cpus 0.5 --pids-limit 50",
		"cd /sys/fs/cgroup; cat memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us pids/pids.max", "67108864 50000 50")
}

func checkRegistry(t *testing.T, e *testbed.Engine, registry *testbed.Registry) {
	image := registry.Address + "/" + string(e.Kind) + ":1"
	docker(t, e, "tag", testbed.BaseImage, image)
	// Podman would answer `docker login` by trying HTTPS only.
	config, err := e.TempDir()
	must(t, err)
	login := fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, registry.Address, base64.StdEncoding.EncodeToString([]byte("user:secret")))
	must(t, os.WriteFile(filepath.Join(config, "config.json"), login, 0o644))
	docker(t, e, "--config", config, "push", image)
	docker(t, e, "rmi", image)
	docker(t, e, "--config", config, "pull", image)
	if e.Docker(t.Context(), "pull", image).Run() == nil {
		t.Error("pulled without a login")
	}
}

// checkHoldings leaves a container running, for Close to deal with.
func checkHoldings(t *testing.T, e *testbed.Engine) {
	docker(t, e, "network", "create", "net")
	docker(t, e, "run", "--detach", "--init", "--name", "kept", "--network", "net", "-v", "data:/data", testbed.BaseImage, "sleep", "inf")
	must(t, e.Restart())
	held, err := e.Holdings(t.Context())
	must(t, err)
	if want := []string{"container kept", "network net", "volume data"}; !slices.Equal(held, want) {
		t.Errorf("holdings are %q, want %q", held, want)
	}

	docker(t, e, "start", "kept")
	own, err := os.ReadFile("/proc/self/cgroup")
	must(t, err)
	theirs, err := os.ReadFile("/proc/" + docker(t, e, "inspect", "--format", "{{.State.Pid}}", "kept") + "/cgroup")
	must(t, err)
	for group := range strings.FieldsSeq(string(own)) {
		if !strings.Contains(string(theirs), strings.TrimSuffix(group, "/")+"/openshell-bed") {
			t.Errorf("the container is not below %s:\n%s", group, theirs)
		}
	}
}
