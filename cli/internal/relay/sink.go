package relay

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// sink is one of our output streams. Once its reader has gone it discards, so that
// the program's other stream and its exit status still arrive.
type sink struct {
	file       *os.File
	console    *console // nil unless file is a terminal
	readerGone chan<- struct{}
	dialogs    *Dialogs

	broken       atomic.Bool
	writingSince atomic.Pointer[time.Time]
}

func (r *Relay) newSink(file *os.File) *sink {
	s := &sink{file: file, readerGone: r.readerGone, dialogs: r.Dialogs}
	if IsTerminal(file) {
		s.console = r.console
	}
	return s
}

func (s *sink) Write(data []byte) (int, error) {
	if s.broken.Load() {
		return len(data), nil
	}
	if s.dialogs != nil {
		s.dialogs.output <- struct{}{}
		defer func() { <-s.dialogs.output }()
		if s.console != nil {
			s.dialogs.screen.follow(data)
		}
	}
	s.writingSince.Store(new(time.Now()))
	n, err := s.file.Write(data)
	s.writingSince.Store(nil)
	if s.console != nil {
		s.console.shown(data)
	}
	if !errors.Is(err, syscall.EPIPE) {
		return n, err
	}
	s.broken.Store(true)
	select {
	case s.readerGone <- struct{}{}:
	default:
	}
	return len(data), nil
}

func (s *sink) stuck() bool {
	since := s.writingSince.Load()
	return since != nil && time.Since(*since) > grace/2
}
