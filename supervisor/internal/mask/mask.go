// Package mask blanks out keys that a server sends back. It is a second line of
// defence: it knows a key in its usual encodings, and not in whatever other shape a
// server can be talked into. What it blanks keeps its length.
package mask

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

const (
	blank = '*'
	// minBytes is the shortest key that is masked. Anything shorter occurs by chance.
	minBytes = 6
	// maxMarks is how many of a key's punctuation marks are escaped independently; base64 has three.
	maxMarks = 4
	// maxPassed is how much of what may be a key's start is passed on before the rest
	// is known. Holding back every "s" that might begin "sk-" would stall a stream.
	maxPassed = 4
)

// Mask is immutable. A nil one changes nothing.
type Mask struct{ searches []*search }

// New returns a mask for the keys, or nil if none is long enough.
func New(keys ...string) *Mask {
	var forms []string
	for _, key := range keys {
		quoted, _ := json.Marshal(key)
		inJSON := string(quoted[1 : len(quoted)-1])
		forms = append(forms, key, url.QueryEscape(key), url.PathEscape(key), inJSON, strings.ReplaceAll(inJSON, "/", `\/`))
		forms = append(forms, escapings(key)...)
		// Inside Basic credentials a key may start at any of three offsets. The
		// characters at each end depend on its neighbours, and are left out.
		for offset := range 3 {
			encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), key...))
			if first, end := (offset*8+5)/6, (offset+len(key))*8/6; len(key) >= minBytes {
				forms = append(forms, encoded[first:end])
			}
		}
	}
	var patterns [][]byte
	for _, form := range slices.Compact(slices.Sorted(slices.Values(forms))) {
		if len(form) >= minBytes {
			patterns = append(patterns, []byte(form))
		}
	}
	if len(patterns) == 0 {
		return nil
	}
	return &Mask{[]*search{newSearch(patterns)}}
}

// escapings returns a key with each choice of its punctuation escaped, in URL and in JSON
// style and in either case: every library has its own idea of what needs it.
func escapings(key string) (forms []string) {
	marks := slices.Compact(slices.Sorted(slices.Values([]rune(key))))
	marks = slices.DeleteFunc(marks, func(r rune) bool {
		return r > unicode.MaxASCII || unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-_.", r)
	})
	for choice := 1; choice < 1<<min(len(marks), maxMarks); choice++ {
		for _, style := range []string{"%%%02X", "%%%02x", `\u%04X`, `\u%04x`} {
			var pairs []string
			for i, mark := range marks {
				if choice>>min(i, maxMarks-1)&1 == 1 {
					pairs = append(pairs, string(mark), fmt.Sprintf(style, mark))
				}
			}
			forms = append(forms, strings.NewReplacer(pairs...).Replace(key))
		}
	}
	return forms
}

// Join returns a mask that blanks what any of the masks does.
func Join(masks ...*Mask) *Mask {
	var joined *Mask
	for _, m := range masks {
		if joined == nil {
			joined = m
		} else if m != nil {
			joined = &Mask{slices.Concat(joined.searches, m.searches)}
		}
	}
	return joined
}

// Text masks a whole string.
func (m *Mask) Text(s string) string {
	if m == nil || len(s) < minBytes || m.find([]byte(s)) == nil {
		return s
	}
	return string(m.Stream().Next([]byte(s), true))
}

// Header masks values, and drops a field that has a key in its name, whatever its case.
func (m *Mask) Header(header http.Header) {
	if m == nil {
		return
	}
	for name, values := range header {
		for i, value := range values {
			values[i] = m.Text(value)
		}
		if slices.ContainsFunc(m.searches, func(s *search) bool {
			return slices.ContainsFunc(s.patterns, func(pattern []byte) bool {
				return len(name) >= len(pattern) && strings.Contains(strings.ToLower(name), strings.ToLower(string(pattern)))
			})
		}) {
			delete(header, name)
		}
	}
}

// Stream masks data that comes in pieces.
type Stream struct {
	current Live
	mask    *Mask
	// carry is the end of the data so far, as it came, if a key could start with it.
	carry []byte
	// Of carry, so many bytes have been passed on, and so many end an earlier match.
	sent, covered int
}

// Live gives the mask of the moment. A stream can outlast the keys that it began with.
type Live func() *Mask

// Stream starts a stream whose mask is fetched for each piece.
func (current Live) Stream() *Stream { return &Stream{current: current} }

// Stream starts a stream with this mask alone.
func (m *Mask) Stream() *Stream { return Live(func() *Mask { return m }).Stream() }

// Next returns what can be passed on now. It may overwrite chunk. After the last
// chunk, which may be empty, nothing is held back and the stream starts afresh.
func (s *Stream) Next(chunk []byte, last bool) []byte {
	if len(s.carry) > 0 {
		chunk = slices.Concat(s.carry, chunk)
	}
	return s.pass(chunk, last)
}

// pass is Next for a window that begins with the carry.
func (s *Stream) pass(window []byte, last bool) []byte {
	if s.mask = cmp.Or(s.current(), s.mask); s.mask == nil {
		return window
	}
	matches := s.mask.find(window)
	if s.covered > 0 {
		matches = append(matches, span{0, s.covered})
	}
	carryAt, hold := len(window), false
	if !last {
		carryAt, hold = s.mask.possibleStart(window)
	}
	start, end := s.sent, len(window)
	if hold {
		end = max(carryAt, start)
	}
	s.carry, s.sent, s.covered = append(s.carry[:0], window[carryAt:]...), end-carryAt, 0
	for _, match := range matches {
		if match.start <= carryAt {
			s.covered = max(s.covered, match.end-carryAt)
		}
		for i := match.start; i < match.end; i++ {
			window[i] = blank
		}
	}
	return window[start:end]
}

// Reader masks what is read from src.
func (current Live) Reader(src io.Reader) io.Reader {
	return &reader{src: src, stream: current.Stream()}
}

type reader struct {
	src    io.Reader
	stream *Stream
	ready  []byte
	err    error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		window, carried := p, len(r.stream.carry)
		if carried >= len(p) {
			window = make([]byte, carried+len(p))
		}
		copy(window, r.stream.carry)
		var n int
		n, r.err = r.src.Read(window[carried:])
		// What was held back is let go only at a clean end: an error may have cut a key short.
		r.ready = r.stream.pass(window[:carried+n], errors.Is(r.err, io.EOF))
	}
	// If it lies in p, all of it goes now.
	n := copy(p, r.ready)
	if r.ready = r.ready[n:]; len(r.ready) > 0 {
		return n, nil
	}
	return n, r.err
}

func (m *Mask) find(data []byte) (matches []span) {
	for _, s := range m.searches {
		matches = s.find(matches, data)
	}
	return matches
}

// possibleStart returns where the longest unfinished key could begin, and whether enough of one is there to wait for.
func (m *Mask) possibleStart(data []byte) (at int, hold bool) {
	at = len(data)
	for _, s := range m.searches {
		for _, pattern := range s.patterns {
			for i := max(0, len(data)-len(pattern)+1); i < len(data); i++ {
				if data[i] == pattern[0] && bytes.HasPrefix(pattern, data[i:]) {
					at, hold = min(at, i), hold || len(data)-i > min(maxPassed, len(pattern)/4)
					break
				}
			}
		}
	}
	return at, hold
}
