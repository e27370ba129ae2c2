package sqlstore

import (
	"maps"
	"slices"
	"sync"
)

// Everything is a topic that wakes every listener.
const Everything = "*"

// topics tells readers when to look again. A notice carries no data and notices merge,
// so a slow listener costs nothing and misses nothing.
type topics struct {
	mu        sync.Mutex
	listeners map[string]map[chan struct{}]bool
}

// Listen returns a channel that is ready after any of the topics was notified.
// Listen first and read second, or a change between the two is missed.
func (t *topics) Listen(names ...string) (changed <-chan struct{}, stop func()) {
	listener := make(chan struct{}, 1)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.listeners == nil {
		t.listeners = map[string]map[chan struct{}]bool{}
	}
	for _, name := range names {
		if t.listeners[name] == nil {
			t.listeners[name] = map[chan struct{}]bool{}
		}
		t.listeners[name][listener] = true
	}
	return listener, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, name := range names {
			if delete(t.listeners[name], listener); len(t.listeners[name]) == 0 {
				delete(t.listeners, name)
			}
		}
	}
}

// Notify wakes the listeners of the topics.
func (t *topics) Notify(names ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.Contains(names, Everything) {
		names = slices.Collect(maps.Keys(t.listeners))
	}
	for _, name := range names {
		for listener := range t.listeners[name] {
			select {
			case listener <- struct{}{}:
			default:
			}
		}
	}
}
