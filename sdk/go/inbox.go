package openshell

import (
	"sync"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

const (
	// maxInbox is well above the 1 MiB that a sandbox sends ahead of the reader.
	maxInbox = 8 << 20
	// frameCost stands for a frame's own memory.
	frameCost = 128
)

// An inbox is a queue of frames between two goroutines. Unlike a channel it is bounded in bytes.
type inbox struct {
	mu     sync.Mutex
	frames []*processv1.Output
	size   int
	err    error

	filled, emptied chan struct{}
	// ended keeps put from waiting for a reader that has gone.
	ended <-chan struct{}
}

func newInbox(ended <-chan struct{}) *inbox {
	return &inbox{filled: make(chan struct{}, 1), emptied: make(chan struct{}, 1), ended: ended}
}

func (b *inbox) put(frame *processv1.Output) {
	b.mu.Lock()
	b.frames, b.size = append(b.frames, frame), b.size+frameCost+outputSize(frame)
	b.mu.Unlock()
	for poke(b.filled); b.full(); {
		select {
		case <-b.emptied:
		case <-b.ended:
			return
		}
	}
}

func (b *inbox) full() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size > maxInbox
}

// close gives the error that follows the frames.
func (b *inbox) close(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.err = err
	poke(b.filled)
}

func (b *inbox) take() (*processv1.Output, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.frames) == 0 {
		if b.err != nil {
			return nil, b.err
		}
		b.mu.Unlock()
		<-b.filled
		b.mu.Lock()
	}
	frame := b.frames[0]
	b.frames[0], b.frames, b.size = nil, b.frames[1:], b.size-frameCost-outputSize(frame)
	poke(b.emptied)
	return frame, nil
}
