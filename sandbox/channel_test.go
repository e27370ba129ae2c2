package sandbox_test

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/token"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/sandbox/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%v\nwant:\n%v", got, want)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q lacks %q", text, part)
	}
}

func refusal(t *testing.T, err error, code codes.Code, part string) {
	t.Helper()
	equal(t, status.Code(err), code)
	contains(t, status.Convert(err).Message(), part)
}

func usualSetup() *runtimev1.Setup { return &runtimev1.Setup{Workload: rig.Workload()} }

func awaitFile(t *testing.T, s *rig.Sandbox, name string) {
	t.Helper()
	rig.Until(t, name+" exists", func() bool {
		_, err := os.Stat(filepath.Join(s.Shared, name))
		return err == nil
	})
}

func TestFlawedFenceIsRefused(t *testing.T) {
	for flaw, cause := range map[rig.Flaw]string{
		rig.AsRoot:         "runs as root",
		rig.KeepCapability: "holds capabilities",
		rig.NotInit:        "as PID 1",
		rig.LoopbackDown:   "lo is down",
		rig.ExtraInterface: `"br0" is up`,
		rig.NoLandlock:     "Linux 6.2",
		rig.NoNotification: "Linux 5.19",
	} {
		t.Run(string(flaw), func(t *testing.T) {
			s := rig.Boot(t, rig.Options{Flaw: flaw, Impatient: true})
			_, err := s.Attach(usualSetup())
			refusal(t, err, codes.FailedPrecondition, cause)
			equal(t, s.Wait(), 1)
		})
	}
}

func TestStaleOrForeignTokenIsRefused(t *testing.T) {
	s := rig.Boot(t, rig.Options{})
	stale, foreign := rig.Subject, rig.Subject
	stale.Generation--
	foreign.SandboxUID = "sandbox-2"
	otherKey := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, ed25519.SeedSize))
	for _, signed := range []string{
		"",
		rig.Must(token.Sign(s.Key, token.Channel, stale))(t),
		rig.Must(token.Sign(s.Key, token.Channel, foreign))(t),
		rig.Must(token.Sign(s.Key, token.Session, rig.Subject))(t),
		rig.Must(token.Sign(otherKey, token.Channel, rig.Subject))(t),
	} {
		expectEveryMethodRefused(t, s, signed, "intruder", codes.Unauthenticated)
	}
	// None of them has pinned its instance.
	rig.Must(s.Attach(usualSetup()))(t)
}

func expectEveryMethodRefused(t *testing.T, s *rig.Sandbox, signed, instance string, code codes.Code) {
	t.Helper()
	ctx, client := s.Client(signed, instance)
	_, err := client.ResolvePaths(ctx, &runtimev1.ResolvePathsRequest{})
	equal(t, status.Code(err), code)
	_, err = rig.Must(client.Supervise(ctx))(t).Recv()
	equal(t, status.Code(err), code)
	_, err = rig.Must(client.Exec(ctx))(t).Recv()
	equal(t, status.Code(err), code)
}

func TestSecondSupervisorInstanceIsRefused(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	v.Drop()
	expectEveryMethodRefused(t, v.Sandbox, v.Token(), "second-instance", codes.PermissionDenied)
	expectEveryMethodRefused(t, v.Sandbox, v.Token(), "", codes.Unauthenticated)
	if _, err := v.Handoff("second-instance"); err == nil {
		t.Error("the handoff socket accepted another instance")
	}
	equal(t, rig.Must(v.Attach(usualSetup()))(t).Bash("echo back"), "back")
}

// Landlock stops this from ABI 9 on, and the check of the peer, which has a test of its own, before that.
func TestWorkloadCannotUseTheChannel(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	equal(t, v.Python(`
for kind, path in (socket.SOCK_STREAM, "/shared/unix"), (socket.SOCK_SEQPACKET, "/shared/unixpacket"):
    s = socket.socket(socket.AF_UNIX, kind)
    try:
        s.connect(path); s.send(b"`+rig.Instance+`"); print(s.recv(1))
    except OSError: print(b"")`), "b''\nb''")
}

func TestNewStreamReplacesTheOld(t *testing.T) {
	old := rig.Start(t, rig.Workload())
	ignored := usualSetup()
	ignored.Workload.Env = map[string]string{"LATER": "yes"}
	v := rig.Must(old.Attach(ignored))(t)
	equal(t, status.Code(rig.Receive(t, old.Ended)), codes.Aborted)
	equal(t, v.Bash(`exec 3<>/dev/tcp/203.0.113.7/7; echo ${LATER-no}`), "no")
}

// states maps each process of the sandbox, by name, to its state.
func states(v *rig.Supervisor) map[string]string {
	found := map[string]string{}
	parents := map[string]bool{strconv.Itoa(v.PID): true}
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for grew := true; grew; {
		grew = false
		for _, path := range paths {
			stat, _ := os.ReadFile(path)
			if f := strings.Fields(string(stat)); len(f) > 3 && parents[f[3]] && !parents[f[0]] {
				found[strings.Trim(f[1], "()")], parents[f[0]], grew = f[2], true, true
			}
		}
	}
	return found
}

