package relay

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/ansi/parser"
)

const (
	// regain ends a sequence that was left open, and then whatever keeps a terminal from showing text or taking
	// keys: VT52 mode, printing, a locked keyboard, inserting, a held frame and side margins.
	regain = "\x18\x1b\\\x1b<\x1b[4i\x1b[2l\x1b[4l\x1b[?2026l\x1b[?69l"
	// plainText turns off colours, concealment and other character sets.
	plainText   = "\x1b[m\x0f\x1b(B"
	wholeScreen = "\x1b[r"
	clearScreen = "\x1b[H\x1b[2J"
	// ownColours goes back to the terminal's palette, foreground and background.
	ownColours = "\x1b]104\a\x1b]110\a\x1b]111\a"
	// These are for the kitty keyboard protocol, under which a key may arrive as a sequence.
	pushPlainKeys, popKeys = "\x1b[>0u", "\x1b[<u"

	// maxUnfinished bounds the start of a sequence that is kept to be written again.
	maxUnfinished = 4096
)

// dialogModes are the private modes that a dialog needs, and whether they are to be on: wrapping and
// the cursor, but no reports of the mouse, the focus, a paste, the theme or the size.
var dialogModes = []struct {
	number int
	on     bool
}{{7, true}, {25, true}, {9, false}, {1000, false}, {1002, false}, {1003, false}, {1004, false}, {2004, false}, {2031, false}, {2048, false}}

// A screen follows a program's output closely enough to lend its terminal to a dialog, and to give it back.
// What it misses can spoil the display, but never answers a question.
type screen struct {
	parser *ansi.Parser
	// changed holds the dialogModes that the program has the other way.
	changed               map[int]bool
	region, modifiedKeys  string
	recoloured, kittyKeys bool
	unfinished            []byte
}

func newScreen() *screen {
	s := &screen{parser: ansi.NewParser(), changed: map[int]bool{}}
	s.parser.SetDataSize(maxUnfinished)
	s.parser.SetHandler(ansi.Handler{HandleCsi: s.control, HandleOsc: s.command, Print: func(r rune) {
		s.recoloured = s.recoloured || r == ansi.OSC // some terminals act on this form too
	}})
	return s
}

func (s *screen) follow(output []byte) {
	for _, b := range output {
		if s.parser.Advance(b); s.parser.State() == parser.GroundState {
			s.unfinished = s.unfinished[:0]
		} else if len(s.unfinished) < maxUnfinished {
			s.unfinished = append(s.unfinished, b)
		}
	}
}

func (s *screen) control(cmd ansi.Cmd, params ansi.Params) {
	first, _, _ := params.Param(0, 0)
	second, _, _ := params.Param(1, 0)
	switch prefix, final := cmd.Prefix(), cmd.Final(); {
	case cmd.Intermediate() != 0:
	case prefix == '?' && (final == 'h' || final == 'l'):
		params.ForEach(0, func(_, number int, _ bool) {
			for _, mode := range dialogModes {
				if mode.number == number {
					s.changed[number] = mode.on != (final == 'h')
				}
			}
		})
	case prefix == 0 && final == 'r':
		if s.region = ""; first > 1 || second > 0 {
			s.region = fmt.Sprintf("\x1b[%d;%dr", first, second)
		}
	case prefix == '>' && final == 'm' && first == 4:
		if s.modifiedKeys = ""; second > 0 {
			s.modifiedKeys = fmt.Sprintf("\x1b[>4;%dm", second)
		}
	case (prefix == '>' || prefix == '=') && final == 'u':
		s.kittyKeys = true
	}
}

// command notes a change of colours. A mere query must not cost the user a palette that their shell has set.
func (s *screen) command(number int, data []byte) {
	if number == 4 || number == 10 || number == 11 || number == 21 {
		s.recoloured = s.recoloured || bytes.Count(data, []byte(";")) > 2 || !bytes.HasSuffix(data, []byte(";?")) || number != 4 && bytes.Count(data, []byte(";")) > 1
	}
}

// lend returns what to write before a dialog and after it. A program that draws on the terminal gets its display
// back untouched, since the dialog goes on the alternate screen. If it was there itself, it has to draw again.
func (s *screen) lend(draws, alternate bool) (before, after string) {
	var take, give strings.Builder
	take.WriteString(regain)
	switch {
	case alternate:
		take.WriteString(plainText + wholeScreen + clearScreen)
	case draws:
		take.WriteString(enterAlternate + plainText + wholeScreen + clearScreen)
	default:
		take.WriteString("\x1b7" + wholeScreen + "\x1b8" + plainText + "\r\n\x1b[J")
	}
	if s.recoloured {
		take.WriteString(ownColours)
	}
	if s.kittyKeys {
		take.WriteString(pushPlainKeys)
		give.WriteString(popKeys)
	}
	if s.modifiedKeys != "" {
		take.WriteString("\x1b[>4;0m")
		give.WriteString(s.modifiedKeys)
	}
	for _, mode := range dialogModes {
		if take.WriteString(privateMode(mode.number, mode.on)); s.changed[mode.number] {
			give.WriteString(privateMode(mode.number, !mode.on))
		}
	}
	switch {
	case alternate:
		give.WriteString(clearScreen + s.region)
	case draws:
		give.WriteString(cmp.Or(s.region, wholeScreen) + leaveAlternate)
	case s.region != "":
		give.WriteString("\x1b7" + s.region + "\x1b8")
	}
	give.Write(s.unfinished)
	return take.String(), give.String()
}

func privateMode(number int, on bool) string {
	if on {
		return fmt.Sprintf("\x1b[?%dh", number)
	}
	return fmt.Sprintf("\x1b[?%dl", number)
}
