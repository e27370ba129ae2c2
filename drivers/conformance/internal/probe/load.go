package probe

import (
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var (
	// Burn uses so much processor time as fast as it can, and returns how long that took.
	Burn = Op[time.Duration, time.Duration]{"use the processor", burn}
	// Fill uses so many bytes of memory. It may well be killed for it.
	Fill = Op[int, Outcome]{"use memory", fill}
	// Fork returns how many processes it could have at once, up to the number given.
	Fork = Op[int, int]{"start processes", fork}
)

// burners is enough to get a fair share of a busy machine.
const burners = 4

func burn(amount time.Duration) (time.Duration, error) {
	used := func() time.Duration {
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now) // Linux has this clock.
		return time.Duration(now.Nano())
	}
	runtime.GOMAXPROCS(burners)
	start, goal := time.Now(), used()+amount
	var all sync.WaitGroup
	for range burners {
		all.Go(func() {
			for used() < goal {
			}
		})
	}
	all.Wait()
	return time.Since(start), nil
}

func fill(bytes int) (Outcome, error) {
	memory, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return outcome(err), nil
	}
	for i := 0; i < bytes; i += os.Getpagesize() {
		memory[i] = 1
	}
	return OK, unix.Munmap(memory)
}

// fork's children exit at once. They count against every limit until they are reaped, and cost nothing meanwhile.
func fork(most int) (int, error) {
	// Go dies if it cannot start a thread, so it must have no reason to want one.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(-1)
	count := 0
	for count < most && forkAndExit() {
		count++
	}
	for range count {
		_, _, _ = syscall.RawSyscall6(unix.SYS_WAIT4, ^uintptr(0), 0, 0, 0, 0, 0)
	}
	return count, nil
}

// The child has no Go runtime to grow its stack.
//
//go:nosplit
func forkAndExit() bool {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if errno == 0 && pid == 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
	}
	return errno == 0
}
