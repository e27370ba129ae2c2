package guard

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	"github.com/openshell/openshell/supervisor/internal/keys"
)

// A Tally adds up what came of a request or a tunnel. It is safe for concurrent use.
type Tally struct {
	Sent, Received atomic.Int64
	Status         atomic.Uint32
	began          time.Time

	mu        sync.Mutex
	server    *net.TCPAddr
	proxied   bool
	providers []string
}

// NewTally starts the clock.
func NewTally() *Tally { return &Tally{began: time.Now()} }

// Dialled notes the connection that carries the traffic, which leads to the outer proxy if proxied is set.
func (t *Tally) Dialled(conn net.Conn, proxied bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.server, _ = conn.RemoteAddr().(*net.TCPAddr)
	t.proxied = proxied
}

// Used notes whose keys went out.
func (t *Tally) Used(providers []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range providers {
		if !slices.Contains(t.providers, name) {
			t.providers = append(t.providers, name)
		}
	}
}

// transfer is nil for a nil tally.
func (t *Tally) transfer() *auditv1.Transfer {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	transfer := &auditv1.Transfer{
		Proxied: t.proxied, Providers: slices.Clone(t.providers), Status: t.Status.Load(),
		BytesSent: t.Sent.Load(), BytesReceived: t.Received.Load(), DurationMillis: time.Since(t.began).Milliseconds(),
	}
	if t.server != nil {
		transfer.Ip, transfer.Port = t.server.IP.String(), uint32(t.server.Port)
	}
	return transfer
}

// RecordClose writes the end of a tunnel to the log.
func (g *Guard) RecordClose(r Ruling) { g.recordAs(r, auditv1.Network_ACTIVITY_CLOSE, "") }

// RecordOngoing writes that a request is taking long. Its own event comes at its end, which a killed supervisor does not see.
func (g *Guard) RecordOngoing(r Ruling) {
	g.recordAs(r, auditv1.Network_ACTIVITY_TRAFFIC, "under way: "+r.Method+" "+r.Path)
}

func (g *Guard) recordAs(r Ruling, activity auditv1.Network_Activity, message string) {
	r.Method = ""
	event := r.event(activity)
	event.Message = keys.Redact(message)
	g.journal.Record(event)
}
