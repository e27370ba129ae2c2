package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type failer interface{ Fatal(...any) }

// pair returns both ends of a loopback connection.
func pair(t failer) (*Conn, *Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	far, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	return Wrap(near).(*Conn), Wrap(far).(*Conn)
}

func TestBytesArriveInOrderHoweverTheyAreJoined(t *testing.T) {
	data := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	sizes := rapid.SampledFrom([]int{0, 1, 4000, record, record + 22, LargeBuffer, len(Buffer{}) + 1})
	rapid.Check(t, func(t *rapid.T) {
		near, far := pair(t)
		groups, total := rapid.SliceOfN(rapid.SliceOfN(sizes, 0, 2), 0, 3).Draw(t, "writes"), 0
		written := make(chan error, 1)
		go func() {
			var err error
			for i, group := range groups {
				if i != 1 {
					near.Gather()
				}
				for _, size := range group {
					_, writeErr := near.Write(data[total:][:size])
					total, err = total+size, errors.Join(err, writeErr)
				}
				err = errors.Join(err, near.Flush())
			}
			written <- errors.Join(err, near.Close())
		}()
		far.ReadAhead()
		var got bytes.Buffer
		_, err := io.CopyBuffer(struct{ io.Writer }{&got}, far, make([]byte, rapid.IntRange(record-1, LargeBuffer).Draw(t, "read")))
		if err := errors.Join(err, <-written, far.Close()); err != nil || !bytes.Equal(got.Bytes(), data[:total]) || lent.Load() != 0 {
			t.Fatalf("got %d of %d bytes, with %d buffers still lent: %v", got.Len(), total, lent.Load(), err)
		}
	})
}

func TestCloseGivesBackWhatWasReadAhead(t *testing.T) {
	near, far := pair(t)
	defer near.Close()
	go near.Write(make([]byte, 16<<20)) //nolint:errcheck // it is cut off
	far.ReadAhead()
	for !far.HasRecord() {
		if _, err := far.Read(make([]byte, record)); err != nil {
			t.Fatal(err)
		}
	}
	if far.IsQuiet() {
		t.Error("a connection with unread bytes is quiet")
	}
	if far.Close(); lent.Load() != 0 {
		t.Errorf("%d buffers are still lent", lent.Load())
	}
}

func TestTrafficGoesOnWhenNoBufferIsLeft(t *testing.T) {
	for range maxLargeBuffers {
		defer Borrow().Return()
	}
	if Borrow() != nil {
		t.Fatal("one more was lent than the limit")
	}
	near, far := pair(t)
	defer far.Close()
	near.Gather()
	_, err := io.WriteString(near, "hello")
	err = errors.Join(err, near.Flush(), near.Close())
	if got, readErr := io.ReadAll(far); string(got) != "hello" {
		t.Errorf("got %q: %v, %v", got, err, readErr)
	}
}

func TestErrorsAreThoseOfPackageNet(t *testing.T) {
	near, far := pair(t)
	if !near.IsQuiet() {
		t.Error("a new connection is not quiet")
	}
	_ = near.SetReadDeadline(time.Now())
	_, err := near.Read(make([]byte, 1))
	if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("past the deadline: %v", err)
	}
	_ = near.SetReadDeadline(time.Time{})
	far.Abort()
	if _, err := near.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("after a reset: %v", err)
	}
	if _, err := near.Write([]byte("x")); !errors.Is(err, syscall.EPIPE) || near.IsQuiet() {
		t.Errorf("a write after a reset: %v", err)
	}
	near.Close()
	if _, err := near.Write([]byte("x")); !errors.Is(err, net.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

// The runtime shares the flags of each socket that it hands over. A call that blocks never returns here.
func TestNoCallBlocksThoughTheSocketIsMadeBlocking(t *testing.T) {
	near, far := pair(t)
	defer near.Close()
	defer far.Close()
	var err error
	if controlErr := near.raw.Control(func(fd uintptr) { err = syscall.SetNonblock(int(fd), false) }); err != nil || controlErr != nil {
		t.Fatal(err, controlErr)
	}
	moreThanFits := make([]byte, 64<<20)
	for name, call := range map[string]func([]byte) (int, error){"read": near.Read, "write": near.Write} {
		_ = near.SetDeadline(time.Now().Add(20 * time.Millisecond))
		if _, err := call(moreThanFits); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a %s past its deadline: %v", name, err)
		}
	}
}
