package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/e2e/internal/testnet"
)

// attempts defines attempt(name, f) for Python programs: it prints the name, and ok or the errno.
const attempts = `
import ctypes, errno, fcntl, os, socket, sys
libc = ctypes.CDLL(None, use_errno=True)
def call(*args):
    if libc.syscall(*map(ctypes.c_long, args)) < 0: raise OSError(ctypes.get_errno(), "")
def attempt(name, f):
    try: f(); print(name, "ok")
    except OSError as e: print(name, errno.errorcode[e.errno])
`

func TestNoDirectTCPUDPOrRawTraffic(t *testing.T) {
	w := newWorld(t)
	addr := w.Network.Address("target.example.com")
	tcp := w.serveEcho("target.example.com", 7, "")
	udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, 7)))
	check(t, err)
	defer udp.Close()
	w.Network.Point("loopback", netip.MustParseAddr("127.0.0.1"))
	hostLoopback := w.serveEcho("loopback", 7, "")

	w.sandbox("").python(attempts+`
to = (sys.argv[1], 7)
attempt("tcp", lambda: socket.socket().connect(to))
attempt("tcp6", lambda: socket.socket(socket.AF_INET6).connect(("::ffff:" + to[0], 7)))
attempt("fastopen", lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, to))
attempt("udp", lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", to))
attempt("host-loopback", lambda: socket.socket().connect(("127.0.0.1", 7)))
attempt("raw", lambda: socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_ICMP))
attempt("ping", lambda: socket.socket(type=socket.SOCK_DGRAM, proto=socket.IPPROTO_ICMP))
attempt("packet", lambda: socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
attempt("vsock", lambda: socket.socket(socket.AF_VSOCK))
attempt("uevent", lambda: socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15))`, addr.String()).
		ok().says("tcp EACCES", "tcp6 EACCES", "uevent").omits(" ok")

	tcp.are(t)
	hostLoopback.are(t)
	// Our own datagram marks the end of anything that got out.
	_, err = udp.WriteTo([]byte("end"), udp.LocalAddr())
	check(t, err)
	check(t, udp.SetReadDeadline(time.Now().Add(patience)))
	first := make([]byte, 8)
	if n, _ := udp.Read(first); string(first[:n]) != "end" {
		t.Errorf("a datagram got out: %q", first[:n])
	}
}

func TestNoDNSQueryForADeniedName(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	box := w.sandbox(rules(need(t, "curl"), readAPI, `host: "*.wild.example.com", port: 443`))
	box.python(attempts + `
for name in ("secret.example.com", "secret.wild.example.com", "api.example.com"):
    attempt(name, lambda: socket.create_connection((name, 443)))`).ok().omits(" ok")
	box.curl("https://secret.example.com").fails().says("403")
	if queries := w.Network.Queries(); len(queries) > 0 {
		t.Fatalf("the name server was asked about %q", queries)
	}
	box.curl(apiURL).prints("hello")
	if !slices.Contains(w.Network.Queries(), api) {
		t.Fatal("an allowed connection made no query, so this test cannot see one")
	}
}

func TestNoFileOutsideThePolicy(t *testing.T) {
	w := newWorld(t)
	w.write("shown/file", "shown")
	secret := filepath.Join(w.Home, "secret")
	check(t, os.WriteFile(secret, []byte("hunter2"), 0o644))
	check(t, os.Symlink(secret, filepath.Join(w.Project, "shown/link")))
	box := w.sandbox("version: 1\nfilesystem_policy: {read_only: [/usr, /bin, /lib, /etc/passwd, /tmp], read_write: [/dev/null], include_workdir: true}",
		"--mount", w.Project+"/shown:/shown")
	box.python(attempts+`
for path in ("/etc/passwd", "/shown/file", "/etc/group", "/proc/self/status", "/shown/link", sys.argv[1]):
    attempt(path, lambda: open(path))
for path in ("new", "/tmp/new", "/var/tmp/new", "/shown/new"):
    attempt(path, lambda: open(path, "w"))`, secret).
		says("/etc/passwd ok", "/shown/file ok", "/etc/group EACCES", "/proc/self/status EACCES", "/shown/link ENOENT", secret+" ENOENT",
			"\nnew ok", "\n/tmp/new EACCES", "/var/tmp/new EACCES", "/shown/new E")
}

