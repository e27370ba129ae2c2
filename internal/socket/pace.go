package socket

import "sync/atomic"

// pacer is the whole process's, as is the memory that it looks after.
var pacer atomic.Pointer[func()]

// SetPacer has pace called after every read, until undo is. By not returning, it holds the reader back.
func SetPacer(pace func()) (undo func()) {
	pacer.Store(&pace)
	return func() { pacer.Store(nil) }
}

// Pace is for after a read, when no lock is held.
func Pace() {
	if pace := pacer.Load(); pace != nil {
		(*pace)()
	}
}
