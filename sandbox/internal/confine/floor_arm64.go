package confine

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// arm64 has none of the legacy calls.
func archRules() []rule      { return nil }
func archSetIDRules() []rule { return nil }
