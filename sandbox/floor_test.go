package sandbox_test

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/sandbox/internal/rig"
)

type systemCall struct {
	number int
	// args are Python expressions. Those left out are zero.
	args string
}

func expectCalls(t *testing.T, v *rig.Supervisor, want string, calls ...systemCall) {
	t.Helper()
	var script strings.Builder
	for _, c := range calls {
		fmt.Fprintf(&script, "print(outcome(raw, %d, %s))\n", c.number, c.args)
	}
	got := strings.Fields(v.Python(script.String()))
	equal(t, len(got), len(calls))
	for i, outcome := range got {
		if outcome != want {
			t.Errorf("call %v: got %s, want %s", calls[i], outcome, want)
		}
	}
}

func call(number int, args ...any) systemCall {
	return systemCall{number, strings.Join(strings.Fields(fmt.Sprintln(args...)), ", ")}
}

// junk is ignored by the kernel in an int argument, and must be by the filter.
const junk = 1 << 40

func TestBlockedCalls(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	denied := []systemCall{
		call(unix.SYS_CLONE, unix.CLONE_NEWUSER|unix.CLONE_FS),
		call(unix.SYS_EXECVEAT, 0, 0, 0, 0, unix.AT_EMPTY_PATH),
		call(unix.SYS_SECCOMP, junk|unix.SECCOMP_SET_MODE_FILTER),
		call(unix.SYS_PRCTL, junk|unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER),
		call(unix.SYS_CLOSE_RANGE, 90, 99, unix.CLOSE_RANGE_UNSHARE),
		call(unix.SYS_FCNTL, 0, unix.F_SETSIG, int(unix.SIGKILL)),
		call(unix.SYS_FCNTL, 0, unix.F_SETOWN, 1),
		call(unix.SYS_FCNTL, 0, unix.F_SETOWN_EX),
		call(unix.SYS_IOCTL, 0, unix.TIOCSTI),
		call(unix.SYS_IOCTL, 0, junk|unix.TIOCSTI),
		call(unix.SYS_IOCTL, 0, unix.TIOCLINUX),
		call(unix.SYS_IOCTL, 0, unix.SIOCSPGRP),
		call(unix.SYS_KILL, junk|1),
		call(unix.SYS_TGKILL, 1, 1),
		call(unix.SYS_PRLIMIT64, 1),
		call(unix.SYS_SETPRIORITY, unix.PRIO_USER, 0, 19),
		call(unix.SYS_SOCKET, unix.AF_PACKET, unix.SOCK_RAW),
		call(unix.SYS_SOCKET, unix.AF_VSOCK, unix.SOCK_STREAM),
		call(unix.SYS_SOCKET, unix.AF_ALG, unix.SOCK_SEQPACKET),
		call(unix.SYS_SOCKET, unix.AF_BLUETOOTH, unix.SOCK_STREAM),
		call(unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_KOBJECT_UEVENT),
		call(unix.SYS_SOCKETPAIR, unix.AF_TIPC, unix.SOCK_STREAM),
	}
	for _, number := range []int{
		unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD, unix.SYS_PIDFD_SEND_SIGNAL,
		unix.SYS_KCMP, unix.SYS_PROCESS_MADVISE, unix.SYS_PROCESS_MRELEASE, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT,
		unix.SYS_CHROOT, unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOVE_MOUNT, unix.SYS_OPEN_TREE,
		unix.SYS_OPEN_TREE_ATTR, unix.SYS_MOUNT_SETATTR, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_SETNS, unix.SYS_UNSHARE, unix.SYS_BPF,
		unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_MEMFD_CREATE, unix.SYS_MEMFD_SECRET, unix.SYS_IO_URING_SETUP,
		unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER, unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE,
		unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD, unix.SYS_CAPSET, unix.SYS_SETGROUPS, unix.SYS_SETHOSTNAME,
		unix.SYS_SETDOMAINNAME, unix.SYS_IOPRIO_SET, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_SYSLOG,
	} {
		denied = append(denied, call(number))
	}
	expectCalls(t, v, "EPERM", denied...)
	expectCalls(t, v, "ENOSYS", call(unix.SYS_CLONE3), call(unix.SYS_PIDFD_OPEN))
	expectCalls(t, v, "EPROTONOSUPPORT",
		call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_TCP),
		call(unix.SYS_SOCKET, junk|unix.AF_INET6, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_ICMPV6),
		call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_ICMP),
		call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP),
		call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP))
	expectCalls(t, v, "EOPNOTSUPP", call(unix.SYS_SENDTO, 0, 0, 0, unix.MSG_FASTOPEN),
		call(unix.SYS_SENDMSG, 0, 0, unix.MSG_FASTOPEN), call(unix.SYS_SENDMMSG, 0, 0, 0, unix.MSG_FASTOPEN))
	if runtime.GOARCH == "amd64" {
		const x32Getpid = "0x40000027"
		p := v.Exec(&processv1.Command{Argv: []string{"python3", "-c", "import ctypes; ctypes.CDLL(None).syscall(" + x32Getpid + ")"}})
		equal(t, p.Wait().GetCode(), 128+int32(unix.SIGSYS))
	}
}

