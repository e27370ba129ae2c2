package document

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

var start = Position{1, 1}

// Read parses one YAML or JSON document, however an editor saved it.
func Read(data []byte) (*Node, *Error) {
	if len(data) > MaxBytes {
		return nil, errorAt(start, "the file is larger than 4 MiB; make it smaller")
	}
	text, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	// The YAML library builds its whole tree before any bound of ours applies.
	marks := 0
	for _, mark := range []string{",", "[", "{", ": ", ":\n", "- ", "-\n", "? ", "?\n"} {
		marks += strings.Count(text, mark)
	}
	if marks > 3*maxNodes {
		return nil, errorAt(start, "the document is nested too deeply or holds more than %d values; make it smaller", maxNodes)
	}
	// JSON is nearly YAML, but for surrogate pairs and the places where tabs may stand.
	if json.Valid([]byte(text)) {
		return readJSON(text)
	}
	return readYAML(text)
}

// decodeText returns UTF-8 with plain line ends and no byte order mark.
func decodeText(data []byte) (string, *Error) {
	if wide := wideEncoding(data); wide != nil {
		decoded, err := wide.NewDecoder().Bytes(data)
		if err != nil || bytes.ContainsRune(decoded, utf8.RuneError) {
			return "", errorAt(start, "the file looks like UTF-16 or UTF-32 but is damaged; save it as UTF-8")
		}
		data = decoded
	}
	text := strings.TrimLeft(string(data), "\ufeff")
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	// Some tools pad a file with NULs or end it with Ctrl-Z.
	text = strings.TrimRight(text, "\x00\x1a")
	cursor := cursor{text: text, at: start}
	for i, r := range text {
		switch {
		case r == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd"):
			return "", errorAt(cursor.seek(i), "byte 0x%02X is not UTF-8; save the file as UTF-8", text[i])
		case r < ' ' && r != '\n' && r != '\t':
			return "", errorAt(cursor.seek(i), "control character %U is not allowed; remove it, and check that this is a text file", r)
		case r == '\u0085' || r == '\u2028' || r == '\u2029':
			// YAML ends a comment here and most editors do not, which would hide a rule from its reviewer.
			return "", errorAt(cursor.seek(i), "invisible line break %U is not allowed; remove it or use an ordinary line break", r)
		}
	}
	return text, nil
}

// wideEncoding goes by the byte order mark, or by the zero bytes around a first ASCII character.
func wideEncoding(data []byte) encoding.Encoding {
	if len(data) < 4 {
		return nil
	}
	switch {
	case data[0] == 0 && data[1] == 0:
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case data[2] == 0 && data[3] == 0:
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case data[0] == 0 || data[0] == 0xFE && data[1] == 0xFF:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case data[1] == 0 || data[0] == 0xFF && data[1] == 0xFE:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	return nil
}

// A cursor turns rising byte offsets into positions.
type cursor struct {
	text   string
	offset int
	at     Position
}

func (c *cursor) seek(offset int) Position {
	for _, r := range c.text[c.offset:offset] {
		if r == '\n' {
			c.at = Position{Line: c.at.Line + 1}
		}
		c.at.Column++
	}
	c.offset = offset
	return c.at
}
