package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/openshell/openshell/supervisor/internal/guard"
)

// ongoingAfter is how long a request can go without any event.
const ongoingAfter = time.Second

// lastEventWait bounds how long a proxy that closes waits for its traffic to end.
const lastEventWait = time.Second

// An account gives an inspected request its one event, once the outcome is known. Other requests add to their connection's.
type account struct {
	*guard.Tally
	guard  *guard.Guard
	ruling guard.Ruling
	// ongoing is nil for a request that has no event of its own.
	ongoing *time.Timer
	settled sync.Once
}

func (p *Proxy) openAccount(c call) *account {
	a := &account{guard: p.Guard, ruling: c.ruling}
	if c.exchange.Endpoint == nil {
		a.Tally = c.pass.Tally()
	} else {
		a.Tally = guard.NewTally()
		a.ruling.Tally = a.Tally
		a.ongoing = time.AfterFunc(ongoingAfter, func() { p.Guard.RecordOngoing(a.ruling) })
	}
	a.Sent.Add(int64(headerBytes(c.r)))
	a.Used(c.keys.Providers())
	return a
}

// watch has the transport say which connection it uses.
func (a *account) watch(ctx context.Context, proxied bool) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { a.Dialled(got.Conn, proxied) }})
}

func (a *account) answered(response *http.Response) {
	a.Status.Store(uint32(response.StatusCode))
	a.Received.Add(int64(fieldBytes(response.Header)))
}

// settle may be called again.
func (a *account) settle() {
	if a.ongoing != nil {
		a.settled.Do(func() {
			a.ongoing.Stop()
			a.guard.Record(a.ruling)
		})
	}
}

// counted adds what is read to a total.
type counted struct {
	io.Reader
	total *atomic.Int64
	// trailer is filled in by the last read.
	trailer *http.Header
}

func (c counted) Read(b []byte) (int, error) {
	n, err := c.Reader.Read(b)
	if c.total.Add(int64(n)); errors.Is(err, io.EOF) {
		c.total.Add(int64(fieldBytes(*c.trailer)))
	}
	return n, err
}
