// Package memory keeps a supervisor within a bound, whatever its workload and that workload's servers do.
//
// Every buffer has a limit of its own, but thousands of connections that each use all of theirs would
// take gigabytes. So the whole is measured after each garbage collection, which costs an idle supervisor
// nothing. At half of the bound new connections are refused, and at five eighths the newest are ended.
// The rest is room for garbage, and for what arrives between two collections.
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

	// unwinding lets ended connections give up their memory before it is measured again.
	unwinding = 50 * time.Millisecond
	// recheck spaces the collections that are forced while connections are refused.
	recheck = time.Second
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
	// collected says that there is a new measure, and stale that the last one may be too high by now.
	collected, stale chan struct{}

	mu sync.Mutex
	// open holds a context.CancelFunc for each connection, the newest last.
	open           list.List
	full           bool
	refused, ended int
}

// NewKeeper returns one that admits everything until [Keeper.Run] is called. It warns when memory runs short, and when that is over.
func NewKeeper(bound int64, warn func(message string)) *Keeper {
	return &Keeper{bound: bound, warn: warn, collected: make(chan struct{}, 1), stale: make(chan struct{}, 1)}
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
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(k.bound / 4 * 3))
	afterEachCollection(ctx, func() { nudge(k.collected) })
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.stale:
			if due == nil {
				due = time.After(recheck)
			}
		case <-due:
			due = nil
			collect()
			nudge(k.collected)
		case <-k.collected:
			for k.judge(held()) {
				time.Sleep(unwinding)
				collect()
			}
		}
	}
}

// judge reports whether it has ended connections. The newest go first, which spares a long reply that a flood came after.
func (k *Keeper) judge(held int64) (shed bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	wasFull := k.full
	switch k.full = held > k.bound/2; {
	case k.full && !wasFull:
		k.warn(fmt.Sprintf("this sandbox's traffic holds %d MiB of its supervisor's %d, so new connections are refused and the newest may be ended; keep fewer open, or raise %s",
			held>>20, k.bound>>20, supervisorenv.MemoryVariable))
	case wasFull && !k.full:
		k.warn(fmt.Sprintf("the supervisor has memory again; for want of it, %d connections were refused and %d were ended", k.refused, k.ended))
		k.refused, k.ended = 0, 0
	}
	if held <= k.bound/8*5 || k.open.Len() == 0 {
		return false
	}
	// As many as would bring it back to half, if all were alike.
	for range 1 + int(float64(k.open.Len())*float64(held-k.bound/2)/float64(held)) {
		k.open.Remove(k.open.Back()).(context.CancelFunc)()
		k.ended++
	}
	return true
}

// held is what the last collection could not free, and the stacks.
func held() int64 {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}

// collect runs twice, since a pooled buffer outlasts one collection.
func collect() {
	runtime.GC()
	runtime.GC()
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
