// Package idle notices when the gateway has had nothing to do for a while.
package idle

import (
	"sync"
	"time"
)

// Tracker counts reasons to stay: open calls, and sandboxes that run or have work pending.
type Tracker struct {
	timeout time.Duration
	onIdle  func()

	mu    sync.Mutex
	holds int
	timer *time.Timer
}

// New returns a tracker that calls onIdle after timeout without a hold, counted from the
// last release. A zero timeout means never.
func New(timeout time.Duration, onIdle func()) *Tracker {
	return &Tracker{timeout: timeout, onIdle: onIdle}
}

// Hold keeps the gateway busy until release is first called.
func (t *Tracker) Hold() (release func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.holds++
	if t.timer != nil {
		t.timer.Stop()
	}
	return sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.holds--; t.holds == 0 && t.timeout > 0 {
			t.timer = time.AfterFunc(t.timeout, t.onIdle)
		}
	})
}
