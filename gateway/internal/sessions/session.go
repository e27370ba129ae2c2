package sessions

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/openshell/openshell/internal/token"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// outboxSize lets a few senders go on while a message is being written. Others wait their turn.
const outboxSize = 16

// ErrEnded means that a session ended before it could do what was asked. The next one may.
var ErrEnded = errors.New("the supervisor's session ended")

// Session is one connection of one supervisor.
type Session struct {
	run           token.Subject
	firstRevision int64 // of the Config in its Welcome
	ctx           context.Context
	end           context.CancelCauseFunc
	outbox        chan *sessionv1.GatewayMessage

	mu        sync.Mutex
	lastFlush uint64
	flushes   map[uint64]chan struct{}
	offers    map[string]*Relay // relays that the supervisor has not yet answered
	relays    int               // those, and the ones in use
}

func newSession(ctx context.Context, run token.Subject, firstRevision int64) *Session {
	s := &Session{
		run: run, firstRevision: firstRevision,
		outbox:  make(chan *sessionv1.GatewayMessage, outboxSize),
		flushes: map[uint64]chan struct{}{}, offers: map[string]*Relay{},
	}
	s.ctx, s.end = context.WithCancelCause(ctx)
	return s
}

// ask sends a message and waits for the answer.
func (s *Session) ask(ctx context.Context, message *sessionv1.GatewayMessage, answered <-chan struct{}) error {
	for outbox := s.outbox; ; outbox = nil {
		select {
		case outbox <- message:
		case <-answered:
			return nil
		case <-s.ctx.Done():
			return ErrEnded
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Shutdown asks the supervisor to end its workload and leave. It does not wait, since a
// supervisor that does not answer is ended by its driver.
func (s *Session) Shutdown(grace time.Duration) {
	select {
	case s.outbox <- &sessionv1.GatewayMessage{Message: &sessionv1.GatewayMessage_Shutdown{Shutdown: &sessionv1.Shutdown{Grace: durationpb.New(grace)}}}:
	default:
	}
}

// Flush returns once the supervisor has reported every event so far.
func (s *Session) Flush(ctx context.Context) error {
	done := make(chan struct{})
	s.mu.Lock()
	s.lastFlush++
	id := s.lastFlush
	s.flushes[id] = done
	s.mu.Unlock()
	defer s.flushed(id)
	return s.ask(ctx, &sessionv1.GatewayMessage{Message: &sessionv1.GatewayMessage_FlushEvents{FlushEvents: id}}, done)
}

func (s *Session) flushed(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if done, ok := s.flushes[id]; ok {
		close(done)
		delete(s.flushes, id)
	}
}
