package relay

import "golang.org/x/sys/unix"

// TIOCFLUSH takes FREAD, which has the value of TCIFLUSH.
func discardInput(fd int) error { return unix.IoctlSetPointerInt(fd, unix.TIOCFLUSH, unix.TCIFLUSH) }
