// Package memory keeps a supervisor within a bound, whatever its workload and that workload's servers do.
//
// Every buffer has a limit of its own, but thousands of connections that each use all of theirs would
// take gigabytes. So the whole is measured after each garbage collection, which costs an idle supervisor
// nothing. At half of the bound new connections are refused, and at five eighths the newest are ended.
// A crowd of connections can outrun the collector, so then the heap itself is watched, and at three
// quarters the crowd is halved again and again. The rest is room for what arrives meanwhile.
package memory

import (
	"container/list"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/openshell/openshell/internal/quantity"
	"github.com/openshell/openshell/internal/supervisorenv"
)

const (
	defaultBound = 1 << 30
	// leastBound has room for the program itself and an ordinary policy.
	leastBound = 128 << 20

	// With more connections than crowd, memory is also measured every crowdWatch.
	crowd      = 32
	crowdWatch = 25 * time.Millisecond
	// recheck spaces the collections that are forced while connections are refused.
	recheck = 500 * time.Millisecond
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

	mu sync.Mutex
	// open holds a context.CancelFunc for each connection, the newest last.
	open           list.List
	full           bool
	refused, ended int
	// effectSeen is the collection that shows what the last ending of connections has freed.
	effectSeen int64
}

// NewKeeper returns one that admits everything until [Keeper.Run] is called. It warns when memory runs short, and when that is over.
func NewKeeper(bound int64, warn func(message string)) *Keeper {
	return &Keeper{bound: bound, warn: warn, news: make(chan struct{}, 1), stale: make(chan struct{}, 1)}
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
	if k.open.Len() == crowd+1 {
		nudge(k.news)
	}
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
	var collector sync.WaitGroup
	defer collector.Wait()
	collector.Go(func() { k.collectWhenStale(ctx) })
	for {
		// News of a collection waits behind every goroutine that is ready to run. A timer goes first.
		var tick <-chan time.Time
		if crowded := k.judge(measure()); crowded {
			tick = time.After(crowdWatch)
		}
		select {
		case <-ctx.Done():
			return
		case <-k.news:
		case <-tick:
		}
	}
}

func (k *Keeper) collectWhenStale(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.stale:
		}
		select {
		case <-ctx.Done():
		case <-time.After(recheck):
			// A pooled buffer outlasts one collection.
			runtime.GC()
			runtime.GC()
			nudge(k.news)
		}
	}
}

// judge ends the newest connections first, which spares a long reply that a flood came after.
func (k *Keeper) judge(now usage) (crowded bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	surging, wasFull := now.taken > k.bound/4*3, k.full
	switch k.full = surging || now.held > k.bound/2; {
	case k.full && !wasFull:
		k.warn(fmt.Sprintf("this sandbox's traffic has taken over half of its supervisor's %d MiB, so new connections are refused and the newest may be ended; keep fewer open, or raise %s",
			k.bound>>20, supervisorenv.MemoryVariable))
	case wasFull && !k.full:
		k.warn(fmt.Sprintf("the supervisor has memory again; for want of it, %d connections were refused and %d were ended", k.refused, k.ended))
		k.refused, k.ended = 0, 0
	}
	switch open := k.open.Len(); {
	case surging && open > crowd:
		k.end(min(open/2, open-crowd), now)
	case now.held > k.bound/8*5 && open > 0 && now.collections >= k.effectSeen:
		// As many as would bring it back to half, if all were alike.
		k.end(1+int(float64(open)*float64(now.held-k.bound/2)/float64(now.held)), now)
	}
	return k.open.Len() > crowd
}

func (k *Keeper) end(count int, now usage) {
	for range count {
		k.open.Remove(k.open.Back()).(context.CancelFunc)()
	}
	// The next collection may have begun already.
	k.ended, k.effectSeen = k.ended+count, now.collections+2
	nudge(k.stale)
}

type usage struct {
	// held is what the last collection could not free, and taken includes all that has come since. Both count the stacks.
	held, taken int64
	collections int64
}

func measure() usage {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/unused:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"}, {Name: "/gc/cycles/total:gc-cycles"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	return usage{held: value(0) + value(3), taken: value(1) + value(2) + value(3), collections: value(4)}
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
