package engine

import (
	"maps"
	"slices"
	"sync"
)

// table holds the sandboxes that have a folder, and those that a call is working on.
type table struct {
	mu    sync.Mutex
	byUID map[string]*sandbox
}

// acquire returns a sandbox for the caller alone until it is released.
func (t *table) acquire(d *Driver, uid string) *sandbox {
	t.mu.Lock()
	if t.byUID == nil {
		t.byUID = map[string]*sandbox{}
	}
	s := t.byUID[uid]
	if s == nil {
		s = &sandbox{driver: d, uid: uid}
		t.byUID[uid] = s
	}
	s.users++
	t.mu.Unlock()
	s.mu.Lock()
	return s
}

func (t *table) release(s *sandbox) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.users--; s.users == 0 && !s.stored {
		delete(t.byUID, s.uid)
	}
	s.mu.Unlock()
}

func (t *table) uids() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.byUID))
}
