package cores

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"
)

func TestProcessorsFollowTheLoad(t *testing.T) {
	runtime.SetDefaultGOMAXPROCS()
	all := runtime.GOMAXPROCS(0)
	if all == 1 {
		t.Skip("this machine has one processor, so there is nothing to choose")
	}
	// The load is made up, since the real one depends on the machine's other work. The reviews are real.
	var percent atomic.Int64
	workUntil := func(processors int) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); runtime.GOMAXPROCS(0) != processors; runtime.Gosched() {
			if time.Now().After(deadline) {
				t.Fatalf("at a load of %d%% it has %d processors, not %d", percent.Load(), runtime.GOMAXPROCS(0), processors)
			}
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go fit(ctx, func() float64 { return float64(percent.Load()) / 100 })
	workUntil(1)
	percent.Store(90)
	workUntil(all)
	percent.Store(30)
	workUntil(1)
	cancel()
	workUntil(all)
}

func TestAQueueCountsAsAFullCore(t *testing.T) {
	defer runtime.SetDefaultGOMAXPROCS()
	runtime.GOMAXPROCS(1)
	measure := newMeter()
	var done atomic.Bool
	defer done.Store(true)
	time.Sleep(10 * time.Millisecond) // so that the time used cannot make a full core
	for range queue {
		go func() {
			for !done.Load() {
				runtime.Gosched()
			}
		}()
	}
	if load := measure(); load != 1 {
		t.Errorf("the load is %v", load)
	}
}
