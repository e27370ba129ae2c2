package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/lifecycle"
	"github.com/openshell/openshell/gateway/internal/sessions"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

const (
	maxStdinFrameBytes = 64 << 10
	// causeWait is how long a broken stream waits for the reconciler to learn why it broke.
	causeWait = time.Second
)

type execStream = grpc.BidiStreamingServer[gatewayv1.ExecSandboxRequest, processv1.Output]

func (s *server) ExecSandbox(client execStream) (err error) {
	ctx := client.Context()
	first, err := client.Recv()
	if err != nil {
		return fault.InvalidRequest.New("the stream ended before its first message, which names the sandbox")
	}
	at, err := parseRef(first.GetName(), "")
	if err != nil {
		return err
	}
	attach := first.GetInput().GetAttach() != nil
	if err := checkOpening(first.GetInput()); err != nil {
		return err
	}
	sandbox, err := s.read(ctx, at)
	if err != nil {
		return err
	}
	at.uid = sandbox.UID()
	defer s.Warden.InUse(sandbox.Run())()
	if attach {
		leave := s.Reconciler.Attend(at.uid)
		// A client that was turned away, or whose relay broke, has yet to read why, or to try again.
		defer func() { leave(err == nil || ctx.Err() != nil) }()
	}
	relay, err := s.openRelay(ctx, at, sandbox)
	if err != nil {
		return err
	}
	defer relay.Close()
	if err = copyFrames(client, relay, first.GetInput()); !errors.Is(err, errRelayBroke) {
		return err
	}
	return s.whyBroken(ctx, at, err)
}

func checkOpening(input *processv1.Input) error {
	switch {
	case !opens(input):
		return fault.InvalidRequest.New("the first frame must be start, attach or connect")
	case input.GetConnect() != nil:
		return checkPort(input.GetConnect().GetPort())
	}
	return checkCommand(input.GetStart())
}

func opens(input *processv1.Input) bool {
	return input.GetStart() != nil || input.GetAttach() != nil || input.GetConnect() != nil
}

var errRelayBroke = errors.New("the link to the sandbox broke before the process ended")

// copyFrames relays one frame at a time each way, so each side is slowed by the other. After
// the exit it waits for the client to finish, which tells the supervisor that nothing is lost.
func copyFrames(client execStream, relay *sessions.Relay, first *processv1.Input) error {
	inputErr := make(chan error, 1)
	go func() {
		err := copyInput(client, relay, first)
		inputErr <- err
		if err != nil {
			relay.Close()
		}
	}()
	defer context.AfterFunc(client.Context(), relay.Close)()
	for {
		relayed, err := relay.Recv()
		if err != nil {
			select {
			case err := <-inputErr:
				return cmp.Or(err, errRelayBroke)
			default:
				return errRelayBroke
			}
		}
		if failure := relayed.GetError(); failure != nil {
			err := fault.Passed("PROCESS_REFUSED", status.Error(codes.Code(failure.GetCode()), failure.GetMessage()))
			if err == nil || fault.ServiceFailed.Is(err) {
				return fmt.Errorf("%w (%s)", errRelayBroke, failure.GetMessage())
			}
			return err
		}
		if err := client.Send(relayed.GetOutput()); err != nil {
			return err
		}
		if relayed.GetOutput().GetExit() != nil {
			select {
			case err = <-inputErr:
			case <-relay.Context().Done():
			}
			return err
		}
	}
}

// copyInput returns nil when the client has no more to say, which leaves the output flowing.
func copyInput(client execStream, relay *sessions.Relay, input *processv1.Input) error {
	for {
		// A failure shows in the output, which must still be delivered.
		_ = relay.Send(input)
		request, err := client.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		switch input = request.GetInput(); {
		case input.GetFrame() == nil || opens(input):
			return fault.InvalidRequest.New("a frame after the first must be stdin, close_stdin, resize or signal")
		case len(input.GetStdin()) > maxStdinFrameBytes:
			return fault.InvalidRequest.New("a frame holds %d bytes of input; send at most %d in each", len(input.GetStdin()), maxStdinFrameBytes)
		}
	}
}

// whyBroken names the sandbox's fate if that is what broke a stream.
func (s *server) whyBroken(ctx context.Context, at ref, symptom error) error {
	ctx, cancel := context.WithTimeout(ctx, min(causeWait, s.Timing.Patience))
	defer cancel()
	err := s.follow(ctx, at, func(_ store.Tx, sandbox *store.Sandbox) (bool, error) {
		if sandbox.Desired != store.Running {
			return false, lifecycle.NotRunning(sandbox)
		}
		return false, nil
	})
	if ctx.Err() != nil {
		return fault.NotConnected.New("%v; see `openshell logs %s`", symptom, at.name)
	}
	return err
}
