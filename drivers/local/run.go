package local

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/openshell/openshell/drivers/local/internal/cgroup"
	"github.com/openshell/openshell/drivers/local/internal/process"
)

const (
	// supervisorGrace lets a supervisor report its last events once the runtime is gone.
	supervisorGrace = 5 * time.Second
	// How much of a log goes into a message.
	tailBytes = 1024
	tailLines = 5
)

// run is the two halves of one generation.
type run struct {
	runtime, supervisor *process.Process
	// stopped means that we ended them, so there is nothing to explain.
	stopped atomic.Bool
	// over is closed once both are gone and message is set.
	over    chan struct{}
	message string
}

func newRun(runtime, supervisor *process.Process) *run {
	return &run{runtime: runtime, supervisor: supervisor, over: make(chan struct{})}
}

func (r *run) kill() {
	r.stopped.Store(!hasEnded(r.runtime) && !hasEnded(r.supervisor) || r.stopped.Load())
	r.runtime.Kill()
	r.supervisor.Kill()
}

// monitor ends either half when the other ends, and then reports it.
func (s *sandbox) monitor(r *run) {
	s.run = r
	cgroups := s.record.Cgroups
	s.driver.background.Go(func() {
		runtimeFirst, ended := r.wait(s.driver.closed)
		if !ended {
			return
		}
		if !r.stopped.Load() {
			r.message = r.explain(s.dir, cgroups, runtimeFirst)
		}
		close(r.over)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.run == r {
			s.settle(r.message)
		}
	})
}

func (r *run) wait(abandon <-chan struct{}) (runtimeFirst, ended bool) {
	select {
	case <-r.runtime.Ended():
	case <-r.supervisor.Ended():
	case <-abandon:
		return false, false
	}
	if runtimeFirst = hasEnded(r.runtime); runtimeFirst {
		select {
		case <-r.supervisor.Ended():
		case <-time.After(supervisorGrace):
		case <-abandon:
			return false, false
		}
	}
	r.runtime.Kill()
	r.supervisor.Kill()
	for _, half := range []*process.Process{r.runtime, r.supervisor} {
		select {
		case <-half.Ended():
		case <-abandon:
			return false, false
		}
	}
	return runtimeFirst, true
}

func hasEnded(p *process.Process) bool {
	select {
	case <-p.Ended():
		return true
	default:
		return false
	}
}

// explain says why a run ended by itself. A runtime counts as ended only when its last
// process is, so the supervisor may be seen to go first although it only followed.
func (r *run) explain(dir string, cgroups []string, runtimeFirst bool) string {
	var causes []string
	if !runtimeFirst || r.supervisor.Failed() {
		causes = append(causes, "the supervisor "+r.supervisor.Outcome()+lastLines(filepath.Join(dir, supervisorLog)))
	}
	if runtimeFirst || !r.runtime.MaybeKilled() {
		causes = append([]string{"the runtime " + r.runtime.Outcome() + lastLines(filepath.Join(dir, runtimeLog))}, causes...)
	}
	if r.runtime.MaybeKilled() && cgroup.OutOfMemory(cgroups) {
		causes = append(causes, "the sandbox had run out of memory (raise --memory)")
	}
	return strings.Join(causes, "; ")
}

// lastLines returns the end of a log, ready to follow a sentence, or nothing.
func lastLines(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	// This fails for a shorter log, which is then read from its start.
	_, _ = file.Seek(-tailBytes, io.SeekEnd)
	tail, _ := io.ReadAll(io.LimitReader(file, tailBytes))
	lines := strings.FieldsFunc(string(tail), func(r rune) bool { return r == '\n' })
	if len(lines) == 0 {
		return ""
	}
	return ": " + strings.Join(lines[max(0, len(lines)-tailLines):], " | ")
}
