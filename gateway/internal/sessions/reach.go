package sessions

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/openshell/openshell/gateway/internal/replicas"
	"github.com/openshell/openshell/gateway/internal/store"
	replicav1 "github.com/openshell/openshell/proto/openshell/replica/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// shutdownWait is short, since a supervisor that does not hear is ended by its driver.
const shutdownWait = time.Second

// ErrEnded means that a session ended before it could do what was asked. The next one may.
var ErrEnded = errors.New("the supervisor's session ended")

// Shutdown asks a supervisor to end its workload and leave. It does not wait for that.
func (h *Hub) Shutdown(ctx context.Context, of View, grace time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, shutdownWait)
	defer cancel()
	_ = h.tell(ctx, of, &sessionv1.GatewayMessage{Message: &sessionv1.GatewayMessage_Shutdown{Shutdown: &sessionv1.Shutdown{Grace: durationpb.New(grace)}}})
}

// Flush returns once a supervisor has reported every event so far.
func (h *Hub) Flush(ctx context.Context, of View) error {
	if of.Replica == h.self {
		return h.withHeld(of.ID, func(s *session) error { return s.flush(ctx) })
	}
	ctx, stop := h.whileItLasts(ctx, of)
	defer stop()
	return h.withHolder(ctx, of, func(holder replicav1.ReplicaServiceClient) error {
		_, err := holder.Flush(ctx, &replicav1.FlushRequest{SessionId: of.ID}, grpc.WaitForReady(true))
		return err
	})
}

func (h *Hub) tell(ctx context.Context, of View, message *sessionv1.GatewayMessage) error {
	if of.Replica == h.self {
		return h.withHeld(of.ID, func(s *session) error { return s.tell(ctx, message) })
	}
	return h.withHolder(ctx, of, func(holder replicav1.ReplicaServiceClient) error {
		_, err := holder.Tell(ctx, &replicav1.TellRequest{SessionId: of.ID, Message: message}, grpc.WaitForReady(true))
		return err
	})
}

func (h *Hub) withHeld(id string, use func(*session) error) error {
	h.mu.Lock()
	s := h.held[id]
	h.mu.Unlock()
	if s == nil {
		return ErrEnded
	}
	return use(s)
}

// withHolder takes the loss of the holder for the end of the session.
func (h *Hub) withHolder(ctx context.Context, of View, call func(replicav1.ReplicaServiceClient) error) error {
	holder, err := h.config.Replica.Peer(ctx, of.Replica)
	if errors.Is(err, replicas.ErrGone) {
		return ErrEnded
	} else if err != nil {
		return err
	}
	switch err := call(holder); {
	case err == nil:
		return nil
	case status.Code(err) == codes.DeadlineExceeded:
		h.config.Logger.Warn("another replica did not answer in time", "replica", of.Replica, "error", err)
		return context.DeadlineExceeded
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return ErrEnded
}

// whileItLasts returns a context that ends, with the cause [ErrEnded], when the session does.
func (h *Hub) whileItLasts(ctx context.Context, of View) (context.Context, func()) {
	ctx, end := context.WithCancelCause(ctx)
	go func() {
		changed, stop := h.config.DB.Listen(store.SandboxTopic(of.run.SandboxUID), store.SessionTopic(of.run.SandboxUID))
		defer stop()
		for {
			if posted, err := h.board.look(ctx, of.run); err == nil && posted.ID != of.ID {
				end(ErrEnded)
			}
			select {
			case <-ctx.Done():
				return
			case <-changed:
			}
		}
	}()
	return ctx, func() { end(nil) }
}
