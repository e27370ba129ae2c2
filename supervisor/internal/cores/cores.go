// Package cores keeps a supervisor on one processor until it needs more.
//
// With a processor to spare, Go wakes another thread whenever a goroutine becomes ready. A connection
// passes through several goroutines in turn, so that finds no work to share, and only delays it.
package cores

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"runtime/metrics"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// reviewEvery is counted in the process's own running time, so an idle one is never woken.
	reviewEvery = 20 * time.Millisecond
	// These are shares of one core. Between them nothing changes.
	narrowBelow, widenAbove = 0.55, 0.7
	// patience is how many light reviews in a row end a busy time. Fewer may be a stall.
	patience = 10
	// queue is more goroutines than one connection has ready at once.
	queue = 4
)

// Fit matches the processors to the load until ctx ends, unless GOMAXPROCS has chosen their number.
func Fit(ctx context.Context) {
	if os.Getenv("GOMAXPROCS") == "" {
		fit(ctx, newMeter())
	}
}

func fit(ctx context.Context, measure func() float64) {
	due := make(chan os.Signal, 1)
	signal.Notify(due, unix.SIGVTALRM)
	defer signal.Stop(due)
	if _, err := unix.Setitimer(unix.ItimerVirtual, unix.MakeItimerval(reviewEvery, reviewEvery)); err != nil {
		return // It keeps them all, and is only slower.
	}
	defer unix.Setitimer(unix.ItimerVirtual, unix.Itimerval{}) //nolint:errcheck // it has worked once
	defer runtime.SetDefaultGOMAXPROCS()
	for narrow, busy := false, 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-due:
		}
		switch load := measure(); {
		case load > widenAbove:
			if narrow {
				runtime.SetDefaultGOMAXPROCS()
			}
			narrow, busy = false, patience
		case load < narrowBelow && !narrow:
			if busy--; busy <= 0 {
				runtime.GOMAXPROCS(1)
				narrow = true
			}
		}
	}
}

// newMeter returns a function that says how many cores the process has kept busy since the last call. On a
// machine with other work it may not get a whole one however much it needs, so a queue counts as one too.
func newMeter() func() float64 {
	since, usedThen := time.Now(), used()
	waiting := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	return func() float64 {
		now, usedNow := time.Now(), used()
		load := float64(usedNow-usedThen) / float64(now.Sub(since))
		since, usedThen = now, usedNow
		if metrics.Read(waiting); waiting[0].Value.Uint64() >= queue {
			return max(load, 1)
		}
		return load
	}
}

func used() time.Duration {
	var clock unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &clock) // Every kernel has this clock.
	return time.Duration(clock.Nano())
}