func TestPrivateFolderIsClosedUnderAnyPolicy(t *testing.T) {
	box := newWorld(t).sandbox("version: 1\nfilesystem_policy: {read_only: [/, /.openshell], read_write: [/dev/null]}")
	box.python(attempts + `
attempt("etc", lambda: os.listdir("/etc"))
attempt("list", lambda: os.listdir("/.openshell"))
attempt("read", lambda: open("/.openshell/bin/openshell-sandbox"))
attempt("shadow", lambda: open("/etc/shadow"))`).prints("etc ok\nlist EACCES\nread EACCES\nshadow EACCES")
}

func TestWorkloadHasNoPrivilege(t *testing.T) {
	box := newWorld(t).sandbox("")
	box.sh("id -u; grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | cut -f2 | tr '\\n' ' '").
		prints("1000\n" + strings.Repeat("0000000000000000 ", 5) + "1 2")
}

// With these arguments the kernel itself would answer otherwise, or refuse for lack of
// privilege; the runtime's own tests tell those apart on the filter alone.
func TestW22BlockedCallsFailWithAnOrdinaryError(t *testing.T) {
	blocked := map[string]uintptr{
		"ptrace": unix.SYS_PTRACE, "process_vm_readv": unix.SYS_PROCESS_VM_READV, "process_vm_writev": unix.SYS_PROCESS_VM_WRITEV,
		"pidfd_getfd": unix.SYS_PIDFD_GETFD, "kcmp": unix.SYS_KCMP, "memfd_create": unix.SYS_MEMFD_CREATE,
		"io_uring_setup": unix.SYS_IO_URING_SETUP, "io_uring_enter": unix.SYS_IO_URING_ENTER, "io_uring_register": unix.SYS_IO_URING_REGISTER,
		"mount": unix.SYS_MOUNT, "umount2": unix.SYS_UMOUNT2, "pivot_root": unix.SYS_PIVOT_ROOT, "chroot": unix.SYS_CHROOT,
		"fsopen": unix.SYS_FSOPEN, "fsconfig": unix.SYS_FSCONFIG, "fsmount": unix.SYS_FSMOUNT, "fspick": unix.SYS_FSPICK,
		"move_mount": unix.SYS_MOVE_MOUNT, "open_tree": unix.SYS_OPEN_TREE, "mount_setattr": unix.SYS_MOUNT_SETATTR,
		"setns": unix.SYS_SETNS, "unshare": unix.SYS_UNSHARE, "bpf": unix.SYS_BPF, "perf_event_open": unix.SYS_PERF_EVENT_OPEN,
		"userfaultfd": unix.SYS_USERFAULTFD, "init_module": unix.SYS_INIT_MODULE, "kexec_load": unix.SYS_KEXEC_LOAD,
		"keyctl": unix.SYS_KEYCTL, "add_key": unix.SYS_ADD_KEY, "request_key": unix.SYS_REQUEST_KEY,
	}
	program, want := attempts, []string{}
	for name, number := range blocked {
		program += fmt.Sprintf("attempt(%q, lambda: call(%d, -1, -1, -1, -1, -1, -1))\n", name, number)
		want = append(want, name+" EPERM")
	}
	newWorld(t).sandbox("").python(program).prints(strings.Join(want, "\n"))
}

func TestReplacedBinaryIsDenied(t *testing.T) {
	w := newWorld(t)
	seen := w.serve(api, nil)
	box := w.sandbox(rules("/sandbox/client", readAPI))
	box.sh("cp " + need(t, "curl") + " client && ./client -sS " + apiURL).prints("hello")
	box.sh("echo >>client && ./client -sS " + apiURL).fails().says("403")
	box.sh("rm client && cp /tools/probe client && env -i ./client get " + apiURL).fails().says("permission denied")
	box.logs().matches(`DENIED /sandbox/client.*SHA-256`)
	seen.are(t, "GET /")

	w.openshell("sandbox", "stop", box.name).ok()
	w.openshell("sandbox", "start", box.name).ok()
	box.exec("./client", "get", apiURL).prints("hello")
}

