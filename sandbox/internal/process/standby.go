package process

import (
	"sync"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	"github.com/openshell/openshell/sandbox/internal/launch"
)

// standby is the launcher of a main process that waits for its client, confined while that is on its way.
// It exists only before the first command, so no workload can ever stop or kill it.
type standby struct {
	mu       sync.Mutex
	closed   bool
	streams  *stdio
	launcher *launch.Launcher
}

// prepare leaves a failure for the start to meet again, and to report.
func (s *standby) prepare(spawner *launch.Spawner, main *processv1.Command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.closed = true
	if s.streams, _ = openStdio(main.GetTerminal()); s.streams != nil {
		s.launcher, _ = spawner.Prepare(launch.Main, s.streams.theirs, seatOf(main, launch.Main))
	}
}

// take comes before every command, and returns what is ready for it. Either part may be nil.
func (s *standby) take(rank launch.Rank) (streams *stdio, launcher *launch.Launcher) {
	s.mu.Lock()
	defer s.mu.Unlock()
	launcher, s.launcher, s.closed = s.launcher, nil, true
	if rank == launch.Main {
		streams, s.streams = s.streams, nil
		return streams, launcher
	}
	// The streams stay, since the runtime may have made that terminal its own.
	if launcher != nil {
		launcher.Discard()
	}
	return nil, nil
}
