// Package journal spools a supervisor's events and ships them to the gateway in order. Recording
// never waits for the gateway. An event that finds no room still takes its sequence number, so
// the audit service sees exactly which are missing.
package journal

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/spool"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	defaultSpoolBytes = 64 << 20
	maxMessageBytes   = 1024
	// KeptDenials is how many of the latest denials stay readable after they are shipped.
	KeptDenials = 100
)

// Journal is safe for concurrent use.
type Journal struct {
	queued chan struct{} // there is something to ship
	urgent chan struct{} // and it should not wait
	// blocking says that new traffic must be refused, and refused counts it.
	blocking atomic.Bool
	refused  atomic.Int64

	mu        sync.Mutex
	queue     queue
	block     bool
	frame     []byte
	denials   []*auditv1.Event
	fullSince time.Time
	numbered  uint64        // the last sequence number given out
	spooled   uint64        // the last one that found room
	stored    uint64        // the last one acknowledged
	progress  chan struct{} // closed and replaced when stored moves
}

// New returns an empty journal that spools in a folder or, if that is "", in memory.
func New(folder string) *Journal {
	return &Journal{
		queued: make(chan struct{}, 1), urgent: make(chan struct{}, 1), progress: make(chan struct{}),
		queue: queue{folder: folder, limit: defaultSpoolBytes},
	}
}

// Configure sets the size of the spool, and whether new traffic stops when that is nearly full.
func (j *Journal) Configure(spoolBytes int, block bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.queue.limit, j.block = cmp.Or(spoolBytes, defaultSpoolBytes), block
	j.blocking.Store(block && j.queue.nearlyFull())
}

// Refuses reports whether a new connection or request must be refused, since its events might not be kept. It counts those.
func (j *Journal) Refuses() bool {
	if !j.blocking.Load() {
		return false
	}
	j.refused.Add(1)
	return true
}

// Record takes over the event, and gives it its time and sequence number.
func (j *Journal) Record(event *auditv1.Event) {
	event.Message = safetext.Clip(event.GetMessage(), maxMessageBytes)
	j.mu.Lock()
	defer j.mu.Unlock()
	// The last quarter is for what is not routine. When traffic stops instead, what was under way always has room, within the limits on that.
	if j.block {
		j.push(event, j.queue.full() && cmp.Or(event.GetHttp().GetTransfer(), event.GetNetwork().GetTransfer()) == nil)
	} else {
		j.push(event, j.queue.full() || j.queue.nearlyFull() && isRoutine(event))
	}
	if j.queue.nearlyFull() && j.fullSince.IsZero() {
		j.fullSince = time.Now()
	}
	j.blocking.Store(j.block && j.queue.nearlyFull())
	if verdictOf(event) == auditv1.Verdict_VERDICT_DENIED {
		j.denials = append(j.denials[max(len(j.denials)+1-KeptDenials, 0):], event)
	}
}

// End records that no event is missing after this one.
func (j *Journal) End(failed bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.noteFullness()
	j.push(&auditv1.Event{Severity: auditv1.Severity_SEVERITY_INFO, EndsStream: true, Detail: &auditv1.Event_Lifecycle{
		Lifecycle: &auditv1.Lifecycle{Activity: auditv1.Lifecycle_ACTIVITY_STOP, Application: "supervisor", Failed: failed},
	}}, false)
}

func (j *Journal) push(event *auditv1.Event, drop bool) {
	j.numbered++
	event.Sequence, event.Time = j.numbered, timestamppb.Now()
	var err error
	if j.frame, err = spool.AppendFrame(j.frame[:0], event); drop || err != nil {
		return
	}
	j.spooled = j.numbered
	if j.queue.add(j.frame, j.numbered) {
		nudge(j.urgent)
	}
	nudge(j.queued)
}

// noteFullness runs once for each time that the spool has filled, so it cannot itself flood it.
func (j *Journal) noteFullness() {
	if j.fullSince.IsZero() {
		return
	}
	message := "the spool of events was full from " + j.fullSince.UTC().Format(time.RFC3339) + " until now"
	if refused := j.refused.Swap(0); refused > 0 {
		message += fmt.Sprintf("; %d connections and requests were refused for that", refused)
	}
	j.fullSince = time.Time{}
	j.push(warning("spool", message), false)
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
	for key, value := range evidence {
		evidence[key] = safetext.Clip(value, maxMessageBytes)
	}
	j.Record(&auditv1.Event{
		Severity: auditv1.Severity_SEVERITY_HIGH, Message: title, Detail: &auditv1.Event_Finding{Finding: &auditv1.Finding{Type: kind, Evidence: evidence}},
	})
}

// Warn records a diagnostic for the sandbox's owner.
func (j *Journal) Warn(target, message string) { j.Record(warning(target, message)) }

func warning(target, message string) *auditv1.Event {
	return &auditv1.Event{
		Severity: auditv1.Severity_SEVERITY_LOW, Message: message,
		Detail: &auditv1.Event_Diagnostic{Diagnostic: &auditv1.Diagnostic{Level: auditv1.Level_LEVEL_WARN, Target: target}},
	}
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
