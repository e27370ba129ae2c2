package engine

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/api/types/network"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/drivers/internal/layout"
	"github.com/openshell/openshell/drivers/internal/program"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// What needs an engine is in e2e, where `make test-engines` runs it on real ones.

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFlawedContainerIsRefused(t *testing.T) {
	c := &connection{title: "Docker"}
	s := &sandbox{driver: &Driver{}, uid: "u"}
	b := &blueprint{image: &contents{}, limits: limits{250, 64 << 20, 100}}
	asked := s.workloadOptions(c, b)
	type found = container.InspectResponse
	for want, spoil := range map[string]func(*found){
		"":                    func(*found) {},
		"a network, ":         func(f *found) { f.HostConfig.NetworkMode = "bridge" },
		"a network":           func(f *found) { f.NetworkSettings.Networks["bridge"] = nil },
		"the user root":       func(f *found) { f.Config.User = "root" },
		"capabilities, ":      func(f *found) { f.HostConfig.Privileged = true },
		"capabilities":        func(f *found) { f.HostConfig.CapAdd = []string{"NET_ADMIN"} },
		"gain privileges":     func(f *found) { f.HostConfig.SecurityOpt = nil },
		"a way to gain":       func(f *found) { f.HostConfig.SecurityOpt = []string{"no-new-privileges:false"} },
		"for at /docker.sock": func(f *found) { f.Mounts = []container.MountPoint{{Destination: "/docker.sock"}} },
		"for at /etc/hosts":   func(f *found) { f.Mounts = []container.MountPoint{{Destination: "/etc/hosts", RW: true}} },
		"a device":            func(f *found) { f.HostConfig.Devices = []container.DeviceMapping{{}} },
		"no seccomp":          func(f *found) { f.HostConfig.SecurityOpt = []string{"no-new-privileges", "seccomp=unconfined"} },
		"another's":           func(f *found) { f.HostConfig.PidMode = "host" },
		"other limits":        func(f *found) { f.HostConfig.Memory = 0 },
		"limits than were":    func(f *found) { f.HostConfig.PidsLimit = nil },
	} {
		again := s.workloadOptions(c, b)
		f := &found{Config: again.Config, HostConfig: again.HostConfig, NetworkSettings: &container.NetworkSettings{Networks: map[string]*network.EndpointSettings{"none": nil}}}
		spoil(f)
		if evidence, err := c.checkFence(f, asked, nil); (err == nil) != (want == "") || (evidence == nil) != (err != nil) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %q, got %q and %v", want, evidence, err)
		}
	}
}

func TestGuardsBecomeBindMounts(t *testing.T) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	for _, dir := range []string{"a/state", "src/bin", "src/.git"} {
		check(t, os.MkdirAll(filepath.Join(home, dir), 0o755))
	}
	check(t, os.WriteFile(home+"/engine.sock", nil, 0o600))
	plan := func(hidden ...string) (described []string, err error) {
		files, err := layout.Build(layout.Request{
			OwnRoot: true, ProgramDir: home + "/src/bin", Hidden: hidden,
			Mounts: []layout.Mount{{HostPath: home, Path: "/h", Writable: true}, {HostPath: home + "/src/.git", Path: "/h/src/.git"}},
		})
		check(t, err)
		v, err := translate(files.Steps)
		for _, b := range v.Binds {
			described = append(described, fmt.Sprint(b.Path, "<", strings.Replace(b.Source, home, "~", 1), " ", b.Writable, " ", b.Folder))
		}
		slices.Sort(described)
		return described, err
	}
	got, err := plan(home+"/a/state", home+"/engine.sock")
	if want := []string{
		"/h/a/state< false true", "/h/a<~/a true true", "/h/engine.sock< false false", "/h/src/.git<~/src/.git false true",
		"/h/src/bin<~/src/bin false true", "/h/src<~/src true true", "/h<~ true true",
	}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	check(t, os.Symlink("a", home+"/link"))
	if _, err := plan(home + "/link/state"); !strings.Contains(fmt.Sprint(err), "link is a symlink") {
		t.Errorf("a symlink on the way to the state, which the workload could replace: %v", err)
	}
}

