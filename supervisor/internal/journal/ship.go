package journal

import (
	"context"
	"os"
	"time"

	"github.com/openshell/openshell/internal/spool"
)

const (
	// gather lets a batch build up. Readers do not notice it, since they ask for a Flush.
	gather = 100 * time.Millisecond
	// After a batch of busyEvents the next may take busyGather, since each costs a signature and a sync.
	busyEvents, busyGather = 100, 500 * time.Millisecond

	retryDelay = 500 * time.Millisecond
)

// Ship hands batches to store until ctx ends. A batch that fails is offered again.
func (j *Journal) Ship(ctx context.Context, store func(context.Context, spool.Batch) error) {
	for patience := gather; ctx.Err() == nil; {
		wait(ctx, j.queued, nil)
		wait(ctx, j.urgent, time.After(patience))
		s := j.oldest()
		if s == nil {
			continue
		}
		batch, err := s.read()
		if err == nil {
			err = store(ctx, batch)
		}
		if err != nil {
			wait(ctx, nil, time.After(retryDelay))
			nudge(j.queued)
			continue
		}
		os.Remove(s.path)
		j.acknowledge(s)
		if patience = gather; len(batch) >= busyEvents {
			patience = busyGather
		}
	}
}

func wait(ctx context.Context, signal <-chan struct{}, timeout <-chan time.Time) {
	select {
	case <-ctx.Done():
	case <-signal:
	case <-timeout:
	}
}

func (j *Journal) oldest() *segment {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.queue.segments) == 0 {
		return nil
	}
	j.queue.segments[0].seal()
	return j.queue.segments[0]
}

func (j *Journal) acknowledge(s *segment) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.queue.removeFirst()
	if j.stored = max(j.stored, s.last); !j.queue.nearlyFull() {
		j.blocking.Store(false)
		j.noteFullness()
	}
	if len(j.queue.segments) > 0 {
		nudge(j.queued)
	}
	// What came while the last batch was on its way is no reason for haste, unless it fills a segment.
	if len(j.queue.segments) > 0 && j.queue.segments[0].sealed {
		nudge(j.urgent)
	}
	close(j.progress)
	j.progress = make(chan struct{})
}

// Flush returns once every event recorded before the call is stored, or known to be missing.
func (j *Journal) Flush(ctx context.Context) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for target := j.numbered; j.stored < target && (j.stored < j.spooled || !j.fullSince.IsZero()) && ctx.Err() == nil; {
		progress := j.progress
		j.mu.Unlock()
		nudge(j.urgent)
		wait(ctx, progress, nil)
		j.mu.Lock()
	}
	return ctx.Err()
}
