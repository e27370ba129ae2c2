package relay

import (
	"bytes"
	"os"
	"slices"
	"sync"
)

const (
	enterAlternate = "\x1b[?1049h"
	leaveAlternate = "\x1b[?1049l"
	bracketPaste   = "\x1b[?2004h"
	// plainModes turns off mouse and focus reports, bracketed paste, application keys, the
	// scrolling region and colours, and shows the cursor where it was.
	plainModes = "\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?1l\x1b>\x1b7\x1b[r\x1b8\x1b[m\x1b[?25h"
)

// modes follows what a program's output has done to the terminal, to undo it if the program cannot.
type modes struct {
	mu sync.Mutex
	// tail may hold the start of a sequence.
	tail                         []byte
	touched, alternate, tookOver bool
}

func (m *modes) follow(output []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.touched = m.touched || bytes.IndexByte(output, '\x1b') >= 0
	if !m.touched {
		return
	}
	text := slices.Concat(m.tail, output)
	if entered, left := bytes.LastIndex(text, []byte(enterAlternate)), bytes.LastIndex(text, []byte(leaveAlternate)); entered != left {
		m.alternate = entered > left
	}
	m.tookOver = m.tookOver || m.alternate || bytes.Contains(text, []byte(bracketPaste))
	m.tail = text[max(0, len(text)-len(enterAlternate)):]
}

// interactive reports whether the program has ever behaved as an editor does.
func (m *modes) interactive() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tookOver
}

func (m *modes) onAlternate() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.alternate
}

// reset leaves the alternate screen only if it was entered, as that also moves the cursor.
func (m *modes) reset(terminal *os.File) {
	m.mu.Lock()
	defer m.mu.Unlock()
	undo := plainModes
	if m.alternate {
		undo = leaveAlternate + undo
	}
	if m.touched {
		_, _ = terminal.WriteString(undo) // It fails only if the terminal is gone.
	}
}
