package proxy

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	"github.com/openshell/openshell/supervisor/internal/payload"
)

// heldBody is the start of a request's body, read to be judged or rewritten. Most requests need none.
type heldBody struct {
	request *http.Request
	budget  *semaphore.Weighted
	charged int64

	start []byte
	// whole means that start is all of it.
	whole bool
}

// read holds the body, or its first limit bytes and one more. It reads only once.
func (b *heldBody) read(limit int) error {
	if b.charged > 0 || b.whole {
		return nil
	}
	size := min(int64(limit)+1, maxHeldBytes)
	if length := b.request.ContentLength; length >= 0 {
		size = min(size, length+1)
	}
	if !b.budget.TryAcquire(size) {
		return errors.New("too much is being inspected at once; try again")
	}
	b.charged = size
	var err error
	if b.start, err = io.ReadAll(io.LimitReader(b.request.Body, size)); err != nil {
		return errors.New("its body is cut short or wrongly chunked")
	}
	b.whole = int64(len(b.start)) < size
	return nil
}

func (b *heldBody) release() { b.budget.Release(b.charged) }

func (b *heldBody) message(endpoint *policy.Endpoint, query string) *gate.Message {
	err := b.read(endpoint.BodyLimit())
	if err == nil && !b.whole {
		err = fmt.Errorf("its body is larger than %d bytes; raise the endpoint's max_body_bytes", len(b.start)-1)
	}
	if err != nil {
		return &gate.Message{Protocol: endpoint.Protocol, Unreadable: err.Error()}
	}
	// As they will be forwarded: Connection can name a header that the server then never sees.
	header := b.request.Header.Clone()
	removeHopHeaders(header)
	return payload.Read(endpoint.Protocol, payload.Request{Method: b.request.Method, Query: query, Header: header, Body: b.start})
}

// requestBody lends a request's body to the transport, which may still be reading
// it after an early response, when net/http wants it back.
type requestBody struct {
	src              io.Reader
	complete, broken atomic.Bool

	mu       sync.Mutex
	detached bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.complete.Load():
		return 0, io.EOF
	case b.detached:
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.src.Read(p)
	b.complete.Store(errors.Is(err, io.EOF))
	b.broken.Store(err != nil && !b.complete.Load())
	return n, err
}

func (b *requestBody) Close() error { return nil }

func (b *requestBody) detach(control *http.ResponseController) {
	if b.complete.Load() {
		return
	}
	_ = control.SetReadDeadline(time.Now())
	b.mu.Lock()
	b.detached = true
	b.mu.Unlock()
}
