package local_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/internal/testenv"
)

const readOnly = "Read-only file system"

func TestFenceStartsBothHalvesAsAgreed(t *testing.T) {
	r := newRig(t)
	leaked := must(unix.Open("/", unix.O_RDONLY, 0))
	high := must(unix.FcntlInt(uintptr(leaked), unix.F_DUPFD, 500))
	defer unix.Close(leaked)
	defer unix.Close(high)
	spec := newSpec()
	b, req := r.start(spec, 1), request(spec, 1)

	args := []string{"serve", "--environment-file"}
	if isRoot {
		args = append(args, "--refuse-setid")
	}
	if limit := b.GetLimits().GetProcesses(); limit > 0 {
		args = append(args, fmt.Sprint("--max-processes=", limit))
	}
	b.want("#describe", fmt.Sprintf(`pid=1 fds=[0 1 2 3 4 5] unix unixpacket bootstrap=%x args=%q env=["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin" `+
		`"HOME=/sandbox" "USER=sandbox" "LOGNAME=sandbox" "LANG=C.UTF-8"] own=[]`, must(proto.Marshal(req.GetRuntime())), args))

	req.Supervisor.ChannelSocket, req.Supervisor.HandoffSocket = r.dir(spec.GetUid())+"/channel.sock", r.dir(spec.GetUid())+"/handoff.sock"
	req.Supervisor.SpoolFolder = r.dir(spec.GetUid()) + "/spool"
	wantText(t, b.supervisorLog(), fmt.Sprintf(`input=%x args=[] env=["ONLY=this"] cwd=/`, sha256.Sum256(must(proto.Marshal(req.GetSupervisor())))))
	if files := r.host(`grep -rl token- .local || true`); files != "" {
		t.Errorf("a token reached %s", files)
	}
	for _, half := range []string{"runtime", "supervisor"} {
		if pid := b.pid(half); must(unix.Getsid(pid)) != pid {
			t.Errorf("the %s shares a session", half)
		}
		for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
			shared := must(os.Readlink("/proc/self/ns/"+kind)) == must(os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", b.pid(half), kind)))
			if shared != (half == "supervisor") {
				t.Errorf("the %s shares our %s namespace: %t", half, kind, shared)
			}
		}
	}
}

func TestFenceDropsEveryPrivilege(t *testing.T) {
	testenv.Program(t, "unshare")
	r := newRig(t)
	defer unix.Umask(unix.Umask(0o077))
	b := r.start(newSpec(), 1)
	b.want(`grep -c '^Cap.*0000000000000000' /proc/1/status`, "5")
	b.want(`echo $(grep NoNewPrivs /proc/1/status) $(id -u) $(id -g) $(id -un) $(id -gn) $(umask) $(ulimit -Hc)`, "NoNewPrivs: 1 1000 1000 sandbox sandbox 0022 0")
	b.fails("No space left", "unshare --user true")
	b.fails("Permission denied", "echo 9 >/proc/sys/user/max_user_namespaces", "cat /etc/shadow")
	if keyring := b.sh("#keyring"); !strings.HasPrefix(keyring, "keyring;1000;1000;") || !strings.HasSuffix(keyring, ";_ses") {
		t.Errorf("the session keyring is not a new one: %s", keyring)
	}

	spec := newSpec()
	spec.User, spec.Group = "1500", "2500"
	r.start(spec, 1).want(`touch ~/f; stat -c '%u %g %U %G' ~/f`, "1500 2500 sandbox sandbox")
}

func TestFenceShowsOnlySystemFolders(t *testing.T) {
	r := newRig(t)
	b := r.start(newSpec(), 1)
	b.want(`echo $(ls -A / | grep -vE '^(lib.*|s?bin|opt)$')`, ".openshell AGENTS.md dev etc proc run sandbox tmp usr var")
	b.want(`echo $(ls /dev)`, "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero")
	b.want(`find /tmp /var /run /sandbox /dev/shm -mindepth 1 | sort | xargs`, "/run/openshell /run/openshell/ca-bundle.crt /var/log /var/tmp")
	b.want(`ls -dL /bin /usr /lib /proc /dev/urandom /etc /var/log /tmp /dev/null >/dev/null; head -c3 /dev/urandom | wc -c`, "3")
	b.want(`stat -c %F /bin /.openshell`, r.host(`stat -c %F /bin /`))
	b.want(`exec 9<>/dev/ptmx; echo /dev/pts/*`, "/dev/pts/0 /dev/pts/ptmx")
	b.want(`for d in /tmp /var/tmp /dev/shm /run/openshell /sandbox; do echo x >$d/f; done`, "")
	b.fails(readOnly, "touch /f", "touch /etc/f", "touch /etc/hosts", "touch /dev/f", "touch /var/log/f", "touch /.openshell/bin/f", "chmod 0 /.openshell/bin/openshell-sandbox")
	b.want(`awk '$6 !~ /^ro/ {print $5}' /proc/self/mountinfo | grep -vE '^/dev/(null|zero|full|u?random|tty)$' | sort | xargs`,
		"/dev/pts /dev/shm /proc /run/openshell /sandbox /tmp /var/tmp")
	b.want(`awk '$6 !~ /nosuid/ {print $5}' /proc/self/mountinfo | grep -vE '^/dev/(null|zero|full|u?random|tty)$'`, "")
	b.want(`grep -E ' (/tmp|/var/tmp|/dev/shm|/run/openshell) ' /proc/mounts | grep -c 'size=.*nr_inodes='`, "4")
	r.start(newSpec(), 1).want(`find /tmp /var/tmp /dev/shm /sandbox -mindepth 1`, "")
}

func TestFenceHasOnlyLoopback(t *testing.T) {
	b := newRig(t).start(newSpec(), 1)
	b.want("#network", "lo up [127.0.0.1/8 127.0.0.2/8]")
	b.want(`uname -n; getent ahostsv4 work | head -1 | cut -d' ' -f1; cat /etc/resolv.conf`, "work\n127.0.0.1\nnameserver 127.0.0.53")
}

func TestFenceSharesTheCABundle(t *testing.T) {
	const bundle = "/etc/ssl/certs/ca-certificates.crt"
	if _, err := os.Stat(bundle); err != nil {
		testenv.Unavailable(t, "%v", err)
	}
	b := newRig(t).start(newSpec(), 1)
	b.want(`echo ours >/run/openshell/ca-bundle.crt; cat `+bundle, "ours")
	b.fails(readOnly, "echo >"+bundle)
}
