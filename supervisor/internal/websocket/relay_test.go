package websocket

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"golang.org/x/sync/semaphore"
	"pgregory.net/rapid"

	"github.com/openshell/openshell/supervisor/internal/mask"
)

const (
	opPing = 9
	budget = 8 << 20
)

// censor reads all text, and refuses a word.
type censor struct{}

func (censor) Begin(binary bool) (bool, *Refusal) { return !binary, nil }

func (censor) Read(text []byte) ([]byte, *Refusal) {
	if bytes.Contains(text, []byte("drop")) {
		return nil, &Refusal{StatusPolicyViolation, "no"}
	}
	return text, nil
}

type message struct {
	opcode byte
	pieces []string
}

func encode(masked bool, messages ...message) []byte {
	var wire []byte
	for _, m := range messages {
		for i, piece := range m.pieces {
			h := header{final: i == len(m.pieces)-1, masked: masked}
			if i == 0 {
				h.opcode = m.opcode
			}
			wire = append(wire, h.frame([]byte(piece))...)
		}
	}
	return wire
}

// decode returns the whole data messages of a stream.
func decode(wire []byte) (messages []message) {
	var current message
	for src := bytes.NewReader(wire); ; {
		h, err := readHeader(src)
		if err != nil || h.length > int64(src.Len()) {
			return messages
		}
		piece := make([]byte, h.length)
		_, _ = io.ReadFull(src, piece)
		if h.toggle(piece); h.control() {
			continue
		}
		current.opcode, current.pieces = current.opcode|h.opcode, append(current.pieces, string(piece))
		if h.final {
			messages, current = append(messages, current), message{}
		}
	}
}

func fromClient(t interface{ Fatal(...any) }, wire []byte) ([]message, error) {
	var out bytes.Buffer
	held := semaphore.NewWeighted(budget)
	err := Relay{Judge: censor{}, Budget: held}.fromClient(bytes.NewReader(wire), &side{Writer: &out})
	if !held.TryAcquire(budget) {
		t.Fatal("memory was not given back")
	}
	return decode(out.Bytes()), err
}

func TestMessagesArriveInTheirFragments(t *testing.T) {
	piece := rapid.Map(rapid.SampledFrom([]int{0, 1, 125, 126, 65535, 65536}), func(n int) string { return strings.Repeat("x", n) })
	rapid.Check(t, func(t *rapid.T) {
		sent := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) message {
			return message{rapid.ByteRange(opText, opBinary).Draw(t, "opcode"), rapid.SliceOfN(piece, 1, 3).Draw(t, "pieces")}
		}), 0, 3).Draw(t, "messages")
		if got, _ := fromClient(t, encode(true, sent...)); !bytes.Equal(encode(false, got...), encode(false, sent...)) {
			t.Fatal("they changed on the way")
		}
	})
}

func TestRefusals(t *testing.T) {
	start := header{opcode: opText, masked: true}.frame([]byte("dr"))
	for name, c := range map[string]struct {
		wire   []byte
		status uint16
	}{
		"split round a ping": {bytes.Join([][]byte{start, encode(true, message{opPing, []string{""}}), header{final: true, masked: true}.frame([]byte("op"))}, nil), StatusPolicyViolation},
		"nested message":     {append(bytes.Clone(start), encode(true, message{opBinary, []string{"op"}})...), StatusProtocolError},
		"no beginning":       {encode(true, message{opContinuation, []string{"drop"}}), StatusProtocolError},
		"compressed":         {encode(true, message{opText | 0x40, []string{"x"}}), StatusProtocolError},
		"unmasked":           {encode(false, message{opText, []string{"x"}}), StatusProtocolError},
		"too large":          {header{opcode: opText, masked: true, length: 1 << 62}.encode(), StatusTooBig},
	} {
		got, err := fromClient(t, c.wire)
		if refusal, _ := err.(*Refusal); len(got) > 0 || refusal == nil || refusal.Status != c.status { //nolint:errorlint // it is never wrapped
			t.Errorf("%s: %d messages passed, then %v", name, len(got), err)
		}
	}
}

func TestKeyIsMaskedAcrossFragments(t *testing.T) {
	var out bytes.Buffer
	relay := Relay{Budget: semaphore.NewWeighted(budget), Mask: func() *mask.Mask { return mask.New("0123456789abcdef") }}
	padding := strings.Repeat("x", maxPieceBytes-8)
	_ = relay.fromServer(bytes.NewReader(encode(false,
		message{opText, []string{"<01234567", "89abcdef>"}}, message{opBinary, []string{padding + "0123456789abcdef"}},
	)), &side{Writer: &out})
	got := decode(out.Bytes())
	if len(got) != 2 || strings.Join(got[0].pieces, "") != "<****************>" || strings.Join(got[1].pieces, "") != padding+"****************" {
		t.Errorf("got %.40v", got)
	}
}

func FuzzClientFrames(f *testing.F) {
	f.Add(encode(true, message{opText, []string{"dr", "op"}}, message{opBinary, []string{"x"}}))
	f.Fuzz(func(t *testing.T, wire []byte) {
		got, _ := fromClient(t, wire)
		for _, m := range got {
			if m.opcode != opBinary && strings.Contains(strings.Join(m.pieces, ""), "drop") {
				t.Fatalf("a refused message passed: %v", m)
			}
		}
	})
}
