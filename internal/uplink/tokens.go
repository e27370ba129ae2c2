package uplink

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/token"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const renewTimeout = 30 * time.Second

// ErrOver means that the gateway no longer knows this run of the sandbox.
var ErrOver = errors.New("the gateway says that this run of the sandbox is over")

type tokens struct {
	// renewal is empty under a gateway whose session tokens do not expire.
	renewal string

	mu      sync.Mutex
	session string
	// due is zero for a token that does not expire.
	due time.Time
}

func (t *tokens) set(session string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.session, t.due = session, time.Time{}
	if life := token.Life(session); life > 0 {
		// Our own clock, which may differ from the gateway's; and not the monotonic one, which stops while the machine sleeps.
		t.due = time.Now().Round(0).Add(life / 2)
	}
}

func (t *tokens) get() (session string, due bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.session, !t.due.IsZero() && time.Now().After(t.due)
}

// Renew gets a new session token. Only its answer, [ErrOver], shows that a run has ended.
// Calls that renew at the same time do not wait for each other: each has its own patience.
func (l *Link) Renew(ctx context.Context, options ...grpc.CallOption) error {
	if l.tokens.renewal == "" {
		return ErrOver
	}
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	renewed, err := l.RenewToken(ctx, &sessionv1.RenewTokenRequest{}, options...)
	if err == nil {
		l.tokens.set(renewed.GetSessionToken())
	} else if isRefusal(err) {
		return ErrOver
	}
	return err
}

func isRefusal(err error) bool { return status.Code(err) == codes.Unauthenticated }

// fresh returns the token for a call. Renewing here, and not on a timer, lets an idle supervisor sleep.
func (l *Link) fresh(ctx context.Context, options []grpc.CallOption) string {
	if _, due := l.tokens.get(); due {
		// The old one may still do, and the call reports it if not.
		_ = l.Renew(ctx, options...)
	}
	session, _ := l.tokens.get()
	return session
}

// call repeats a call whose token was refused, which the gateway does before it acts on one.
func (l *Link) call(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	with := func(signed string) error {
		return invoke(token.Attach(ctx, signed), method, request, reply, conn, options...)
	}
	if method == sessionv1.SessionService_RenewToken_FullMethodName {
		return with(l.tokens.renewal)
	}
	err := with(l.fresh(ctx, options))
	if isRefusal(err) && l.Renew(ctx, options...) == nil {
		return with(l.fresh(ctx, options))
	}
	return err
}

// open keeps the caller's metadata, which names a relay.
func (l *Link) open(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, start grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	attempt := func() (grpc.ClientStream, error) {
		own, _ := metadata.FromOutgoingContext(ctx)
		return start(token.AttachWith(ctx, l.fresh(ctx, options), own), desc, conn, method, options...)
	}
	first, err := attempt()
	if err != nil {
		return nil, err
	}
	return &renewingStream{stream: first, again: func() (grpc.ClientStream, error) {
		if err := l.Renew(ctx, options...); err != nil {
			return nil, err
		}
		return attempt()
	}}, nil
}

// renewingStream starts over, once, if its token is refused before any message has passed.
type renewingStream struct {
	mu     sync.Mutex
	stream grpc.ClientStream
	// again is nil once it is too late for that.
	again func() (grpc.ClientStream, error)
}

func (s *renewingStream) current() grpc.ClientStream {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stream
}

// commit returns the stream, which will not be replaced any more.
func (s *renewingStream) commit() grpc.ClientStream {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.again = nil
	return s.stream
}

func (s *renewingStream) RecvMsg(message any) error {
	err := s.current().RecvMsg(message)
	if isRefusal(err) && s.startOver() {
		return s.current().RecvMsg(message)
	}
	s.commit()
	return err
}

func (s *renewingStream) startOver() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	again := s.again
	if s.again = nil; again == nil {
		return false
	}
	next, err := again()
	if err == nil {
		s.stream = next
	}
	return err == nil
}

func (s *renewingStream) SendMsg(message any) error    { return s.commit().SendMsg(message) }
func (s *renewingStream) CloseSend() error             { return s.commit().CloseSend() }
func (s *renewingStream) Header() (metadata.MD, error) { return s.current().Header() }
func (s *renewingStream) Trailer() metadata.MD         { return s.current().Trailer() }

func (s *renewingStream) Context() context.Context { return s.current().Context() }