func TestSetIDBitsAreRefusedOnRequest(t *testing.T) {
	const file, cwd = `b"/tmp/file"`, unix.AT_FDCWD
	calls := func(mode int) []systemCall {
		return []systemCall{
			call(unix.SYS_OPENAT, cwd, file, unix.O_CREAT, mode),
			call(unix.SYS_OPENAT, cwd, `b"/tmp"`, unix.O_TMPFILE|unix.O_RDWR, mode),
			call(unix.SYS_FCHMODAT, cwd, file, mode),
			call(unix.SYS_FCHMOD, `os.open("/tmp/other",os.O_CREAT)`, mode),
			call(unix.SYS_MKNODAT, cwd, fmt.Sprintf(`b"/tmp/node%d"`, mode), unix.S_IFREG|mode),
		}
	}
	expectCalls(t, rig.Start(t, rig.Workload()), "ok", calls(0o4755)...)
	v := rig.Must(rig.Boot(t, rig.Options{RefuseSetID: true}).Attach(usualSetup()))(t)
	expectCalls(t, v, "ok", append(calls(0o1755), call(unix.SYS_OPENAT, cwd, file, unix.O_RDONLY, 0o4755))...)
	expectCalls(t, v, "EPERM", append(calls(0o4755), call(unix.SYS_FCHMODAT2, cwd, file, 0o4755))...)
	expectCalls(t, v, "EPERM", calls(0o2755)...)
	expectCalls(t, v, "ENOSYS", call(unix.SYS_OPENAT2))
	if runtime.GOARCH == "amd64" {
		const open, creat, chmod, mknod = 2, 85, 90, 133
		expectCalls(t, v, "EPERM", call(open, file, unix.O_CREAT, 0o4755), call(creat, file, 0o4755), call(chmod, file, 0o4755), call(mknod, file, 0o4755))
	}
}

func TestOrdinaryProgramsWork(t *testing.T) {
	rig.Need(t, "make", "git")
	v := rig.Start(t, rig.Workload())
	equal(t, v.Bash(`printf 'all:\n\t@echo made\n' >Makefile; make -j2`), "made")
	equal(t, v.Bash(`git init -q r; cd r; git -c user.name=n -c user.email=n@example.com commit -qm m --allow-empty; git log --format=%s`), "m")
	equal(t, v.Bash(`timeout 0.01 sleep 100 || echo $?; set -m; sleep 100 & kill -- -$!; wait $! || echo $?; nice -n 19 nice`), "124\n143\n19")
	equal(t, v.Python(`
import threading
os.sched_setaffinity(threading.get_native_id(), os.sched_getaffinity(0)); os.setresuid(-1, os.getuid(), -1)
print(socket.if_nameindex()[0][1], outcome(os.setuid, 0) != "ok")`), "lo True")
}

