package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// stageName is the name under which a test binary acts as the driver.
const stageName = "rig-stage"

// SharedDir is where [Sandbox.Shared] appears inside.
const SharedDir = "/shared"

var stageCapabilities = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN}

// A Flaw is a mistake that a driver could make.
type Flaw string

// The flaws that the runtime must notice.
const (
	AsRoot         Flaw = "root"
	KeepCapability Flaw = "capability"
	NotInit        Flaw = "not-init"
	LoopbackDown   Flaw = "loopback-down"
	ExtraInterface Flaw = "interface"
	NoLandlock     Flaw = "no-landlock"
	NoNotification Flaw = "no-notification"
)

// stage runs as PID 1 of new namespaces, builds the fence, and becomes the runtime.
func stage(dir, binary string, flaw Flaw, args []string) error {
	runtime.LockOSThread()
	if err := errors.Join(buildNetwork(flaw), buildRoot(dir, binary)); err != nil {
		return err
	}
	if flaw != KeepCapability {
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]); err != nil {
			return err
		}
	}
	if err := hideCall(flaw); err != nil {
		return err
	}
	// A careless driver leaves these behind, and the workload must not inherit them.
	var blocked unix.Sigset_t
	blocked.Val[0] = 1 << (unix.SIGUSR1 - 1)
	if err := errors.Join(unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, nil), unix.Dup3(2, 40, 0)); err != nil {
		return err
	}
	script := `trap '' HUP INT; exec env -u PWD -u SHLVL -u _ "$@"`
	if flaw == NotInit {
		script = `"$@"; exit`
	}
	argv := slices.Concat([]string{"sh", "-c", script, "sh", "/.openshell/bin/openshell-sandbox", "serve"}, args)
	return unix.Exec("/bin/sh", argv, []string{"PATH=/usr/bin:/bin", "HOME=/home", "FROM_DRIVER=driver"})
}

func buildNetwork(flaw Flaw) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	up := func(name string) error {
		request, err := unix.NewIfreq(name)
		if err != nil {
			return err
		}
		request.SetUint16(unix.IFF_UP)
		return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
	}
	switch flaw {
	case LoopbackDown:
		return nil
	case ExtraInterface:
		bridge, _ := unix.NewIfreq("br0") // The name is short enough.
		err = errors.Join(unix.IoctlIfreq(fd, unix.SIOCBRADDBR, bridge), up("br0"))
	}
	return errors.Join(err, up("lo"), os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0))
}

func buildRoot(dir, binary string) error {
	root := filepath.Join(dir, "root")
	errs := []error{unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""), os.Mkdir(root, 0o755), unix.Mount("root", root, "tmpfs", 0, "mode=755")}
	try := func(what string, err error) {
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", what, err))
		}
	}
	// As under an image, /dev is a filesystem of its own.
	try("dev", errors.Join(os.Mkdir(root+"/dev", 0o755), unix.Mount("dev", root+"/dev", "tmpfs", 0, "mode=755")))
	for _, folder := range strings.Fields(".openshell/bin .openshell/boot run/openshell tmp home data/sub secret proc dev/pts dev/shm etc sealed") {
		try(folder, os.MkdirAll(filepath.Join(root, folder), 0o755))
	}
	show := func(from, at string, attributes uint64) {
		at = root + at
		info, err := os.Lstat(from)
		switch {
		case err != nil:
			return
		case info.Mode().Type() == os.ModeSymlink:
			target, _ := os.Readlink(from)
			try(at, os.Symlink(target, at))
			return
		case info.IsDir():
			try(at, os.Mkdir(at, 0o755))
		default:
			try(at, os.WriteFile(at, nil, 0o644))
		}
		try(at, unix.Mount(from, at, "", unix.MS_BIND|unix.MS_REC, ""))
		try(at, unix.MountSetattr(unix.AT_FDCWD, at, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes}))
	}
	settings, _ := filepath.Glob("/etc/java*")
	for _, path := range append(settings, strings.Fields("/usr /bin /lib /lib64 /etc/alternatives /etc/ld.so.cache /dev/null /dev/zero /dev/urandom /dev/tty")...) {
		show(path, path, unix.MOUNT_ATTR_RDONLY)
	}
	show(binary, "/.openshell/bin/openshell-sandbox", unix.MOUNT_ATTR_RDONLY)
	show(filepath.Dir(binary), ToolsDir, unix.MOUNT_ATTR_RDONLY)
	show(filepath.Join(dir, "shared"), SharedDir, 0)
	for path, content := range map[string]string{
		"/etc/passwd":      "sandbox:x:1000:1000::/home:/bin/sh\n",
		"/etc/hosts":       "127.0.0.1 localhost\n",
		"/etc/resolv.conf": "nameserver 127.0.0.53\n",
		"/etc/profile":     "export PATH=/usr/bin:/bin PROFILE=read\n",
		"/data/file":       "data\n",
		"/data/sub/file":   "data\n",
		"/secret/file":     "secret\n",
		"/.openshell/file": "private\n",
	} {
		try(path, os.WriteFile(root+path, []byte(content), 0o644))
	}
	try("variables", os.WriteFile(root+"/.openshell/boot/environment", []byte("HOME=/data\x00GOMEMLIMIT=512M\x00"), 0o644))
	try("proc", unix.Mount("proc", root+"/proc", "proc", 0, ""))
	try("shm", unix.Mount("shm", root+"/dev/shm", "tmpfs", 0, ""))
	try("devpts", unix.Mount("devpts", root+"/dev/pts", "devpts", 0, "ptmxmode=666"))
	for link, target := range map[string]string{
		"/dev/ptmx": "pts/ptmx", "/dev/stderr": "/proc/self/fd/2", "/sealed/to-data": "/data",
		"/to-root": "/", "/to-run": "run", "/to-dev": "dev", "/to-data": "data", "/to-sub": "data/sub",
	} {
		try(link, os.Symlink(target, root+link))
	}
	// As in a real sandbox, no workload could have made those links.
	for _, folder := range []string{root + "/dev", root + "/sealed"} {
		try(folder, errors.Join(unix.Mount(folder, folder, "", unix.MS_BIND|unix.MS_REC, ""),
			unix.MountSetattr(unix.AT_FDCWD, folder, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})))
	}
	// Pivoting, unlike chroot, leaves it to the filter alone to refuse a new user namespace.
	try("enter", errors.Join(unix.Chdir(root), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/")))
	return errors.Join(errs...)
}

// hideCall makes this kernel answer as an older one would.
func hideCall(flaw Flaw) error {
	call, found := map[Flaw]uint32{NoLandlock: unix.SYS_LANDLOCK_CREATE_RULESET, NoNotification: unix.SYS_SECCOMP}[flaw]
	if !found {
		return nil
	}
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program))); errno != 0 {
		return errno
	}
	return nil
}
