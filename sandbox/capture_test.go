package sandbox_test

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/sandbox/internal/rig"
)

func chain(attempt *runtimev1.ConnectAttempt) string {
	var paths []string
	for _, executable := range attempt.GetExecutables() {
		paths = append(paths, string(executable.GetPath()))
	}
	return strings.Join(paths, " ")
}

func realPath(t *testing.T, program string) string {
	return rig.Must(filepath.EvalSymlinks("/usr/bin/" + program))(t)
}

func TestRealClientsAreCaptured(t *testing.T) {
	const url = "http://service.example.com/"
	for program, args := range map[string][]string{
		"curl":    {"-sS", url},
		"python3": {"-c", `import urllib.request as r; print(r.urlopen("` + url + `").read().decode())`},
		"node":    {"-e", `fetch("` + url + `").then(r => r.text()).then(console.log)`},
		"java":    {"-Xshare:auto", "-XX:TieredStopAtLevel=1", "/shared/Get.java"},
	} {
		t.Run(program, func(t *testing.T) {
			rig.Need(t, program)
			v := rig.Start(t, rig.Workload())
			rig.Check(t, os.WriteFile(filepath.Join(v.Shared, "Get.java"), []byte(`class Get { public static void main(String[] a) throws Exception {
				java.net.URI.create("`+url+`").toURL().openStream().transferTo(System.out); } }`), 0o644))
			equal(t, v.Run(append([]string{program}, args...)...), "hello")
			attempt := rig.Receive(t, v.Attempts)
			equal(t, fmt.Sprintf("%d:%d", attempt.GetAddress(), attempt.GetPort()), "[203 0 113 7]:80")
			equal(t, chain(attempt), realPath(t, program))
			equal(t, [32]byte(attempt.GetExecutables()[0].GetSha256()), sha256.Sum256(rig.Must(os.ReadFile(chain(attempt)))(t)))
		})
	}
}

func TestVerdictsBecomeErrors(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	equal(t, v.Python(`print(*(outcome(socket.socket().connect, ("203.0.113.7", port)) for port in (7, 81, 82, 83)))`), "ok EACCES EAGAIN EHOSTUNREACH")
}

func TestLoopbackStaysInsideAndUDPGoesNowhere(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	equal(t, v.Python(`
server = socket.create_server(("", 0)); port = server.getsockname()[1]
for host in "127.0.0.1", "127.9.9.9", "0.0.0.0", "::ffff:127.0.0.1": socket.create_connection((host, port))
udp = socket.socket(type=socket.SOCK_DGRAM)
print(outcome(socket.create_connection, ("::", 1)), outcome(udp.connect, ("203.0.113.7", 7)), outcome(udp.sendto, b"x", ("203.0.113.7", 53)))`),
		"ECONNREFUSED ENETUNREACH ENETUNREACH")
	equal(t, len(v.Attempts), 0)
}

func TestCapturedSocketsBehaveAsUsual(t *testing.T) {
	const prelude = `
import select
there = ("203.0.113.7", 7)
def echoes(s): s.sendall(b"x"); assert s.recv(1) == b"x"
s = socket.socket()
`
	for name, script := range map[string]string{
		"peer name":      `s.connect(there); assert s.getpeername() == there; assert outcome(s.connect, there) == "EISCONN"`,
		"IPv6":           `s = socket.socket(socket.AF_INET6); s.setsockopt(41, socket.IPV6_V6ONLY, 1); s.connect(("2001:db8::1", 7)); echoes(s); assert s.getpeername()[0] == "2001:db8::1"`,
		"options":        `s.setsockopt(6, socket.TCP_NODELAY, 1); s.setsockopt(6, 30, 1); s.bind(("", 4000)); s.connect(there); echoes(s); assert s.getsockopt(6, socket.TCP_NODELAY) and s.getsockname()[1] == 4000`,
		"epoll first":    `s.setblocking(False); e = select.epoll(); e.register(s, select.EPOLLIN); s.connect(there); s.send(b"x"); assert e.poll(); assert not os.get_blocking(s.fileno())`,
		"half-close":     `s.connect(there); s.send(b"x"); s.shutdown(socket.SHUT_WR); assert s.makefile().read() == "x"`,
		"after a denial": `assert outcome(s.connect, (there[0], 81)) == "EACCES"; s.connect(there); echoes(s); assert s.getpeername() == there and not s.get_inheritable()`,
		"moved by dup":   `t = s.dup(); s.close(); s = socket.socket(); t.settimeout(60); t.connect(there); echoes(t); assert not os.get_blocking(t.fileno())`,
		"free port":      `t = socket.socket(); s.bind(("", 4000)); s.close(); t.bind(("", 4000)); t.listen(); t.close(); socket.socket().bind(("", 4000))`,
		"non-dumpable":   `assert libc.prctl(4, 0, 0, 0, 0) == 0; s.connect(there); echoes(s)`,
		"stalled":        `s.setsockopt(0, 21, 255); assert outcome(s.connect, there) == "ETIMEDOUT"; echoes(socket.create_connection(there))`,
		"bad address":    `assert outcome(raw, ` + strconv.Itoa(unix.SYS_CONNECT) + `, s.fileno(), 1, 16) == "EFAULT"`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.Start(t, rig.Workload()).Python(prelude + script)
		})
	}
}