func TestFilesystemsBelowAReadOnlyMountAreReadOnly(t *testing.T) {
	v, err := translate([]layout.Step{{Op: layout.Bind, Source: "/", Path: "/host"}, {Op: layout.Cover, Path: "/host/dev"}})
	check(t, err)
	if !slices.Contains(v.Binds, bind{Source: "/proc", Path: "/host/proc", Folder: true}) ||
		slices.ContainsFunc(v.Binds, func(b bind) bool { return b.Writable || within(b.Source, "/dev") }) {
		t.Errorf("got %+v", v.Binds)
	}
}

func TestWithoutLandlockForSocketsNoMountShowsAnEngines(t *testing.T) {
	sockets := []string{"/run/docker.sock"}
	for source, refused := range map[string]bool{"/": true, "/run": true, "/run/media": false} {
		if err := refuseSockets([]layout.Step{{Op: layout.Bind, Source: source}}, sockets); (err != nil) != refused {
			t.Errorf("%s: %v", source, err)
		}
	}
}

func TestFailureInTheCourseOfAReplyIsOne(t *testing.T) {
	for reply, want := range map[string]string{
		`{"status":"a"}{"status":"b"}`:                      "<nil>",
		`{"status":"a"} {"errorDetail":{"message":"full"}}`: "full",
		`{"error":"denied"}`:                                "denied",
		`{"status":"cut sh`:                                 "unexpected EOF",
	} {
		if err := readMessages(strings.NewReader(reply), func(jsonstream.Message) {}); fmt.Sprint(err) != want {
			t.Errorf("%s: got %v", reply, err)
		}
	}
}

// firstFormat is a record as the first release wrote it.
const firstFormat = `{"version":1,"generation":3,"stage":"running","engine":"unix:///e.sock","store":"/data","container":"c1","shape":"s","sources":{"/a":"/b"},` +
	`"limits":{"cpu_millis":250,"memory_bytes":67108864,"processes":100},"evidence":["seen"],"details":{"runtime_pid":"7"},"message":"m","deleting":true,"damaged":true}`

func TestRecordsOutlastTheDriverAndTheEngine(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("DOCKER_HOST", "unix://"+dir+"/absent.sock")
	store := func(uid, text string) {
		check(t, os.MkdirAll(filepath.Join(dir, sandboxesDir, uid), 0o700))
		check(t, os.WriteFile(filepath.Join(dir, sandboxesDir, uid, recordFile), []byte(text), 0o600))
	}
	open := func() (*Driver, error) {
		return New(t.Context(), "docker", program.Settings{StateDir: dir, Logger: slog.New(slog.DiscardHandler)})
	}
	store("whole", firstFormat)
	store("torn", firstFormat[:40])
	d, err := open()
	check(t, err)
	defer d.Close()
	if again, _ := json.Marshal(d.sandboxes.byUID["whole"].record); string(again) != firstFormat {
		t.Errorf("it was read as %s", again)
	}
	listed := d.feed.List().GetInstances()
	if len(listed) != 2 || listed[0].GetRunning() || !listed[1].GetRunning() || listed[1].GetGeneration() != 3 {
		t.Errorf("it lists %v", listed)
	}
	// The containers may well be there, so the record must stay.
	_, err = d.DeleteSandbox(t.Context(), &driverv1.DeleteSandboxRequest{Uid: "whole"})
	if status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "absent.sock") || len(d.feed.List().GetInstances()) != 2 {
		t.Errorf("a delete without the engine: %v", err)
	}

	store("newer", `{"version":2,"stage":{}}`)
	if _, err := open(); !strings.Contains(fmt.Sprint(err), "newer OpenShell") {
		t.Errorf("got %v", err)
	}
}
