package sessions

import (
	"context"
	"crypto/rand"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	relayHeader = "openshell-relay"
	// maxRelays bounds one sandbox's open process streams, each of which may hold a window of data each way.
	maxRelays = 256
)

// RelayStream is the supervisor's end of a process stream.
type RelayStream = grpc.BidiStreamingServer[sessionv1.RelayedOutput, processv1.Input]

// Relay is a process stream into a sandbox. Send and Recv may be used by one goroutine each.
type Relay struct {
	RelayStream
	// Close ends the stream, and with it a blocked Send or Recv.
	Close func()

	answered, closed chan struct{}
}

// OpenRelay asks the supervisor for a process stream. The context bounds only the wait for it.
func (s *Session) OpenRelay(ctx context.Context) (*Relay, error) {
	id := rand.Text()
	relay := &Relay{answered: make(chan struct{}), closed: make(chan struct{})}
	relay.Close = sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.offers, id)
		s.relays--
		close(relay.closed)
	})
	s.mu.Lock()
	s.offers[id] = relay
	s.relays++
	full := s.relays > maxRelays
	s.mu.Unlock()
	if full {
		relay.Close()
		return nil, fault.TooManyProcesses.New("the sandbox already has %d commands or connections open; wait for one to end", maxRelays)
	}
	err := s.ask(ctx, &sessionv1.GatewayMessage{Message: &sessionv1.GatewayMessage_OpenRelay{OpenRelay: &sessionv1.OpenRelay{Id: id}}}, relay.answered)
	if err != nil {
		relay.Close()
		return nil, err
	}
	return relay, nil
}

// claim gives out a relay once.
func (s *Session) claim(id string) *Relay {
	s.mu.Lock()
	defer s.mu.Unlock()
	relay := s.offers[id]
	delete(s.offers, id)
	return relay
}

// RelayExec hands the stream to the call that asked for it. Only the caller's own session
// is searched, so one sandbox cannot answer for another.
func (h *Hub) RelayExec(stream RelayStream) error {
	ctx := stream.Context()
	var relay *Relay
	session, ids := h.View(authz.Caller(ctx).Run).Session, metadata.ValueFromIncomingContext(ctx, relayHeader)
	if session != nil && len(ids) == 1 {
		relay = session.claim(ids[0])
	}
	if relay == nil {
		return fault.NoRelay.New("nobody is waiting for this relay")
	}
	relay.RelayStream = stream
	close(relay.answered)
	select {
	case <-relay.closed:
	case <-ctx.Done():
	}
	return nil
}