func TestAbandonedSocketsAreReleased(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	v.Python(`for _ in range(12): batch = [socket.socket() for _ in range(500)]`)
	rig.Until(t, "only the name server's socket is left", func() bool {
		return strings.Contains(v.Bash(`awk '/^sockets:/ {print ($3 < 10 ? "few" : "many")}' /proc/net/sockstat`), "few")
	})
}

func TestThousandsOfConnections(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	v.Run(rig.ToolsDir+"/flood", "service.example.com:7", "2000")
	equal(t, len(v.Attempts), 2000)
}

func TestUnansweredConnectDelaysNoOther(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	held := v.Exec(rig.Shell(`exec 3<>/dev/tcp/203.0.113.7/84`))
	equal(t, rig.Receive(t, v.Attempts).GetPid(), held.Started.GetPid())
	equal(t, v.Bash(`exec 3<>/dev/tcp/203.0.113.7/7; echo through`), "through")
	held.Signal(int32(unix.SIGKILL))
	equal(t, held.Wait().GetCode(), 137)
}

func TestDNSOverTCPAndBadQueries(t *testing.T) {
	equal(t, rig.Start(t, rig.Workload()).Python(`
at, query = ("127.0.0.53", 53), b"id\1\0\0\1\0\0\0\0\0\0\1a\0\0\1\0\1"
udp = socket.socket(type=socket.SOCK_DGRAM)
for message in b"", b"junk", b"no" + query[2:] + bytes(5000), query: udp.sendto(message, at)
print(udp.recv(512)[:2])
tcp = socket.create_connection(at); replies = tcp.makefile("rb")
tcp.sendall(2 * (bytes([0, len(query)]) + query) + b"\xff\xff")
for _ in 1, 2: print(socket.inet_ntoa(replies.read(replies.read(2)[1])[-4:]))
print(replies.read(), outcome(socket.socket(type=socket.SOCK_DGRAM).bind, at))`), "b'id'\n203.0.113.7\n203.0.113.7\nb'' EADDRINUSE")
}

const bashConnects = `: 3<>/dev/tcp/203.0.113.7/7`

func TestCallerIsNamedWithItsAncestors(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	bash := realPath(t, "bash")
	v.Bash(`ln -s /usr/bin/bash link; timeout 60 bash -c 'exec -a /usr/bin/curl ./link -c "` + bashConnects + `"'; true`)
	equal(t, chain(rig.Receive(t, v.Attempts)), bash+" "+realPath(t, "timeout")+" "+bash)

	v.Bash(`f() { if (($1)); then (f $(($1 - 1)); true); else ` + bashConnects + `; fi; }; f 80`)
	equal(t, len(rig.Receive(t, v.Attempts).GetExecutables()), 65)

	// The first thread exits, and with it goes /proc/PID/exe.
	v.Python(`
import threading, subprocess
def late():
    while os.path.exists("/proc/self/exe"): pass
    socket.socket().connect(("203.0.113.7", 7)); subprocess.run(["bash", "-c", "` + bashConnects + `"]); os._exit(0)
threading.Thread(target=late).start(); libc.syscall(` + strconv.Itoa(unix.SYS_EXIT) + `, 0)`)
	equal(t, chain(rig.Receive(t, v.Attempts)), realPath(t, "python3"))
	equal(t, chain(rig.Receive(t, v.Attempts)), bash+" "+realPath(t, "python3"))
}

func TestReplacedExecutableHasAnotherHash(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	run := func(path, first string) (string, [32]byte) {
		v.Run(path, "-c", first+bashConnects)
		executable := rig.Receive(t, v.Attempts).GetExecutables()[0]
		return string(executable.GetPath()), [32]byte(executable.GetSha256())
	}
	onDisk := func() string { return v.Bash(`sha256sum </tmp/tool | cut -c-64`) }
	v.Bash(`cp /usr/bin/bash /tmp/tool; cp /tmp/tool '/tmp/other (deleted)'`)
	_, original := run("/tmp/tool", "")
	path, sum := run("/tmp/tool", `cp /tmp/tool /tmp/new; echo x >>/tmp/new; mv /tmp/new /tmp/tool; `)
	equal(t, path, "/tmp/tool")
	equal(t, sum, original)
	_, sum = run("/tmp/tool", "")
	equal(t, hex.EncodeToString(sum[:]), onDisk())

	// On tmpfs, this changes the content and none of the times.
	v.Python(`import mmap; m = mmap.mmap(os.open("/tmp/tool", os.O_RDWR), 0); m[-1] += 1`)
	_, sum = run("/tmp/tool", "")
	equal(t, hex.EncodeToString(sum[:]), onDisk())

	path, _ = run("/tmp/other (deleted)", "")
	equal(t, path, "/tmp/other (deleted)")
}

// The test supervisor allows even this attempt.
func TestUnnamedCallerIsDenied(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	v.Bash(`cp /usr/bin/bash /tmp/hidden; chmod 111 /tmp/hidden`)
	p := v.Exec(&processv1.Command{Argv: []string{"/tmp/hidden", "-c", bashConnects + `; bash -c '` + bashConnects + `'; exit`}})
	equal(t, p.Wait().GetCode(), 1)
	contains(t, p.Stderr.String(), "Network is unreachable")
	contains(t, p.Stderr.String(), "Permission denied")
	contains(t, rig.Receive(t, v.Attempts).GetIdentityError(), "ancestor")
}