func TestRuntimeSurvivesEverySignal(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	v.Python(`
threads = [int(tid) for tid in os.listdir("/proc/1/task")]
for number in range(1, 65):
    for tid in threads:
        libc.kill(tid, number); libc.sigqueue(tid, number, 0); libc.syscall(` + strconv.Itoa(unix.SYS_TKILL) + `, tid, number)
    libc.kill(-1, number)
assert outcome(os.kill, threads[-1], 15) == "ok"`)
	equal(t, v.Bash(`exec 3<>/dev/tcp/203.0.113.7/7; echo alive`), "alive")
}

func TestRuntimeCannotBeReadOrStarved(t *testing.T) {
	v := rig.Start(t, rig.Workload(writable("/proc")))
	v.Python(`
for tid in map(int, os.listdir("/proc/1/task")):
    for name in "mem", "environ", "maps", "exe", "fd/2", "root/secret/file":
        assert outcome(open, f"/proc/{tid}/{name}", "rb") in ("EACCES", "EPERM"), (tid, name)
    assert outcome(os.sched_setaffinity, tid, os.sched_getaffinity(0)) == "EPERM"
    assert outcome(os.sched_setscheduler, tid, os.SCHED_IDLE, os.sched_param(0)) == "EPERM"
    assert outcome(os.setpriority, os.PRIO_PROCESS, tid, 19) == "EPERM"`)
}

// A child that is stopped between fork and exec holds up the thread that forked it.
func TestRuntimeSurvivesStoppedLaunches(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	stopper := v.Exec(rig.Shell(`echo ready; while :; do kill -STOP -1; done 2>/dev/null`))
	stopper.Expect("ready")
	var launches sync.WaitGroup
	for range 8 {
		launches.Go(func() { _, _ = v.Open(&processv1.Input{Frame: &processv1.Input_Start{Start: rig.Shell("true")}}) })
	}
	rig.Until(t, "a launch is stopped", func() bool { s := states(v); return s["exe"] == "T" || s["openshell-sandb"] == "T" })
	v.Shutdown(time.Second)
	equal(t, v.Wait(), 0)
	launches.Wait()
}

func TestWorkloadInheritsNothing(t *testing.T) {
	workload := rig.Workload()
	workload.Env = map[string]string{"A": "workload", "B": "workload", "GODEBUG": "inittrace=1"}
	v := rig.Start(t, workload)
	p := v.Exec(&processv1.Command{Argv: []string{"env"}, Env: map[string]string{"B": "command"}})
	p.Wait()
	equal(t, strings.Join(strings.Fields(p.Stdout.String()), " "),
		"A=workload B=command FROM_DRIVER=driver GODEBUG=inittrace=1 HOME=/home OPENSHELL_SANDBOX=1 PATH=/usr/bin:/bin SHELL=/bin/bash TERM=dumb")
	equal(t, p.Stderr.String(), "") // The launcher has not seen GODEBUG.
	equal(t, v.Run("ls", "/proc/self/fd"), "0\n1\n2\n3")
	state := v.Run("cat", "/proc/self/status", "/proc/self/limits")
	for _, line := range []string{"SigBlk:\t0000000000000000", "SigIgn:\t0000000000000000", "CapPrm:\t0000000000000000", "NoNewPrivs:\t1"} {
		contains(t, state, line)
	}
	equal(t, v.Python(`import resource; print(os.getsid(0) == os.getpid(), resource.getrlimit(resource.RLIMIT_CORE))`), "True (0, 0)")
}

func TestEnvironmentFileTakesThePlaceOfTheRuntimes(t *testing.T) {
	workload := rig.Workload(readable("/data"))
	workload.Workdir, workload.Env = "", map[string]string{"PATH": "/usr/bin"}
	v := rig.Must(rig.Boot(t, rig.Options{EnvironmentFile: true}).Attach(&runtimev1.Setup{Workload: workload}))(t)
	equal(t, strings.Join(strings.Fields(v.Run("env")), " "), "GOMEMLIMIT=512M HOME=/data OPENSHELL_SANDBOX=1 PATH=/usr/bin SHELL=/bin/bash TERM=dumb")
	equal(t, v.Run("pwd"), "/data")
}
