package sessions

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	// outboxSize lets a few senders go on while a message is being written. Others wait their turn.
	outboxSize = 16
	// postRetry paces a session whose news the database cannot take.
	postRetry = time.Second
)

type sessionStream = grpc.BidiStreamingServer[sessionv1.SupervisorMessage, sessionv1.GatewayMessage]

// session is one connection of one supervisor to this replica.
type session struct {
	id     string
	run    token.Subject
	ctx    context.Context
	end    context.CancelCauseFunc
	outbox chan *sessionv1.GatewayMessage
	// status is the supervisor's latest, and news is ready when that has changed.
	status atomic.Pointer[sessionv1.Status]
	news   chan struct{}

	mu        sync.Mutex
	lastFlush uint64
	flushes   map[uint64]chan struct{}
}

// OpenSession serves one supervisor until either side ends the session.
func (h *Hub) OpenSession(stream sessionStream) error {
	s := &session{
		id: rand.Text(), run: authz.Caller(stream.Context()).Run, news: make(chan struct{}, 1),
		outbox: make(chan *sessionv1.GatewayMessage, outboxSize), flushes: map[uint64]chan struct{}{},
	}
	s.ctx, s.end = context.WithCancelCause(stream.Context())
	defer s.end(nil)
	changed, stop := h.config.DB.Listen(store.Global.ConfigTopic(), s.scope().ConfigTopic())
	defer stop()
	doubted, stop := h.config.DB.Listen(store.SessionTopic(s.run.SandboxUID))
	defer stop()
	welcome, err := h.welcome(s.ctx, s.run)
	if err != nil {
		return err
	}
	defer h.leave(s)
	if err := h.join(s, welcome.GetConfig().GetRevision()); err != nil {
		return err
	}
	if h.config.PollInterval > 0 {
		changed = nil
	}
	// Neither direction runs here, so a supervisor that has stopped reading cannot keep its session.
	go func() { s.end(h.speak(stream, s, welcome, changed)) }()
	go func() { s.end(s.listen(stream)) }()
	h.keepPosted(s, doubted)
	if err := context.Cause(s.ctx); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (s *session) scope() store.Scope {
	return store.Scope{Workspace: s.run.Workspace, ID: s.run.SandboxUID}
}

func (h *Hub) join(s *session, firstRevision int64) error {
	h.mu.Lock()
	h.held[s.id] = s
	h.mu.Unlock()
	if err := h.board.begin(s.ctx, s.run, store.Session{ID: s.id, Replica: h.self, FirstRevision: firstRevision}); err != nil {
		return err
	}
	// The run may have been forgotten just before.
	return h.checkCurrent(s)
}

func (h *Hub) checkCurrent(s *session) error {
	_, current, err := h.config.DB.IsCurrent(s.ctx, s.run)
	if err == nil && !current {
		return authz.RunOver(s.run)
	}
	return err
}

// keepPosted puts the supervisor's status on the board, and ends a session that is no longer there.
func (h *Hub) keepPosted(s *session, doubted <-chan struct{}) {
	var retry <-chan time.Time
	for unposted, unchecked := false, false; ; {
		select {
		case <-s.ctx.Done():
			return
		case <-s.news:
			unposted = true
		case <-doubted:
			unchecked = true
		case <-retry:
		}
		unposted = unposted && h.board.update(s.ctx, s.run, s.id, s.status.Load(), false) != nil
		if unchecked {
			posted, err := h.board.look(s.ctx, s.run)
			if unchecked = err != nil; !unchecked && posted.ID != s.id {
				s.end(cmp.Or(h.checkCurrent(s), fault.SessionReplaced.New("a newer session has replaced this one")))
			}
		}
		if retry = nil; unposted || unchecked {
			retry = time.After(postRetry)
		}
	}
}

// leave posts the end of a session together with its last words. While the database is away no
// session begins, so those that wait for it here are bounded by those that there were.
func (h *Hub) leave(s *session) {
	h.mu.Lock()
	delete(h.held, s.id)
	h.mu.Unlock()
	post := func() bool { return h.board.update(h.open, s.run, s.id, s.status.Load(), true) == nil }
	// A database that has fallen silent must not hold up the supervisor's way to another replica.
	if lapsed := h.config.Replica != nil && h.config.Replica.Term().Err() != nil; !lapsed && post() {
		return
	}
	h.leaving.Go(func() {
		for posted := false; !posted; posted = post() {
			select {
			case <-h.open.Done():
				return
			case <-time.After(postRetry):
			}
		}
	})
}

func (h *Hub) speak(stream sessionStream, s *session, welcome *sessionv1.Welcome, changed <-chan struct{}) error {
	sent := welcome.GetConfig().GetRevision()
	message := &sessionv1.GatewayMessage{Message: &sessionv1.GatewayMessage_Welcome{Welcome: welcome}}
	for {
		if message != nil && stream.Send(message) != nil {
			return io.EOF
		}
		select {
		case <-s.ctx.Done():
			return nil
		case message = <-s.outbox:
		case <-changed:
			// A failure ends the session, and the next one starts with the current configuration.
			config, err := h.configAfter(s, sent)
			if err != nil {
				return err
			}
			if message = nil; config != nil {
				sent, message = config.GetRevision(), &sessionv1.GatewayMessage{Message: &sessionv1.GatewayMessage_Config{Config: config}}
			}
		}
	}
}

// configAfter returns nil if nothing has changed, as after most catch-ups.
func (h *Hub) configAfter(s *session, sent int64) (config *sessionv1.Config, err error) {
	err = h.config.DB.Read(s.ctx, func(tx store.Tx) error {
		if latest, err := policies.ConfigRevision(tx, s.scope()); err != nil || latest == sent {
			return err
		}
		_, config, err = h.configOf(tx, s.run)
		return err
	})
	return config, err
}

func (s *session) listen(stream sessionStream) error {
	for {
		received, err := stream.Recv()
		if err != nil {
			return io.EOF
		}
		switch message := received.GetMessage().(type) {
		case *sessionv1.SupervisorMessage_Status:
			s.status.Store(message.Status)
			select {
			case s.news <- struct{}{}:
			default:
			}
		case *sessionv1.SupervisorMessage_Flushed:
			s.flushed(message.Flushed)
		}
	}
}

// tell returns once the message is on its way.
func (s *session) tell(ctx context.Context, message *sessionv1.GatewayMessage) error {
	select {
	case s.outbox <- message:
		return nil
	case <-s.ctx.Done():
		return ErrEnded
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *session) flush(ctx context.Context) error {
	done := make(chan struct{})
	s.mu.Lock()
	s.lastFlush++
	id := s.lastFlush
	s.flushes[id] = done
	s.mu.Unlock()
	defer s.flushed(id)
	if err := s.tell(ctx, &sessionv1.GatewayMessage{Message: &sessionv1.GatewayMessage_FlushEvents{FlushEvents: id}}); err != nil {
		return err
	}
	select {
	case <-done:
		return nil
	case <-s.ctx.Done():
		return ErrEnded
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *session) flushed(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if done, ok := s.flushes[id]; ok {
		close(done)
		delete(s.flushes, id)
	}
}
