package kernelcheck

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/openshell/openshell/internal/sibling"
)

// tryNamespaces makes a user namespace and uses its capabilities, since Ubuntu
// allows the first and refuses the second. The child is given a program that cannot
// exist, so ENOTDIR means that all before it worked.
func tryNamespaces() error {
	_, err := syscall.ForkExec("/dev/null/none", nil, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID,
		Unshareflags: syscall.CLONE_NEWNS,
		UidMappings:  []syscall.SysProcIDMap{{ContainerID: 1, HostID: os.Geteuid(), Size: 1}},
		GidMappings:  []syscall.SysProcIDMap{{ContainerID: 1, HostID: os.Getegid(), Size: 1}},
	}})
	if errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}

func userNamespaces(tried error, sysctl func(string) string) Result {
	r := Result{Name: "user namespaces", Required: true}
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		if name := "user.max_" + kind + "_namespaces"; sysctl(name) == "0" {
			r.Detail, r.Remedy = name+" is 0", "run `sudo sysctl -w "+name+"=15000`"
			return r
		}
	}
	switch {
	case tried == nil:
		r.OK, r.Detail = true, "this user can make and use them"
	case errors.Is(tried, syscall.ENOSPC):
		r.Detail = "the limit on their number or depth is reached"
		r.Remedy = "raise user.max_user_namespaces with `sudo sysctl -w`"
	case sysctl("kernel.unprivileged_userns_clone") == "0":
		r.Detail = "kernel.unprivileged_userns_clone is 0"
		r.Remedy = "run `sudo sysctl -w kernel.unprivileged_userns_clone=1`"
	case sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
		r.Detail = "AppArmor keeps them from programs that have no profile (kernel.apparmor_restrict_unprivileged_userns is 1)"
		r.Remedy = appArmorRemedy()
	default:
		r.Detail = fmt.Sprintf("cannot be used: %v", tried)
		r.Remedy = "use Linux 3.8 or later, built with CONFIG_USER_NS, outside any chroot; in a container, allow it to make namespaces and mounts"
	}
	return r
}

func appArmorRemedy() string {
	dir, err := sibling.Dir()
	if err != nil {
		dir = "/usr/local/bin"
	}
	program := dir + "/openshell"
	if strings.ContainsAny(program, " \t'\"$`\\&;|<>()*?[]{}#~!") {
		program = "'" + strings.ReplaceAll(program, "'", `'\''`) + "'"
	}
	// By its path, since sudo has a PATH of its own. A profile applies from a program's start.
	return fmt.Sprintf("install ours with `sudo %s doctor install-apparmor && %[1]s gateway stop`", program)
}
