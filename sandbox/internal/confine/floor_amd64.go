package confine

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// archRules closes hardware access and legacy kernel surface.
func archRules() []rule {
	return each(deny, unix.SYS_IOPL, unix.SYS_IOPERM, unix.SYS_MODIFY_LDT, unix.SYS_USELIB)
}

func archSetIDRules() []rule {
	return []rule{
		on(unix.SYS_CHMOD, deny, hasAny(1, setIDBits)),
		on(unix.SYS_CREAT, deny, hasAny(1, setIDBits)),
		on(unix.SYS_OPEN, deny, hasAny(1, creatingFlags), hasAny(2, setIDBits)),
		on(unix.SYS_MKNOD, deny, hasAny(1, setIDBits)),
	}
}
