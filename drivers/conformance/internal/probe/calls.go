package probe

import "golang.org/x/sys/unix"

// Calls makes system calls that the floor forbids. Their arguments are invalid, so none can have
// an effect, and a kernel that saw them would for most answer with another error than the floor's.
var Calls = Op[None, map[string]Outcome]{"make system calls", makeCalls}

// OrdinaryCall is the one in Calls' answer that the floor lets through.
const OrdinaryCall = "close"

func makeCalls(None) (map[string]Outcome, error) {
	const invalid = ^uintptr(0)
	outcomes := map[string]Outcome{}
	for name, number := range map[string]uintptr{
		OrdinaryCall: unix.SYS_CLOSE, "ptrace": unix.SYS_PTRACE, "process_vm_readv": unix.SYS_PROCESS_VM_READV,
		"process_vm_writev": unix.SYS_PROCESS_VM_WRITEV, "pidfd_getfd": unix.SYS_PIDFD_GETFD, "kcmp": unix.SYS_KCMP,
		"memfd_create": unix.SYS_MEMFD_CREATE, "io_uring_setup": unix.SYS_IO_URING_SETUP, "mount": unix.SYS_MOUNT,
		"umount2": unix.SYS_UMOUNT2, "chroot": unix.SYS_CHROOT, "open_tree": unix.SYS_OPEN_TREE, "setns": unix.SYS_SETNS,
		"unshare": unix.SYS_UNSHARE, "bpf": unix.SYS_BPF, "perf_event_open": unix.SYS_PERF_EVENT_OPEN,
		"userfaultfd": unix.SYS_USERFAULTFD, "keyctl": unix.SYS_KEYCTL, "add_key": unix.SYS_ADD_KEY,
	} {
		outcomes[name] = OK
		if _, _, errno := unix.Syscall6(number, invalid, invalid, invalid, invalid, invalid, invalid); errno != 0 {
			outcomes[name] = outcome(errno)
		}
	}
	return outcomes, nil
}
