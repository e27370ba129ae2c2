package image

import "io"

// Meter counts what is read through it.
type Meter struct {
	From io.Reader
	Done int64
	// After follows each read, and ends the reading with any error that it returns.
	After func(done int64) error
}

func (m *Meter) Read(p []byte) (int, error) {
	n, err := m.From.Read(p)
	m.Done += int64(n)
	if stop := m.After(m.Done); stop != nil {
		// With no bytes, since io.ReadFull drops an error that comes with enough of them.
		return 0, stop
	}
	return n, err
}
