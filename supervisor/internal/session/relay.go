package session

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// relay joins one of the gateway's clients to a process stream, until the gateway ends it.
func (s *Session) relay(ctx context.Context, id string, handler Handler) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	gateway, err := s.client.RelayExec(metadata.AppendToOutgoingContext(ctx, "openshell-relay", id))
	if err != nil {
		return
	}
	process, openErr := handler.Exec(ctx)
	go func() {
		err := openErr
		for err == nil {
			frame := &sessionv1.RelayedOutput_Output{}
			if frame.Output, err = process.Recv(); err == nil && gateway.Send(&sessionv1.RelayedOutput{Frame: frame}) != nil {
				return
			}
		}
		if !errors.Is(err, io.EOF) {
			failure := status.Convert(err)
			_ = gateway.Send(&sessionv1.RelayedOutput{Frame: &sessionv1.RelayedOutput_Error{
				Error: &sessionv1.RelayError{Code: uint32(failure.Code()), Message: failure.Message()},
			}})
		}
		_ = gateway.CloseSend()
	}()

	for first, attached := true, false; ; first = false {
		input, err := gateway.Recv()
		if err != nil {
			if attached {
				s.detached(status.Code(err) == codes.Unavailable)
			}
			return
		}
		if first && input.GetAttach() != nil {
			attached = true
			s.attach()
		}
		if command := input.GetStart(); command != nil {
			handler.PrepareCommand(command)
		}
		// A failure shows in the output, which must still be delivered.
		if openErr == nil {
			_ = process.Send(input)
		}
	}
}

// resumeWithin is how long a client that lost its gateway keeps trying to attach again.
const resumeWithin = 60 * time.Second

func (s *Session) attach() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attached++
	s.resumeBy = time.Time{}
}

// detached notes that a relay to the main process has ended. If it broke, its client has yet to get the rest.
func (s *Session) detached(broke bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attached--
	if broke {
		s.resumeBy = time.Now().Add(resumeWithin)
		time.AfterFunc(resumeWithin, func() { s.Update(func(*sessionv1.Status) {}) })
	} else if s.status.GetMainExit() != nil {
		s.sendStatus()
	}
}
