package image

import (
	"sync"
	"time"

	imagev1 "github.com/openshell/openshell/proto/openshell/image/v1"
)

const reportInterval = time.Second / 10

// Reporter sends progress, at most ten messages a second. Any goroutine may use it.
type Reporter struct {
	mu   sync.Mutex
	send func(*imagev1.Preparation) error
	last time.Time
}

// NewReporter never calls send from two goroutines at once, nor again once it has failed.
func NewReporter(send func(*imagev1.Preparation) error) *Reporter { return &Reporter{send: send} }

// Report drops a message that comes too soon after the last. A total of zero is unknown.
func (r *Reporter) Report(activity string, done, total int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.send == nil || time.Since(r.last) < reportInterval {
		return
	}
	progress := &imagev1.Progress{Activity: activity, DoneBytes: done, TotalBytes: total}
	if r.send(&imagev1.Preparation{Message: &imagev1.Preparation_Progress{Progress: progress}}) != nil {
		r.send = nil
	}
	r.last = time.Now()
}
