package local_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/internal/testenv"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

func TestRootWorkloadIsNobodyOnTheHost(t *testing.T) {
	testenv.Root(t)
	if !inChild(t, &syscall.SysProcAttr{Credential: &syscall.Credential{Groups: []uint32{0, 42}}}) {
		return
	}
	r := newRig(t, func(r *rig) { r.host(`chmod 700 tools/bin/*`) })
	b := r.start(newSpec(r.mount("/etc", "/hostetc", "ro"), r.mount("/", "/host", "ro")), 1)
	status := read(fmt.Sprintf("/proc/%d/status", b.pid("runtime")))
	id := regexp.MustCompile(`Uid:\t(\d+)`).FindStringSubmatch(status)[1]
	if account := r.host(`getent passwd ` + id + ` || getent group ` + id + ` || true`); account != "" {
		t.Errorf("the workload runs as %s", account)
	}
	wantText(t, status, "Gid:\t"+id, "Groups:\t \n")
	b.fails("Permission denied", "cat /etc/shadow", "cat /hostetc/shadow", "cat /host/etc/shadow")
	wantRefusal(t, r.validate(newSpec(r.mount("/usr", "/u", "rw"))), codes.InvalidArgument, "--mount /usr", "read-only")
}

func TestRootMountsAreIDMapped(t *testing.T) {
	testenv.Root(t)
	testenv.Program(t, "git")
	r := newRig(t)
	r.host(`git init -q mine; git init -q theirs; chown -R 4001:4002 theirs; chmod 700 mine theirs`)
	b := r.start(newSpec(r.mount("mine", "/mine", "rw"), r.mount("theirs", "/theirs", "rw")), 1)
	b.want(`for p in mine theirs; do cd /$p; touch new; git add new; git status --short; done`, "A  new\nA  new")
	wantText(t, r.host(`stat -c %u:%g mine/new theirs/new`), "0:0\n4001:4002")
}

func TestRootRefusesAWritableMountThatCannotBeMapped(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	r := newRig(t)
	r.host(`mkdir ram; mount -t ramfs ramfs ram; echo text >ram/f`)
	defer r.host(`umount ram`)
	spec := newSpec(r.mount("ram", "/r", "rw"))
	_, err := r.StartSandbox(r.ctx(), request(spec, 1))
	wantRefusal(t, err, codes.FailedPrecondition, "--mount "+r.top+"/ram", "id-mapped", "read-only")
	wantNoProcess(t, r)
	r.start(newSpec(r.mount("ram", "/r", "ro")), 1).want(`cat /r/f`, "text")
}

func TestRootHidesStateUnderEveryName(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	r := newRig(t, func(r *rig) {
		r.host(`mount -t tmpfs -o mode=755 tmpfs /opt; mkdir -p /opt/state /opt/closed/state; touch /opt/state/key /opt/other; chmod 700 /opt/closed`)
		r.config.Hidden = append(r.config.Hidden, "/opt/state", "/opt/closed/state")
	})
	r.host(`mkdir -p p/all p/part; touch .local/state/key p/key; echo secret >.local/state/key
		mount --bind .local p/all; mount --bind .local/state/driver p/part; mount --bind .local/state/key p/key`)
	defer r.host(`umount p/all p/part p/key`)
	b := r.start(newSpec(r.mount("p", "/w", "rw")), 1)
	r.host(`chmod 755 /opt/closed`)
	b.want(`cat /w/key; find /w/all/state /w/part /opt/state /opt/closed -mindepth 1; ls /opt/other`, "/opt/other")
	wantRefusal(t, r.validate(newSpec(r.mount("p/all/state", "/x", "ro"))), codes.InvalidArgument, "own state")
}

func TestRootMountsDoNotPropagate(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	r := newRig(t)
	r.host(`mkdir -p p/.git p/before p/after; mount --bind p p; mount --make-shared p; mount -t tmpfs tmpfs p/before`)
	defer r.host(`umount -R p`)
	before := read("/proc/self/mountinfo")
	b := r.start(newSpec(r.mount("p", "/w", "rw"), r.mount("p/.git", "/w/.git", "ro"), r.mount("p", "/ro", "ro")), 1)
	if read("/proc/self/mountinfo") != before {
		t.Error("a mount of the sandbox appeared on the host")
	}
	r.host(`mount -t tmpfs tmpfs p/after`)
	b.fails(readOnly, "touch /ro/before/f", "touch /ro/after/f")
}

