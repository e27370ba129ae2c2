package socket

import (
	"sync"
	"sync/atomic"
)

const (
	// LargeBuffer is how much is moved at once while data pours in.
	LargeBuffer = 128 << 10
	// framing is room for what TLS and chunks add to that.
	framing = 1 << 10
	// maxLargeBuffers bounds those that are lent, since a peer that stops reading keeps its own.
	maxLargeBuffers = 256
)

// A Buffer is lent by [Borrow].
type Buffer [LargeBuffer + framing]byte

var (
	buffers = sync.Pool{New: func() any { return new(Buffer) }}
	lent    atomic.Int32
)

// Borrow returns nil if too many are lent. The caller then goes on in smaller pieces.
func Borrow() *Buffer {
	if lent.Add(1) > maxLargeBuffers {
		lent.Add(-1)
		return nil
	}
	return buffers.Get().(*Buffer)
}

// Return does nothing for nil.
func (b *Buffer) Return() {
	if b != nil {
		buffers.Put(b)
		lent.Add(-1)
	}
}
