// Package websocket relays a WebSocket (RFC 6455) frame by frame, so that a client's
// messages can be judged and rewritten and a server's masked. It supports no extension.
package websocket

import (
	"crypto/rand"
	"encoding/binary"
	"io"
	"math"
)

const (
	opContinuation = 0
	opText         = 1
	opBinary       = 2
	opClose        = 8
	opPong         = 10

	finalBit  = 0x80
	maskedBit = 0x80

	maxControlBytes = 125
)

// The status codes that a [Refusal] may have.
const (
	StatusProtocolError   = 1002
	StatusPolicyViolation = 1008
	StatusTooBig          = 1009
	StatusTryAgainLater   = 1013
)

// Refusal ends a WebSocket with a close frame to each side.
type Refusal struct {
	Status uint16
	Reason string
}

func (r *Refusal) Error() string { return r.Reason }

type header struct {
	final, masked bool
	opcode        byte
	length        int64
	key           [4]byte
}

func (h header) control() bool { return h.opcode >= opClose }

func readHeader(r io.Reader) (h header, err error) {
	var b [8]byte
	if _, err := io.ReadFull(r, b[:2]); err != nil {
		return h, err
	}
	h = header{final: b[0]&finalBit != 0, opcode: b[0] & 0x0f, masked: b[1]&maskedBit != 0}
	reserved, length := b[0]&0x70 != 0, uint64(b[1]&0x7f)
	if length >= 126 {
		extra := b[:]
		if clear(extra); length == 126 {
			extra = b[6:]
		}
		if _, err := io.ReadFull(r, extra); err != nil {
			return h, err
		}
		length = binary.BigEndian.Uint64(b[:])
	}
	if h.masked {
		if _, err := io.ReadFull(r, h.key[:]); err != nil {
			return h, err
		}
	}
	switch {
	case reserved:
		return h, &Refusal{StatusProtocolError, "a frame uses an extension, and none was agreed"}
	case h.opcode > opPong, h.opcode > opBinary && !h.control(), length > math.MaxInt64,
		h.control() && (!h.final || length > maxControlBytes):
		return h, &Refusal{StatusProtocolError, "a frame is malformed"}
	}
	h.length = int64(length)
	return h, nil
}

func (h header) encode() []byte {
	b := make([]byte, 2, 14)
	if b[0] = h.opcode; h.final {
		b[0] |= finalBit
	}
	switch {
	case h.length < 126:
		b[1] = byte(h.length)
	case h.length <= math.MaxUint16:
		b[1] = 126
		b = binary.BigEndian.AppendUint16(b, uint16(h.length))
	default:
		b[1] = 127
		b = binary.BigEndian.AppendUint64(b, uint64(h.length))
	}
	if h.masked {
		b[1] |= maskedBit
		b = append(b, h.key[:]...)
	}
	return b
}

// toggle applies or removes the protocol's own masking, which has nothing to do with keys.
func (h header) toggle(payload []byte) {
	if h.masked {
		for i := range payload {
			payload[i] ^= h.key[i&3]
		}
	}
}

// frame returns a whole frame with the header's kind and the given payload.
func (h header) frame(payload []byte) []byte {
	if h.length = int64(len(payload)); h.masked {
		_, _ = rand.Read(h.key[:])
	}
	b := append(h.encode(), payload...)
	h.toggle(b[len(b)-len(payload):])
	return b
}
