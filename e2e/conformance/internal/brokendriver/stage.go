package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	stageWord   = "stage"
	home        = "/sandbox"
	runtimePath = "/.openshell/openshell-sandbox"
)

// A plan is the naive driver's fence.
type plan struct {
	Flaw, Root string
	// Binds is from a path inside to the host's.
	Binds map[string]string
	ID    int
	// Mapped means that a user namespace has already given the stage that id.
	Mapped bool
}

// stage becomes the runtime, or returns why not.
func stage(encoded string) error {
	var p plan
	if err := json.Unmarshal([]byte(encoded), &p); err != nil {
		return err
	}
	if os.Getpid() != 1 {
		return errors.New("the stage is not in new namespaces")
	}
	unix.Umask(0)
	for _, step := range []func() error{p.enterRoot, p.configureNetwork, p.dropPrivileges} {
		if err := step(); err != nil {
			return err
		}
	}
	return unix.Exec(runtimePath, []string{"openshell-sandbox", "serve"}, []string{"HOME=" + home})
}

func (p plan) enterRoot() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", p.Root, "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	var err error
	for _, folder := range []string{home, "/tmp", "/etc", "/proc", "/run/openshell"} {
		err = errors.Join(err, os.MkdirAll(p.Root+folder, 0o777))
	}
	for path, source := range p.Binds {
		path = p.Root + path
		if info, _ := os.Stat(source); info != nil && info.IsDir() {
			err = errors.Join(err, os.MkdirAll(path, 0o755))
		} else {
			err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, 0o644))
		}
		err = errors.Join(err, unix.Mount(source, path, "", unix.MS_BIND, ""))
	}
	return errors.Join(err,
		os.WriteFile(p.Root+"/etc/resolv.conf", []byte("nameserver 127.0.0.53\n"), 0o644),
		unix.Mount("proc", p.Root+"/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		unix.Chroot(p.Root), unix.Chdir("/"))
}

func (p plan) configureNetwork() error {
	if strings.HasPrefix(p.Flaw, hostNetwork) {
		return nil
	}
	err := errors.Join(linkUp(1, nil), os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0))
	if p.Flaw == withInterface {
		// Both ends of the pair stay inside.
		err = errors.Join(err, linkUp(0, attribute(unix.IFLA_LINKINFO, attribute(unix.IFLA_INFO_KIND, []byte("veth")))))
	}
	return err
}

func attribute(kind uint16, value []byte) []byte {
	header, _ := binary.Append(nil, binary.NativeEndian, unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(value)), Type: kind})
	return append(header, value...)
}

// linkUp makes a new interface if index is zero.
func linkUp(index int32, attributes []byte) error {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	message, _ := binary.Append(nil, binary.NativeEndian, struct {
		unix.NlMsghdr
		unix.IfInfomsg
	}{
		unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + unix.SizeofIfInfomsg + len(attributes)), Type: unix.RTM_NEWLINK, Flags: unix.NLM_F_REQUEST | unix.NLM_F_CREATE | unix.NLM_F_ACK},
		unix.IfInfomsg{Index: index, Flags: unix.IFF_UP, Change: unix.IFF_UP},
	})
	if _, err := unix.Write(socket, append(message, attributes...)); err != nil {
		return err
	}
	var reply [unix.SizeofNlMsghdr + unix.SizeofNlMsgerr]byte
	if _, err := unix.Read(socket, reply[:]); err != nil {
		return err
	}
	if code := int32(binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])); code != 0 {
		return os.NewSyscallError("bring an interface up", unix.Errno(-code))
	}
	return nil
}

func (p plan) dropPrivileges() error {
	// The first error marks the end of the capabilities that this kernel has.
	for capability := uintptr(0); unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) == nil; {
		capability++
	}
	var err error
	if !p.Mapped {
		err = errors.Join(syscall.Setgroups(nil), syscall.Setresgid(p.ID, p.ID, p.ID), syscall.Setresuid(p.ID, p.ID, p.ID))
	}
	var none [2]unix.CapUserData
	return errors.Join(err, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
}
