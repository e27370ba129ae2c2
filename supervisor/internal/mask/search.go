package mask

import (
	"bytes"
	"encoding/binary"
)

const (
	// gram is how many bytes a search looks at in each place. It is less than minBytes.
	gram = 4
	// maxStride bounds how full the filter gets.
	maxStride  = 64
	filterBits = 15
)

// A search finds the forms of one key. It looks at the data only every stride bytes: an occurrence
// is long enough to cover one such place, which then holds one of its first stride grams.
type search struct {
	patterns [][]byte
	stride   int
	// filter has a bit set for each of those grams.
	filter [1 << filterBits / 64]uint64
}

type span struct{ start, end int }

// newSearch needs patterns of at least minBytes.
func newSearch(patterns [][]byte) *search {
	s := &search{patterns: patterns, stride: maxStride}
	for _, pattern := range patterns {
		s.stride = min(s.stride, len(pattern)-gram+1)
	}
	for _, pattern := range patterns {
		for at := range s.stride {
			word, bit := slotOf(pattern[at:])
			s.filter[word] |= bit
		}
	}
	return s
}

func slotOf(data []byte) (word uint32, bit uint64) {
	hash := binary.LittleEndian.Uint32(data) * 0x9e3779b1 >> (32 - filterBits)
	return hash / 64, 1 << (hash % 64)
}

// find adds every occurrence to matches, joined to the one before if it starts within that.
func (s *search) find(matches []span, data []byte) []span {
	for at := s.stride - 1; at+gram <= len(data); at += s.stride {
		if word, bit := slotOf(data[at:]); s.filter[word]&bit != 0 {
			matches = s.findStarting(matches, data, at-s.stride+1, at)
		}
	}
	return matches
}

func (s *search) findStarting(matches []span, data []byte, first, last int) []span {
	for _, pattern := range s.patterns {
		for from := first; from <= last; from++ {
			i := bytes.Index(data[from:min(last+len(pattern), len(data))], pattern)
			if i < 0 {
				break
			}
			from += i
			if n := len(matches) - 1; n >= 0 && matches[n].start <= from && from <= matches[n].end {
				matches[n].end = max(matches[n].end, from+len(pattern))
			} else {
				matches = append(matches, span{from, from + len(pattern)})
			}
		}
	}
	return matches
}
