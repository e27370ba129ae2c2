// Package search looks for secrets without holding them, so that it can run where they must never be.
// It finds them as they are, in base64 and in hex, and in no other disguise.
package search

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"slices"
)

const (
	// pieceBytes of a secret's end stand for it. All tokens begin alike.
	pieceBytes = 32
	hintBytes  = 6
)

// A Needle recognises one spelling of a secret by its first few bytes and a hash.
type Needle struct {
	// Name is for people.
	Name string
	Hint []byte
	Sum  [sha256.Size]byte
}

// Needles returns those of a secret, which must have at least 32 bytes.
func Needles(name, secret string) []Needle {
	tail := []byte(secret[len(secret)-pieceBytes:])
	spellings := []string{string(tail), hex.EncodeToString(tail)}
	// How bytes look in base64 depends on where they stand in the whole.
	for offset := range 3 {
		spellings = append(spellings, base64.StdEncoding.EncodeToString(tail[offset:]), base64.URLEncoding.EncodeToString(tail[offset:]))
	}
	var needles []Needle
	for _, spelling := range slices.Compact(spellings) {
		piece := []byte(spelling[:pieceBytes])
		needles = append(needles, Needle{name, piece[:hintBytes], sha256.Sum256(piece)})
	}
	return needles
}

func (n Needle) isIn(data []byte) bool {
	for {
		at := bytes.Index(data, n.Hint)
		if at < 0 || len(data)-at < pieceBytes {
			return false
		}
		if sha256.Sum256(data[at:at+pieceBytes]) == n.Sum {
			return true
		}
		data = data[at+1:]
	}
}
