// Package harden protects the runtime from a workload that has the same user id,
// and checks that the driver built the fence that everything else relies on.
package harden

import (
	"fmt"
	"math"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	lastSignal = 64
	sigsetSize = 8
	// maxProcs keeps the runtime's share of the process limit small on a large machine.
	maxProcs = 4
)

// Protect makes the runtime unreadable and deaf to signals. The price is that a nil
// dereference kills it without a trace, and that only its supervisor or SIGKILL from
// outside can stop it.
func Protect() error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("become non-dumpable: %w", err)
	}
	if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}); err != nil {
		return fmt.Errorf("turn off core dumps: %w", err)
	}
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("keep inherited descriptors from the workload: %w", err)
	}
	// With two, one goroutine still runs while another is stuck in vfork.
	runtime.GOMAXPROCS(min(max(runtime.GOMAXPROCS(0), 2), maxProcs))
	return resetSignals()
}

// resetSignals removes Go's handlers, several of which end the process. The kernel
// discards a signal from inside the namespace for which PID 1 has no handler.
func resetSignals() error {
	var defaultAction [4]uint64
	for signal := unix.Signal(1); signal <= lastSignal; signal++ {
		switch signal {
		case unix.SIGKILL, unix.SIGSTOP, unix.SIGCHLD, unix.SIGURG:
			continue
		}
		_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&defaultAction)), 0, sigsetSize, 0, 0)
		if errno != 0 {
			return fmt.Errorf("reset signal %d: %w", signal, errno)
		}
	}
	return nil
}

// ReserveThreads starts enough threads for so many goroutines to block in system calls, and Go
// then keeps them idle. Any that it started later would come out of the workload's process limit.
func ReserveThreads(blocking int) {
	var locked sync.WaitGroup
	locked.Add(blocking + maxProcs)
	for range blocking + maxProcs {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		}()
	}
	locked.Wait()
}
