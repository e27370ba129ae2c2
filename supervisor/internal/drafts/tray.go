// Package drafts turns denials into draft rules and takes them to the gateway. Adding a
// denial never blocks enforcement: repeats are counted, and what finds no room has no draft
// until it happens again. Under --ask, [Questions] has traffic wait for the decision on its draft.
package drafts

import (
	"context"
	"sync"
	"time"

	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	// maxDenials bounds the different denials that wait, and so one report.
	maxDenials = 256
	// maxDenialsPerHost keeps a flood at one host from taking all of that room.
	maxDenialsPerHost = 32
	// maxReportBytes is half of what the gateway takes in one message.
	maxReportBytes = 4 << 20
	// spacing bounds how often a flood makes the gateway write. A reader does not wait for it.
	spacing    = 200 * time.Millisecond
	retryDelay = 500 * time.Millisecond
)

// Tray is safe for concurrent use.
type Tray struct {
	filled, urgent chan struct{}

	mu     sync.Mutex
	policy *policy.Policy
	// changed is closed when the policy is replaced.
	changed chan struct{}
	filling *batch
	// sending is the last batch that was taken.
	sending *batch
}

type batch struct {
	denials []proposal.Denial
	hits    map[proposal.Denial]int64
	perHost map[string]int
	traces  map[proposal.Denial]string
	sent    chan struct{}
}

// NewTray returns a tray that drafts nothing until it has a policy.
func NewTray() *Tray {
	return &Tray{filled: make(chan struct{}, 1), urgent: make(chan struct{}, 1), changed: make(chan struct{})}
}

// SetPolicy names the effective policy that drafts must fit, once it is in force. It may be nil.
func (t *Tray) SetPolicy(effective *policy.Policy) {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.changed)
	t.policy, t.changed = effective, make(chan struct{})
}

func (t *Tray) current() (effective *policy.Policy, changed <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.policy, t.changed
}

// Add counts one denial.
func (t *Tray) Add(denial proposal.Denial) {
	if !proposal.Draftable(denial.Cause) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.filling == nil {
		t.filling = &batch{hits: map[proposal.Denial]int64{}, perHost: map[string]int{}, traces: map[proposal.Denial]string{}, sent: make(chan struct{})}
		signal(t.filled)
	}
	b := t.filling
	if b.hits[denial] == 0 {
		if len(b.denials) == maxDenials || b.perHost[denial.Host] == maxDenialsPerHost {
			return
		}
		b.denials = append(b.denials, denial)
		b.perHost[denial.Host]++
		b.traces[denial] = markDenial(denial)
	}
	b.hits[denial]++
}

// Ship hands drafts to report until ctx ends. Those that fail are offered again.
func (t *Tray) Ship(ctx context.Context, report func(context.Context, []*sessionv1.Draft) error) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.filled:
		}
		t.mu.Lock()
		b, effective := t.filling, t.policy
		t.filling, t.sending = nil, b
		t.mu.Unlock()
		for drafts := b.draft(effective); len(drafts) > 0 && report(ctx, drafts) != nil; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(retryDelay):
			}
		}
		close(b.sent)
		select {
		case <-ctx.Done():
		case <-t.urgent:
		case <-time.After(spacing):
		}
	}
}

func (b *batch) draft(effective *policy.Policy) (drafts []*sessionv1.Draft) {
	bytes := 0
	for _, denial := range b.denials {
		_, draft := draftOf(effective, denial)
		if size := len(draft.GetRule()) + len(draft.GetRationale()); draft != nil && bytes+size <= maxReportBytes {
			draft.Hits, draft.Traceparent = b.hits[denial], b.traces[denial]
			drafts, bytes = append(drafts, draft), bytes+size
		}
	}
	return drafts
}

// Flush returns once the drafts of every denial so far have been reported.
func (t *Tray) Flush(ctx context.Context) error {
	t.mu.Lock()
	last := t.sending
	if t.filling != nil {
		last = t.filling
		signal(t.urgent)
	}
	t.mu.Unlock()
	if last == nil {
		return nil
	}
	select {
	case <-last.sent:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