func TestLostStreamFreezesAndReturnThaws(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	shell := v.Exec(&processv1.Command{Terminal: &processv1.Terminal{}})
	shell.Type("sleep 1000 &\n")
	rig.Until(t, "the job runs", func() bool { return states(v)["sleep"] == "S" })
	shell.Type("kill -STOP %1; sed s/^/got:/\n")
	waiting := v.Exec(&processv1.Command{Argv: []string{"dash", "-c", "curl -sv 203.0.113.7:84 2>&1; echo after; read line"}})
	rig.Receive(t, v.Attempts)
	rig.Until(t, "the jobs are in place", func() bool { s := states(v); return s["sleep"] == "T" && s["sed"] == "S" })

	v.Drop()
	rig.Until(t, "all is stopped", func() bool {
		s := states(v)
		return s["cat"] == "T" && s["bash"] == "T" && s["sed"] == "T" && s["dash"] == "T"
	})
	_, err := v.Open(&processv1.Input{Frame: &processv1.Input_Start{Start: rig.Shell("true")}})
	refusal(t, err, codes.Unavailable, "frozen")

	rig.Must(v.Attach(usualSetup()))(t)
	shell.Type("still in the foreground\n")
	shell.Expect("got:still in the foreground")
	equal(t, states(v)["sleep"], "T")
	waiting.Expect("after")
	contains(t, waiting.Stdout.String(), "Operation canceled")
}

func TestSelfThawedProcessHasNoNetwork(t *testing.T) {
	rig.Need(t, "python3")
	v := rig.Start(t, rig.Workload())
	p := v.Exec(&processv1.Command{Argv: []string{"python3", "-uc", `
import ctypes, errno, signal, socket, struct
signal.signal(signal.SIGCONT, lambda *_: None); signal.siginterrupt(signal.SIGCONT, False)
libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
assert libc.timer_create(1, struct.pack("qii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer)) == 0
assert libc.timer_settime(timer, 0, struct.pack("4q", 0, 10**8, 0, 10**8), None) == 0
print("armed"); input()
while socket.socket().connect_ex(("203.0.113.7", 7)) != errno.ECANCELED: pass`}})
	p.Expect("armed")
	v.Drop()
	p.Type("\n")
	equal(t, p.Wait().GetCode(), 0)
	equal(t, p.Stderr.String(), "")
}

func TestRuntimeGivesUpOnItsSupervisor(t *testing.T) {
	never := rig.Boot(t, rig.Options{Impatient: true})
	setup := usualSetup()
	setup.Workload.Main = rig.Shell(`trap 'echo >/shared/asked' TERM; echo >/shared/ready; while :; do read; done`)
	v := rig.Must(rig.Boot(t, rig.Options{Impatient: true}).Attach(setup))(t)
	awaitFile(t, v.Sandbox, "ready")
	v.Drop()
	equal(t, v.Wait(), 1)
	contains(t, v.Log(), "did not return")
	awaitFile(t, v.Sandbox, "asked")
	equal(t, never.Wait(), 1)
	contains(t, never.Log(), "no supervisor came")
}

func TestShutdownEndsAllAndReportsIt(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	equal(t, rig.Receive(t, v.Changes).GetName(), "cat")
	stubborn := v.Exec(rig.Shell(`trap '' HUP TERM; echo ready; read`))
	stubborn.Expect("ready")
	v.Shutdown(time.Second)
	equal(t, stubborn.Wait().GetCode(), 137)
	equal(t, rig.Receive(t, v.Ended), io.EOF)
	equal(t, v.Wait(), 0)
	close(v.Changes)
	var news []string
	for change := range v.Changes {
		news = append(news, fmt.Sprint(change.GetName(), " ", change.GetExit().GetCode()))
	}
	equal(t, strings.Join(news, ","), "bash 0,cat 143,bash 137")
}

func TestSecondShutdownCutsTheGraceShort(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	stubborn := v.Exec(rig.Shell(`trap 'echo asked' TERM; echo ready; while :; do read; done`))
	stubborn.Expect("ready")
	v.Shutdown(time.Hour)
	stubborn.Expect("asked")
	v.Shutdown(0)
	equal(t, stubborn.Wait().GetCode(), 137)
	equal(t, v.Wait(), 0)
}

func TestResolvePaths(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	v.Bash(`ln -s /data/file /tmp/link; ln -s /proc/1/fd/2 /tmp/log`)
	ctx, client := v.Client(v.Token(), rig.Instance)
	paths := []string{"/tmp/link", "/data/file", "/missing", "/tmp/log", "relative"}
	response := rig.Must(client.ResolvePaths(ctx, &runtimev1.ResolvePathsRequest{Paths: paths}))(t)
	equal(t, fmt.Sprint(response.GetRealPaths()), "map[/tmp/link:/data/file]")
	_, err := client.ResolvePaths(ctx, &runtimev1.ResolvePathsRequest{Paths: make([]string, 1025)})
	refusal(t, err, codes.InvalidArgument, "at most 1024")
}
