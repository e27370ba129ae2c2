package sessions

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	// relayHeader has a relay's id, which begins with that of the replica that asked for it, and a dot.
	relayHeader = "openshell-relay"
	// maxRelays bounds one sandbox's open process streams in a replica, each of which may hold a window of data each way.
	maxRelays = 256
)

// RelayStream is the supervisor's end of a process stream.
type RelayStream = grpc.BidiStreamingServer[sessionv1.RelayedOutput, processv1.Input]

// Relay is a process stream into a sandbox. Send and Recv may be used by one goroutine each.
type Relay struct {
	RelayStream
	// Close ends the stream, and with it a blocked Send or Recv.
	Close func()

	sandbox          string
	answered, closed chan struct{}
}

// OpenRelay asks a supervisor for a process stream. The context bounds only the wait for it.
func (h *Hub) OpenRelay(ctx context.Context, of View) (*Relay, error) {
	id := h.self + "." + rand.Text()
	relay, err := h.offer(id, of.run.SandboxUID)
	if err != nil {
		return nil, err
	}
	ctx, stop := h.whileItLasts(ctx, of)
	defer stop()
	if err = h.tell(ctx, of, &sessionv1.GatewayMessage{Message: &sessionv1.GatewayMessage_OpenRelay{OpenRelay: &sessionv1.OpenRelay{Id: id}}}); err == nil {
		select {
		case <-relay.answered:
			return relay, nil
		case <-ctx.Done():
		}
	}
	relay.Close()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return nil, err
}

func (h *Hub) offer(id, sandbox string) (*Relay, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.relays[sandbox] >= maxRelays {
		return nil, fault.TooManyProcesses.New("the sandbox already has %d commands or connections open; wait for one to end", maxRelays)
	}
	relay := &Relay{sandbox: sandbox, answered: make(chan struct{}), closed: make(chan struct{})}
	relay.Close = sync.OnceFunc(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.offers, id)
		if h.relays[sandbox]--; h.relays[sandbox] == 0 {
			delete(h.relays, sandbox)
		}
		close(relay.closed)
	})
	h.offers[id] = relay
	h.relays[sandbox]++
	return relay, nil
}

// RelayExec hands the stream to the call that asked for it, in whichever replica.
func (h *Hub) RelayExec(stream RelayStream) error {
	id, sandbox := header(stream.Context(), relayHeader), authz.Caller(stream.Context()).Run.SandboxUID
	if asker, _, _ := strings.Cut(id, "."); asker != h.self && h.config.Replica != nil {
		return h.forward(stream, asker, id, sandbox)
	}
	return h.answer(stream, id, sandbox)
}

// answer gives out a relay once, and only to the sandbox that was asked.
func (h *Hub) answer(stream RelayStream, id, sandbox string) error {
	h.mu.Lock()
	relay := h.offers[id]
	if relay == nil || relay.sandbox != sandbox {
		h.mu.Unlock()
		return errNoRelay()
	}
	delete(h.offers, id)
	h.mu.Unlock()
	relay.RelayStream = stream
	close(relay.answered)
	select {
	case <-relay.closed:
		return nil
	case <-stream.Context().Done():
		return stream.Context().Err()
	}
}

func errNoRelay() error { return fault.NoRelay.New("nobody is waiting for this relay") }

func header(ctx context.Context, name string) string {
	if values := metadata.ValueFromIncomingContext(ctx, name); len(values) == 1 {
		return values[0]
	}
	return ""
}
