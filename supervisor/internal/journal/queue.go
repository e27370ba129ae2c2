package journal

import (
	"os"

	"github.com/openshell/openshell/internal/spool"
)

// maxMemoryBytes bounds what waits in memory, for want of a folder or of room on its disk.
const maxMemoryBytes = 8 << 20

// queue holds the segments that the gateway has not acknowledged. Only the last can grow.
type queue struct {
	folder             string
	segments           []*segment
	limit, all, memory int
}

// A segment is in a file or, if it has no path, in memory.
type segment struct {
	path   string
	file   *os.File
	held   []byte
	sealed bool

	events, size int
	last         uint64
}

func (q *queue) full() bool { return q.all >= q.limit || q.memory >= maxMemoryBytes }

func (q *queue) nearlyFull() bool { return q.all >= q.limit/4*3 || q.memory >= maxMemoryBytes/4*3 }

// add writes at once, so that the event outlasts this process. It does not wait for the disk.
// It reports whether that has filled a segment.
func (q *queue) add(frame []byte, sequence uint64) (filled bool) {
	if n := len(q.segments); n == 0 || q.segments[n-1].sealed {
		q.begin(sequence)
	}
	s := q.segments[len(q.segments)-1]
	if s.file != nil {
		if _, err := s.file.Write(frame); err != nil {
			s.seal()
			s = q.beginInMemory()
		}
	}
	if s.path == "" {
		s.held, q.memory = append(s.held, frame...), q.memory+len(frame)
	}
	s.events, s.size, s.last, q.all = s.events+1, s.size+len(frame), sequence, q.all+len(frame)
	if s.events == spool.MaxEvents || s.size >= spool.MaxBytes {
		s.seal()
	}
	return s.sealed
}

func (q *queue) begin(first uint64) {
	if q.folder != "" {
		path := spool.Path(q.folder, first)
		if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			if _, err = file.WriteString(spool.Header); err == nil {
				q.segments = append(q.segments, &segment{path: path, file: file})
				return
			}
			file.Close()
			os.Remove(path)
		}
	}
	q.beginInMemory()
}

func (q *queue) beginInMemory() *segment {
	s := &segment{held: []byte(spool.Header)}
	q.segments = append(q.segments, s)
	return s
}

func (s *segment) seal() {
	if s.sealed = true; s.file != nil {
		s.file.Close()
		s.file = nil
	}
}

// read is for a sealed segment, and needs no lock.
func (s *segment) read() (spool.Batch, error) {
	if s.path == "" {
		return spool.Split(s.held), nil
	}
	return spool.Read(s.path)
}

func (q *queue) removeFirst() {
	s := q.segments[0]
	if q.all -= s.size; s.path == "" {
		q.memory -= s.size
	}
	q.segments[0], q.segments = nil, q.segments[1:]
}
