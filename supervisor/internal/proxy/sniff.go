package proxy

import (
	"bytes"
	"slices"

	"golang.org/x/net/http/httpguts"
)

// speech is what a client's first bytes look like.
type speech int

const (
	undecided speech = iota
	speaksTLS
	speaksHTTP
	speaksOther
)

const (
	tlsHandshakeRecord = 0x16
	maxMethodBytes     = 32
)

var commonMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT"}

// sniff tells protocols apart. More bytes never change an answer other than undecided.
func sniff(head []byte) speech {
	if len(head) > 0 && head[0] == tlsHandshakeRecord {
		switch {
		case len(head) == 1:
			return undecided
		case head[1] == 3:
			return speaksTLS
		}
	}
	line, _, whole := bytes.Cut(head, []byte("\n"))
	method, rest, spaced := bytes.Cut(line, []byte(" "))
	notToken := func(r rune) bool { return !httpguts.IsTokenRune(r) }
	if len(method) > maxMethodBytes || bytes.ContainsFunc(method, notToken) || (spaced && len(method) == 0) {
		return speaksOther
	}
	// A common method before a path is HTTP, however long or broken the rest.
	if bytes.HasPrefix(rest, []byte("/")) && slices.Contains(commonMethods, string(method)) {
		return speaksHTTP
	}
	switch {
	case bytes.Contains(rest[:min(len(rest), maxHeaderBytes)], []byte(" HTTP/")):
		return speaksHTTP
	case whole, len(rest) >= maxHeaderBytes:
		return speaksOther
	}
	return undecided
}