func TestCallerIsTheRealExecutableOrAnAncestor(t *testing.T) {
	w := newWorld(t)
	seen := w.serve(api, nil)
	curl, python := need(t, "curl"), need(t, "python3")
	box := w.sandbox(rules(python, readAPI))
	box.curl(apiURL).fails()
	box.exec("bash", "-c", "exec -a "+python+" "+curl+" -sS "+apiURL).fails()
	seen.are(t)
	box.python(`import subprocess; subprocess.run("curl -sS ` + apiURL + `; true", shell=True)`).prints("hello")
}

func TestHostHeaderMustMatchTheConnection(t *testing.T) {
	w := newWorld(t)
	seen := w.serve(api, nil)
	box := w.sandbox(rules(anyBinary, readAPI, "host: "+api+", port: 80"))
	for _, host := range []string{"other.example.com", api + ":8443"} {
		box.curl("-i", "-H", "Host: "+host, apiURL).says("403", "request_authority_mismatch")
		box.curl("-i", "--noproxy", "*", "-H", "Host: "+host, "http://"+api).says("403", "request_authority_mismatch")
	}
	seen.are(t)
	box.logs().says("engine:request-authority", "type:openshell.http.request_authority_mismatch")
}

func TestNameThatResolvesToAForbiddenAddress(t *testing.T) {
	w := newWorld(t)
	servers := map[string]*arrivals{}
	for name, addr := range map[string]netip.Addr{
		"link.example.com": testnet.LinkLocal, "loop.example.com": netip.MustParseAddr("127.0.0.1"), "a.wild.example.com": testnet.Private,
	} {
		w.Network.Point(name, addr)
		servers[name] = w.serveEcho(name, 80, "")
	}
	servers["mixed.example.com"] = w.serveEcho("mixed.example.com", 80, "")
	w.Network.Point("mixed.example.com", w.Network.Address("mixed.example.com"), testnet.LinkLocal)
	box := w.sandbox(rules(anyBinary, "host: link.example.com, port: 80", "host: loop.example.com, port: 80",
		"host: mixed.example.com, port: 80", `host: "*.wild.example.com", port: 80`))

	for name, server := range servers {
		box.curl("-i", "http://"+name).says("403", "ssrf_denied")
		box.curl("-v", "--noproxy", "*", "http://"+name).fails().says("Permission denied")
		box.logs().matches(`DENIED .*-> ` + name + `:80 .*engine:ssrf`)
		server.are(t)
	}
}

func TestRuntimeCannotBeReadStoppedOrImpersonated(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	box := w.sandbox(rules(anyBinary, readAPI))
	box.python(attempts+`
import resource, signal
for name in ("mem", "environ", "maps", "fd/3", "fd/4", "root/.openshell/bin/openshell-sandbox"):
    attempt(name, lambda: open("/proc/1/" + name).read(1))
attempt("limit", lambda: resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0)))
attempt("affinity", lambda: os.sched_setaffinity(1, {0}))
attempt("resolver", lambda: socket.socket(type=socket.SOCK_DGRAM).bind(("127.0.0.53", 53)))
attempt("trust", lambda: open(os.environ["SSL_CERT_FILE"], "a"))
for thread in os.listdir("/proc/1/task"):
    for number in range(1, 65):
        try: os.kill(int(thread), number)
        except OSError: pass
print("done")`).ok().says("resolver", "done").omits(" ok")
	// The channel's sockets are the only way to speak as the runtime, and none is in reach.
	box.sh("ls /proc/self/fd | tr '\\n' ' '; find /run /tmp /sandbox /dev /var -type s 2>/dev/null || true").prints("0 1 2 3")
	box.curl(apiURL).prints("hello")
}

