//go:build linux

// Package timerslack lets the kernel run our processes' timers a little late.
//
// While a Go program is busy, its runtime's monitor thread sleeps for 20 µs at a time. In a
// virtual machine each such timer is a trip to the host, and together they were a tenth of the
// processor time of a sandbox's start. Nothing of ours needs a timer to be that punctual.
//
// A thread or process inherits the slack of the thread that starts it, so whatever runs
// another's program must [Restore] it first.
package timerslack

import (
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// usual is the kernel's default.
	usual   = 50 * time.Microsecond
	relaxed = 500 * time.Microsecond
)

// Relax applies to every thread. It waits for them all, so it belongs at the start of main.
func Relax() {
	// It fails in a program that links C, which is then only slower.
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(relaxed), 0)
}

// Restore applies to the calling thread, which it locks for the exec that is to follow.
func Restore() {
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(usual), 0, 0, 0) // The kernel takes any value.
}
