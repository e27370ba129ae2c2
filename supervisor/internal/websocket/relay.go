package websocket

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/supervisor/internal/mask"
)

const (
	// MaxMessageBytes bounds a text message that has to be read whole. Others have no bound.
	MaxMessageBytes = 4 << 20
	// maxFragments bounds the fragment sizes remembered for such a message; the rest are joined.
	maxFragments = 1024
	// maxPieceBytes is the largest frame that is masked in one piece. A larger one is fragmented.
	maxPieceBytes = 1 << 20
	// closeWait is how long the other side has to finish once one has, or has been refused.
	closeWait = 5 * time.Second
)

// Judge decides on a client's messages. Its methods are called one at a time.
type Judge interface {
	// Begin is called before any of a message is passed on. It may ask to read a text message whole.
	Begin(binary bool) (read bool, refusal *Refusal)
	// Read returns the text to pass on.
	Read(text []byte) ([]byte, *Refusal)
}

// Budget bounds the memory of all relays together.
type Budget interface {
	TryAcquire(bytes int64) bool
	Release(bytes int64)
}

// Relay joins the two sides of an upgraded connection.
type Relay struct {
	Client, Server io.ReadWriteCloser
	Judge          Judge
	Budget         Budget
	// Mask is for what the server sends. It may return nil.
	Mask mask.Live
}

// side lets the two directions write whole frames to one connection.
type side struct {
	sync.Mutex
	io.Writer
	refused bool
}

func (s *side) send(frame []byte, rest io.Reader, length int64) error {
	s.Lock()
	defer s.Unlock()
	if s.refused {
		return io.ErrClosedPipe
	}
	// One write for a small frame, and no copy of a large one.
	buffered := bytes.NewBuffer(frame)
	first, err := io.CopyN(buffered, rest, min(length, 4096))
	if err == nil {
		_, err = s.Write(buffered.Bytes())
	}
	if err == nil && length > first {
		_, err = io.CopyN(s.Writer, rest, length-first)
	}
	return err
}

func (s *side) write(frame []byte) error { return s.send(frame, bytes.NewReader(nil), 0) }

// Run relays until either side or ctx ends, and closes both. It returns the refusal that ended it, if one did.
func (r Relay) Run(ctx context.Context) *Refusal {
	closeBoth := func() {
		r.Client.Close()
		r.Server.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	client, server := &side{Writer: r.Client}, &side{Writer: r.Server}
	ended := make(chan error, 2)
	var directions sync.WaitGroup
	directions.Go(func() { ended <- r.fromClient(bufio.NewReader(r.Client), server) })
	directions.Go(func() { ended <- r.fromServer(bufio.NewReader(r.Server), client) })

	err := <-ended
	defer time.AfterFunc(closeWait, closeBoth).Stop()
	refusal, refused := errors.AsType[*Refusal](err)
	if !refused {
		closeBoth()
		directions.Wait()
		return nil
	}
	payload := append(binary.BigEndian.AppendUint16(nil, refusal.Status), safetext.Clip(refusal.Reason, maxControlBytes-5)...)
	for to, masked := range map[*side]bool{client: false, server: true} {
		to.Lock()
		_, _ = to.Write(header{final: true, opcode: opClose, masked: masked}.frame(payload))
		to.refused = true
		to.Unlock()
	}
	r.Server.Close()
	directions.Wait()
	// The client hangs up once it has read why. Closing on its unread bytes first would lose that.
	if half, ok := r.Client.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, r.Client)
	}
	return refusal
}

// next returns the header of the next frame, checking that messages follow one another.
func next(src io.Reader, inMessage *bool, masked bool) (header, error) {
	h, err := readHeader(src)
	switch {
	case err != nil:
		return h, err
	case h.masked != masked:
		return h, &Refusal{StatusProtocolError, "a client's frames must be masked, and a server's not"}
	case h.control():
		return h, nil
	case (h.opcode == opContinuation) != *inMessage:
		return h, &Refusal{StatusProtocolError, "the fragments of a message are out of order"}
	}
	*inMessage = !h.final
	return h, nil
}

func (r Relay) fromClient(src io.Reader, server *side) error {
	var held heldText
	defer held.release(r.Budget)
	for inMessage, reading := false, false; ; {
		h, err := next(src, &inMessage, true)
		if err != nil {
			return err
		}
		if h.opcode == opText || h.opcode == opBinary {
			var refusal *Refusal
			if reading, refusal = r.Judge.Begin(h.opcode == opBinary); refusal != nil {
				return refusal
			}
		}
		if h.control() || !reading {
			err = server.send(h.encode(), src, h.length)
		} else if err = held.add(src, h, r.Budget); err == nil && h.final {
			err = held.pass(r.Judge, server)
			held.release(r.Budget)
		}
		if err != nil {
			return err
		}
	}
}

// heldText is a client's message, kept until it is whole.
type heldText struct {
	text  []byte
	sizes []int
}

func (t *heldText) add(src io.Reader, h header, budget Budget) error {
	if h.length > MaxMessageBytes-int64(len(t.text)) {
		return &Refusal{StatusTooBig, "a text message that must be inspected is larger than 4 MiB"}
	}
	if !budget.TryAcquire(h.length) {
		return &Refusal{StatusTryAgainLater, "too much is being inspected at once"}
	}
	t.text = append(t.text, make([]byte, h.length)...)
	fragment := t.text[len(t.text)-int(h.length):]
	_, err := io.ReadFull(src, fragment)
	h.toggle(fragment)
	if !h.final && len(t.sizes) < maxFragments {
		t.sizes = append(t.sizes, len(fragment))
	}
	return err
}

// pass sends the message on in the fragments that it came in; the last takes up any change of length.
func (t *heldText) pass(judge Judge, server *side) error {
	text, refusal := judge.Read(t.text)
	if refusal != nil {
		return refusal
	}
	h := header{opcode: opText, masked: true}
	for _, size := range t.sizes {
		size = min(size, len(text))
		if err := server.write(h.frame(text[:size])); err != nil {
			return err
		}
		text, h.opcode = text[size:], opContinuation
	}
	h.final = true
	return server.write(h.frame(text))
}

func (t *heldText) release(budget Budget) {
	budget.Release(int64(len(t.text)))
	*t = heldText{}
}

func (r Relay) fromServer(src io.Reader, client *side) error {
	var masking *mask.Stream
	for inMessage := false; ; {
		h, err := next(src, &inMessage, false)
		if err != nil {
			return err
		}
		stream := masking
		if h.opcode != opContinuation {
			stream = nil
		}
		if stream == nil && r.Mask() != nil {
			stream = r.Mask.Stream()
		}
		if !h.control() {
			masking = stream
		}
		if stream == nil {
			err = client.send(h.encode(), src, h.length)
		} else {
			err = r.passMasked(src, h, stream, client)
		}
		if err != nil {
			return err
		}
	}
}

func (r Relay) passMasked(src io.Reader, h header, stream *mask.Stream, client *side) error {
	size := min(h.length, maxPieceBytes)
	if r.Budget.TryAcquire(size) {
		defer r.Budget.Release(size)
	} else {
		size = min(size, 4096)
	}
	buffer := make([]byte, size)
	for left, out := h.length, h; ; out.opcode = opContinuation {
		piece := buffer[:min(left, size)]
		if _, err := io.ReadFull(src, piece); err != nil {
			return err
		}
		left -= int64(len(piece))
		out.final = h.final && left == 0
		if err := client.write(out.frame(stream.Next(piece, out.final))); err != nil || left == 0 {
			return err
		}
	}
}
