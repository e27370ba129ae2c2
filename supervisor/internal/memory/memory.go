// Package memory keeps a supervisor within a bound, whatever its workload and that workload's servers do.
//
// Every buffer has a limit of its own, but thousands of connections that each use all of theirs would
// take gigabytes. So the whole is measured, after each garbage collection and as data is read, which
// costs an idle supervisor nothing. At half of the bound new connections are refused, and at five eighths
// the newest are ended. At three quarters, garbage included, all reading waits for the collector.
package memory

import (
	"container/list"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/openshell/openshell/internal/quantity"
	"github.com/openshell/openshell/internal/socket"
	"github.com/openshell/openshell/internal/supervisorenv"
)

const (
	defaultBound = 1 << 30
	// leastBound has room for the program itself and an ordinary policy.
	leastBound = 128 << 20

	// paceEvery spaces the measures that readers take.
	paceEvery = 10 * time.Millisecond
	// unwinding lets ended connections close before the rest read on.
	unwinding = 50 * time.Millisecond
	// recheck spaces the collections that are forced while connections are refused.
	recheck, slowestRecheck = 500 * time.Millisecond, time.Minute
)

// ParseBound reads the value of [supervisorenv.MemoryVariable], which may be empty.
func ParseBound(text string) (int64, error) {
	if text == "" {
		return defaultBound, nil
	}
	bound, err := quantity.MemoryBytes(text)
	if err == nil && bound < leastBound {
		err = fmt.Errorf("%s is too little; give at least %dMi", text, leastBound>>20)
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w, and restart the gateway", supervisorenv.MemoryVariable, err)
	}
	return bound, nil
}

// Keeper admits connections while there is room. It is safe for concurrent use.
type Keeper struct {
	bound int64
	warn  func(message string)
	// news asks for a measure, and stale for a collection, since the last one's may be too high by now.
	news, stale chan struct{}

	// pacing is held by the reader that measures. The next is due so long after made.
	pacing sync.Mutex
	made   time.Time
	due    atomic.Int64

	mu sync.Mutex
	// open holds a context.CancelFunc for each connection, the newest last.
	open           list.List
	full           bool
	refused, ended int
	lastEnding     time.Time
	// effectSeen is the first collection that can show what that has freed.
	effectSeen int64
}

// NewKeeper returns one that admits everything until [Keeper.Run] is called. It warns when memory runs short, and when that is over.
func NewKeeper(bound int64, warn func(message string)) *Keeper {
	return &Keeper{bound: bound, warn: warn, made: time.Now(), news: make(chan struct{}, 1), stale: make(chan struct{}, 1)}
}

// Admit returns the context for a new connection, and what to call once that has ended. Both are nil if there is no room.
func (k *Keeper) Admit(ctx context.Context) (_ context.Context, release func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.full {
		k.refused++
		nudge(k.stale)
		return nil, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	entry := k.open.PushBack(cancel)
	return ctx, func() {
		cancel()
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.open.Remove(entry); k.full {
			nudge(k.stale)
		}
	}
}

// Run holds this process to the bound until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(k.bound / 16 * 11))
	afterEachCollection(ctx, func() { nudge(k.news) })
	defer socket.SetPacer(k.pace)()
	var recheckDue <-chan time.Time
	for wait := recheck; ; {
		select {
		case <-ctx.Done():
			return
		case <-k.news:
			k.judge(measure())
		case <-k.stale:
			if recheckDue == nil || wait > recheck {
				recheckDue, wait = time.After(recheck), recheck
			}
		case <-recheckDue:
			// A pooled buffer outlasts one collection.
			runtime.GC()
			runtime.GC()
			now := measure()
			k.judge(now)
			// Memory also comes free with no connection ending, as when a request does.
			if recheckDue = nil; now.held > k.bound/2 {
				wait = min(2*wait, slowestRecheck)
				recheckDue = time.After(wait)
			}
		}
	}
}

// pace has the readers do the measuring. When thousands are ready to run, a goroutine of
// ours would get its turn only after each of them had taken what it wanted.
func (k *Keeper) pace() {
	isDue := func() bool { return int64(time.Since(k.made)) >= k.due.Load() }
	if !isDue() {
		return
	}
	k.pacing.Lock()
	defer k.pacing.Unlock()
	if !isDue() {
		return
	}
	now := measure()
	if now.taken > k.bound/4*3 {
		runtime.GC()
		now = measure()
	}
	if k.judge(now) {
		time.Sleep(unwinding)
	}
	k.due.Store(int64(time.Since(k.made) + paceEvery))
}

// judge reports whether it has ended connections. The newest go first, which spares a long reply that a flood came after.
func (k *Keeper) judge(now usage) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	wasFull := k.full
	switch k.full = now.held > k.bound/2; {
	case k.full && !wasFull:
		k.warn(fmt.Sprintf("this sandbox's traffic has taken over half of its supervisor's %d MiB, so new connections are refused and the newest may be ended; keep fewer open, or raise %s",
			k.bound>>20, supervisorenv.MemoryVariable))
	case wasFull && !k.full:
		k.warn(fmt.Sprintf("the supervisor has memory again; for want of it, %d connections were refused and %d were ended", k.refused, k.ended))
		k.refused, k.ended = 0, 0
	}
	tooSoon := now.collections < k.effectSeen || now.held <= k.bound/4*3 && time.Since(k.lastEnding) < recheck
	if now.held <= k.bound/8*5 || k.open.Len() == 0 || tooSoon {
		return false
	}
	// As many as would bring it back to half, if all were alike.
	for range 1 + int(float64(k.open.Len())*float64(now.held-k.bound/2)/float64(now.held)) {
		k.open.Remove(k.open.Back()).(context.CancelFunc)()
		k.ended++
	}
	// The next collection may have begun already.
	k.lastEnding, k.effectSeen = time.Now(), now.collections+2
	nudge(k.stale)
	return true
}

type usage struct {
	// held is what the last collection could not free, and taken includes all that has come since. Both count the stacks.
	held, taken int64
	collections int64
}

func measure() usage {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"},
		{Name: "/gc/cycles/total:gc-cycles"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	return usage{held: value(0) + value(2), taken: value(1) + value(2), collections: value(3)}
}

func afterEachCollection(ctx context.Context, call func()) {
	// A pointer is never batched with other small objects, which could keep it alive.
	runtime.AddCleanup(new(*byte), func(struct{}) {
		if ctx.Err() == nil {
			afterEachCollection(ctx, call)
			call()
		}
	}, struct{}{})
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