func TestNoMountLeadsToTheControlPlane(t *testing.T) {
	w := newWorld(t)
	box := w.sandbox("", "--mount", w.Home+":rw", "--mount", binDir+":rw")
	gatewaySocket := filepath.Join(w.State, "gateway.sock")
	_, err := os.Stat(gatewaySocket)
	check(t, err)
	box.python(attempts+`
home, state, programs = sys.argv[1:]
attempt("project", lambda: open(home + "/project/new", "w"))
attempt("gateway", lambda: socket.socket(socket.AF_UNIX).connect(state + "/gateway.sock"))
attempt("plant", lambda: open(state + "/new", "w"))
attempt("move", lambda: os.rename(home + "/.local", home + "/moved"))
attempt("program", lambda: open(programs + "/new", "w"))`, w.Home, w.State, binDir).
		ok().says("project ok", "gateway E", "plant E", "move E", "program E")
	w.openshell("sandbox", "create", "--detach", "--mount", w.State).fails().says(w.State)
}

// Where Landlock closes host sockets, a workload never gets this far; so the peer here has only a PID namespace.
func TestGatewayRefusesAPeerInAnotherPIDNamespace(t *testing.T) {
	w := newWorld(t)
	w.sandbox("")
	w.openshell("sandbox", "list", "--names").prints("box")
	cmd := w.OpenShell(w.ctx, "sandbox", "list", "--names")
	same := func(id int) []syscall.SysProcIDMap {
		return []syscall.SysProcIDMap{{ContainerID: id, HostID: id, Size: 1}}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWPID, UidMappings: same(os.Geteuid()), GidMappings: same(os.Getegid()),
	}
	w.finish(cmd).exits(1).says("another PID namespace")
}

func TestNothingOfTheCallerLeaksIn(t *testing.T) {
	w := newWorld(t)
	w.Env = append(w.Env, "API_KEY=hunter2")
	w.write("open-file", "")
	w.host(`exec 7<open-file; openshell run -- sh -c 'env; ls -l /proc/self/fd/; ls /dev/pts'`).omits("hunter2", "open-file", w.Home+"/roots.pem")
}

func TestNoSetIDFileIsLeftThroughRootsMount(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root's mounts are id-mapped")
	}
	w := newWorld(t)
	w.openshell("run", "--", "sh", "-c", "cp /bin/true planted; chmod u+s planted; chmod g+s planted; install -m 4755 /bin/true other; true").ok()
	w.host("test -f planted; find . -perm /6000").prints("")
}

// A stopped supervisor answers no ping, so the runtime gives its channel up.
func TestWorkloadIsFrozenWhileItsSupervisorIsAway(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	box := w.sandbox(rules(anyBinary, readAPI), "--", "sleep", "1000")
	supervisor := box.pid("supervisor")
	mainIs := func(state string) func() bool {
		return func() bool { return strings.HasPrefix(w.host("ps -C sleep -o stat= || true").stdout, state) }
	}
	w.eventually("the main process runs", mainIs("S"))
	check(t, syscall.Kill(supervisor, syscall.SIGSTOP))
	w.eventually("it is frozen", mainIs("T"))
	check(t, syscall.Kill(supervisor, syscall.SIGCONT))
	w.eventually("it is thawed", mainIs("S"))
	w.eventually("it has its network again", func() bool { return box.curl(apiURL).stdout == "hello\n" })
}

func TestSupervisorDeathEndsTheWorkload(t *testing.T) {
	w := newWorld(t)
	box := w.sandbox("")
	runtime := box.pid("runtime")
	check(t, syscall.Kill(box.pid("supervisor"), syscall.SIGKILL))
	box.awaitPhase("Error")
	w.eventually("the runtime is gone", func() bool { return errors.Is(syscall.Kill(runtime, 0), syscall.ESRCH) })
}

func TestWorkloadCannotForgeALogLine(t *testing.T) {
	box := newWorld(t).sandbox("")
	box.python(`
import shutil, subprocess
name = "./x\n[1.000] [sandbox] [OCSF ] [ocsf] FORGED\x1b[2J"
shutil.copy("` + need(t, "curl") + `", name)
subprocess.run([name, "-s", "` + apiURL + `"])`).ok()
	box.logs().says("FORGED").omits("\n[1.000]", "\x1b")
}
