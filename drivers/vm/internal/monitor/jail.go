// Package monitor starts QEMU or libkrun in a jail, since a guest that breaks out lands in its monitor. The jail
// has namespaces of its own, no network, no privilege, the system's folders read-only and one machine's files.
package monitor

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/drivers/internal/fence"
	"github.com/openshell/openshell/drivers/internal/hostid"
	"github.com/openshell/openshell/drivers/internal/layout"
	"github.com/openshell/openshell/drivers/vm/internal/machine"
	"github.com/openshell/openshell/internal/timerslack"
)

// JailCommand is the argument for which the driver's program calls [Enter].
const JailCommand = "jail"

// Jail describes one monitor.
type Jail struct {
	Command []string
	// Root is what it sees of the host.
	Root     layout.Layout
	Devices  []string
	Identity hostid.Identity
	// MaxFileBytes is the size of its disk.
	MaxFileBytes uint64
}

// Enter follows a Jail that it reads, and returns only if it failed, having told the driver why.
// It must be called on the process's first thread, locked: only that one is confined, and only that one survives exec.
func Enter() {
	report := os.NewFile(fence.ReportFD, "report")
	fmt.Fprint(report, enter(report))
}

func enter(report *os.File) error {
	var j Jail
	if err := json.NewDecoder(os.NewFile(fence.PlanFD, "plan")).Decode(&j); err != nil {
		return fmt.Errorf("%s: %w", fence.NoPlan, err)
	}
	// A guest's clock interrupts are its monitor's timers.
	timerslack.Restore()
	unix.Umask(0o022)
	if err := fence.BuildBareRoot(j.Root, j.addDevices); err != nil {
		return err
	}
	unix.Umask(0o077)
	if err := unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: j.MaxFileBytes, Max: j.MaxFileBytes}); err != nil {
		return fmt.Errorf("limit the size of files: %w", err)
	}
	if err := fence.Disarm(j.borrowIdentity); err != nil {
		return err
	}
	if err := errors.Join(forbidNewFiles(machine.SocketDir), filterCalls()); err != nil {
		return err
	}
	if err := unix.CloseRange(machine.ChannelFD+1, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("close descriptors: %w", err)
	}
	if _, err := report.WriteString(fence.Built); err != nil {
		return fmt.Errorf("the driver went away: %w", err)
	}
	return fmt.Errorf("execute %s: %w", j.Command[0], unix.Exec(j.Command[0], j.Command, nil))
}

// addDevices works in the new root. Root makes nodes of its own, since a borrowed id could not open the host's /dev/kvm.
func (j *Jail) addDevices() error {
	if j.Identity.Borrowed {
		if err := unix.Mount("tmpfs", "dev", "tmpfs", unix.MS_NOSUID|unix.MS_NOEXEC, "mode=755,size=4k"); err != nil {
			return fmt.Errorf("mount /dev: %w", err)
		}
	}
	for _, device := range j.Devices {
		var node unix.Stat_t
		err := unix.Stat(device, &node)
		if err == nil && j.Identity.Borrowed && node.Mode&0o006 != 0o006 {
			err = errors.Join(unix.Mknod("."+device, unix.S_IFCHR|0o600, int(node.Rdev)), unix.Chown("."+device, j.Identity.UID, j.Identity.GID))
		} else if err == nil {
			err = fence.ShowDevice(device, device)
		}
		if err != nil {
			return fmt.Errorf("give the monitor %s: %w", device, err)
		}
	}
	return nil
}

// borrowIdentity changes this thread alone.
func (j *Jail) borrowIdentity() error {
	if !j.Identity.Borrowed {
		return nil
	}
	for _, call := range [][2]uintptr{{unix.SYS_SETGROUPS, 0}, {unix.SYS_SETRESGID, uintptr(j.Identity.GID)}, {unix.SYS_SETRESUID, uintptr(j.Identity.UID)}} {
		if _, _, errno := unix.RawSyscall(call[0], call[1], call[1], call[1]); errno != 0 {
			return fmt.Errorf("become user %d: %w", j.Identity.UID, errno)
		}
	}
	return nil
}
