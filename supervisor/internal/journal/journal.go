// Package journal queues a supervisor's events and ships them to the gateway in
// order. Recording never blocks enforcement: when the queue is full, events are
// dropped and the log says how many.
package journal

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/internal/safetext"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// maxQueuedBytes bounds what waits, as encoded, while the gateway is slow or away.
	maxQueuedBytes = 8 << 20
	// Allowed traffic stops short of that, so that it cannot crowd out denials.
	maxRoutineBytes = maxQueuedBytes / 4 * 3

	maxBatchEvents  = 1024
	maxBatchBytes   = 1 << 20
	maxMessageBytes = 1024

	// gather lets a batch build up. Readers do not notice it, since they ask for a Flush.
	gather     = 50 * time.Millisecond
	retryDelay = 500 * time.Millisecond

	// KeptDenials is how many of the latest denials stay readable after they are shipped.
	KeptDenials = 100
)

// Journal is safe for concurrent use.
type Journal struct {
	queued chan struct{} // there is something to ship
	urgent chan struct{} // and it should not wait

	mu       sync.Mutex
	queue    []entry
	denials  []*auditv1.Event
	bytes    int
	dropped  int
	recorded uint64        // the last sequence number given out
	stored   uint64        // the last one acknowledged
	progress chan struct{} // closed and replaced when stored moves
}

type entry struct {
	event *auditv1.Event
	size  int
}

// New returns an empty journal.
func New() *Journal {
	return &Journal{queued: make(chan struct{}, 1), urgent: make(chan struct{}, 1), progress: make(chan struct{})}
}

// Record takes over the event, and gives it its time and sequence number.
func (j *Journal) Record(event *auditv1.Event) {
	event.Message = safetext.Clip(event.GetMessage(), maxMessageBytes)
	size, limit := proto.Size(event), maxQueuedBytes
	if isRoutine(event) {
		limit = maxRoutineBytes
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.bytes+size > limit {
		j.dropped++
		return
	}
	j.push(event, size)
}

// isRoutine leaves out what broke a rule in audit mode, and changes of policy, though they too are informational.
func isRoutine(event *auditv1.Event) bool {
	return event.GetSeverity() == auditv1.Severity_SEVERITY_INFO && event.GetConfig() == nil && verdictOf(event) != auditv1.Verdict_VERDICT_AUDITED
}

func verdictOf(event *auditv1.Event) auditv1.Verdict {
	return cmp.Or(event.GetHttp().GetDecision(), event.GetNetwork().GetDecision()).GetVerdict()
}

// Denials returns the latest denials, oldest first. They must not be changed.
func (j *Journal) Denials() []*auditv1.Event {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.denials)
}

// Finding records a High detection finding.
func (j *Journal) Finding(kind, title string, evidence map[string]string) {
	j.Record(finding(kind, title, evidence))
}

// Warn records a diagnostic for the sandbox's owner.
func (j *Journal) Warn(target, message string) {
	j.Record(&auditv1.Event{
		Severity: auditv1.Severity_SEVERITY_LOW,
		Message:  message,
		Detail: &auditv1.Event_Diagnostic{
			Diagnostic: &auditv1.Diagnostic{Level: auditv1.Level_LEVEL_WARN, Target: target},
		},
	})
}

func finding(kind, title string, evidence map[string]string) *auditv1.Event {
	for key, value := range evidence {
		evidence[key] = safetext.Clip(value, maxMessageBytes)
	}
	return &auditv1.Event{
		Severity: auditv1.Severity_SEVERITY_HIGH,
		Message:  title,
		Detail:   &auditv1.Event_Finding{Finding: &auditv1.Finding{Type: kind, Evidence: evidence}},
	}
}

func (j *Journal) push(event *auditv1.Event, size int) {
	j.recorded++
	event.Sequence, event.Time = j.recorded, timestamppb.Now()
	j.queue = append(j.queue, entry{event, size})
	j.bytes += size
	if verdictOf(event) == auditv1.Verdict_VERDICT_DENIED {
		j.denials = append(j.denials[max(len(j.denials)+1-KeptDenials, 0):], event)
	}
	nudge(j.queued)
	if len(j.queue) >= maxBatchEvents {
		nudge(j.urgent)
	}
}

// noteDropped runs only when a batch has left or a reader waits, so it cannot itself flood the queue.
func (j *Journal) noteDropped() {
	if j.dropped == 0 {
		return
	}
	event := finding("openshell.audit.events_dropped",
		fmt.Sprintf("%d events were dropped while the gateway could not take them", j.dropped),
		map[string]string{"count": strconv.Itoa(j.dropped)})
	j.dropped = 0
	j.push(event, proto.Size(event))
}

// Ship hands batches to store until ctx ends. A batch that fails is offered again.
func (j *Journal) Ship(ctx context.Context, store func(context.Context, []*auditv1.Event) error) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-j.queued:
		}
		j.pause(ctx, gather)
		batch := j.peek()
		if len(batch) == 0 {
			continue
		}
		if err := store(ctx, batch); err != nil {
			select {
			case <-ctx.Done():
			case <-time.After(retryDelay):
			}
			nudge(j.queued)
			continue
		}
		j.acknowledge(len(batch))
	}
}

func (j *Journal) pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-j.urgent:
	case <-time.After(d):
	}
}

func (j *Journal) peek() []*auditv1.Event {
	j.mu.Lock()
	defer j.mu.Unlock()
	var batch []*auditv1.Event
	size := 0
	for _, e := range j.queue {
		if len(batch) == maxBatchEvents || size >= maxBatchBytes {
			break
		}
		batch, size = append(batch, e.event), size+e.size
	}
	return batch
}

func (j *Journal) acknowledge(count int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, e := range j.queue[:count] {
		j.bytes -= e.size
		j.stored = e.event.GetSequence()
	}
	clear(j.queue[:count])
	j.queue = j.queue[count:]
	j.noteDropped()
	if len(j.queue) > 0 {
		nudge(j.queued)
	}
	if len(j.queue) >= maxBatchEvents {
		nudge(j.urgent)
	}
	close(j.progress)
	j.progress = make(chan struct{})
}

// Flush returns once every event recorded before the call is stored.
func (j *Journal) Flush(ctx context.Context) error {
	j.mu.Lock()
	j.noteDropped()
	target := j.recorded
	for j.stored < target {
		progress := j.progress
		j.mu.Unlock()
		nudge(j.urgent)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-progress:
		}
		j.mu.Lock()
	}
	j.mu.Unlock()
	return nil
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