func TestRootOwnEtcFilesOutlastTheHosts(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	r := newRig(t)
	r.host(`mount -t tmpfs -o mode=755 tmpfs /etc; cd /etc; ln -s /run/resolver/stub resolv.conf; echo host >hosts
		mkdir -p ssl pki/tls/certs; ln -s /var/lib/none ssl/ca-bundle.pem; touch pki/tls/certs/ca-bundle.crt`)
	b := r.start(newSpec(), 1)
	r.host(`cd /etc; for f in resolv.conf hosts; do echo changed >new; mv new $f; done`)
	b.want(`cat /etc/resolv.conf /etc/hostname; grep -c localhost /etc/hosts`, "nameserver 127.0.0.53\nwork\n2")
	b.want(`echo ours >/run/openshell/ca-bundle.crt; cat /etc/ssl/ca-bundle.pem /etc/pki/tls/certs/ca-bundle.crt`, "ours\nours")
}

func TestRootWithNoOtherIDIsRefused(t *testing.T) {
	testenv.Root(t)
	only := []syscall.SysProcIDMap{{ContainerID: 0, HostID: 0, Size: 1}}
	if inChild(t, &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: only, GidMappings: only}) {
		wantRefusal(t, newRig(t).validate(newSpec()), codes.FailedPrecondition, "no unused id", "ordinary user")
	}
}

func TestRootNamesAMissingKernelFeature(t *testing.T) {
	testenv.Root(t)
	// The limit that this test lowers belongs to its own user namespace.
	ids := []syscall.SysProcIDMap{{ContainerID: 0, HostID: 0, Size: 65536}}
	if !inChild(t, &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS, UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true}) {
		return
	}
	r := newRig(t)
	r.host(`echo 0 >/proc/sys/user/max_user_namespaces`)
	spec := newSpec()
	_, err := r.StartSandbox(r.ctx(), request(spec, 1))
	wantRefusal(t, err, codes.FailedPrecondition, "user namespaces", "sysctl -w user.max_user_namespaces=")
	wantRefusal(t, r.validate(newSpec()), codes.FailedPrecondition, "user namespaces", "sysctl -w user.max_user_namespaces=")
	wantNoProcess(t, r)
	r.host(`echo 100 >/proc/sys/user/max_user_namespaces`)
	r.start(spec, 2).want("id -u", "1000")
}

func TestRootLimitsAreEnforced(t *testing.T) {
	testenv.Root(t)
	r := newRig(t)
	spec := newSpec()
	spec.Limits = &driverv1.Limits{CpuMillis: 500, MemoryBytes: 48 << 20, Processes: 24}
	if err := r.validate(spec); err != nil {
		testenv.Unavailable(t, "%v", err)
	}
	b := r.start(spec, 1)
	groups := strings.Fields(r.host(`find /sys/fs/cgroup -type d -name 'openshell-` + spec.GetUid() + `-*'`))
	setting := func(names ...string) (values string) {
		for _, group := range groups {
			for _, name := range names {
				values += read(group + "/" + name)
			}
		}
		return values
	}
	wantText(t, setting("cpu.max", "cpu.cfs_quota_us"), "50000")
	if swap := setting("memory.swap.max", "memory.memsw.limit_in_bytes"); swap != "0" && swap != fmt.Sprint((48+16)<<20) {
		t.Errorf("the swap limit is %q", swap)
	}
	eventually(t, "a busy loop is throttled", func() bool {
		b.sh(`timeout 0.2 sh -c 'while :; do :; done'`)
		return regexp.MustCompile(`nr_throttled [1-9]`).MatchString(setting("cpu.stat"))
	})
	b.fails("No space left", "cat /dev/zero >/tmp/f", "cat /dev/zero >/var/tmp/f", "cat /dev/zero >/dev/shm/f", "cd /tmp; seq 9999 | xargs touch 2>&1 | tail -1; false")
	b.want(`rm /tmp/* /var/tmp/f /dev/shm/f`, "")
	// The stand-in ignores its argument, so this meets the cgroup's own limit.
	wantText(t, b.sh("#describe"), "--max-processes=24")
	b.fails("fork", `for i in $(seq 200); do sleep 60 >/dev/null 2>&1 & done`)

	r.stop(spec.GetUid())
	for _, group := range groups {
		if _, err := os.Stat(group); err == nil {
			t.Errorf("%s was left behind", group)
		}
	}
	b = r.start(spec, 2)
	b.supervisorLog()
	b.sh("#hog")
	b.endSupervisorAfterRuntime()
	wantText(t, b.awaitEnd(), "the runtime was ended by SIGKILL", "out of memory", "--memory")

	// A supervisor that follows a dying runtime can be seen to go first.
	b = r.start(spec, 3)
	b.supervisorLog()
	b.fails("Killed", "tail /dev/zero")
	if err := syscall.Kill(b.pid("supervisor"), syscall.SIGUSR1); err != nil {
		t.Fatal(err)
	}
	wantText(t, b.awaitEnd(), "the supervisor exited", "out of memory")
}
