package cache

import (
	"context"
	"sync/atomic"
	"time"
)

const relayInterval = time.Second / 8

// turn is one caller's work on a name or an image.
type turn struct {
	over   chan struct{}
	latest atomic.Pointer[progress]
}

type progress struct {
	activity    string
	done, total int64
}

// inTurn runs work once nobody else is working on the key, and passes on their progress
// until then. Results are not shared, so one caller giving up fails no other.
func (c *Cache) inTurn(ctx context.Context, key string, report Report, work func(Report) (*Image, error)) (*Image, error) {
	ours := &turn{over: make(chan struct{})}
	for {
		c.mu.Lock()
		theirs := c.turns[key]
		if theirs == nil {
			c.turns[key] = ours
			c.mu.Unlock()
			break
		}
		c.mu.Unlock()
		select {
		case <-theirs.over:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(relayInterval):
			if p := theirs.latest.Load(); p != nil {
				report(p.activity, p.done, p.total)
			}
		}
	}
	defer func() {
		c.mu.Lock()
		delete(c.turns, key)
		c.mu.Unlock()
		close(ours.over)
	}()
	return work(func(activity string, done, total int64) {
		ours.latest.Store(&progress{activity, done, total})
		report(activity, done, total)
	})
}
