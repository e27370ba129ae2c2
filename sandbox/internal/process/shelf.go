package process

import "slices"

const (
	// maxShelved is how many results one shelf holds.
	maxShelved = 1024
	// The runtime's memory counts against the sandbox's limit, so little output is kept.
	maxOrdinaryBytes, maxDetachedBytes = 4 << 20, 8 << 20
)

// A shelf holds commands that have ended and that no client waits for, oldest first.
type shelf struct {
	items           []*execution
	bytes, maxBytes int
}

// add makes room by discarding the oldest output. It returns the command to remove, if there is one too many.
func (s *shelf) add(e *execution) (oldest *execution) {
	e.console.update(func() { e.size = len(e.console.output.data) })
	s.items, s.bytes, e.shelved = append(s.items, e), s.bytes+e.size, true
	for i := 0; s.bytes > s.maxBytes; i++ {
		if old := s.items[i]; old.size > 0 {
			old.console.update(old.console.output.discard)
			s.bytes, old.size = s.bytes-old.size, 0
		}
	}
	if len(s.items) > maxShelved {
		return s.items[0]
	}
	return nil
}

func (s *shelf) remove(e *execution) {
	if e.shelved {
		i := slices.Index(s.items, e)
		s.items, s.bytes, e.shelved = slices.Delete(s.items, i, i+1), s.bytes-e.size, false
	}
}
