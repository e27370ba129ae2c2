package api

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/lifecycle"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/execid"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

// causeWait is how long a broken stream waits for the reconciler to learn why it broke.
const causeWait = time.Second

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
		defer func() { leave(err == nil || ctx.Err() != nil && !mayComeBack(ctx)) }()
	}
	relay, err := s.openRelay(ctx, at, sandbox)
	if err != nil {
		return err
	}
	defer relay.Close()
	if err = copyFrames(client, newExecLink(ctx, s.Serving, relay, first.GetInput())); !errors.Is(err, errRelayBroke) {
		return err
	}
	return s.whyBroken(ctx, at, err)
}

func checkOpening(input *processv1.Input) error {
	claim := input.GetClaim()
	switch frame := input.GetFrame().(type) {
	case *processv1.Input_Start:
		if claim == nil {
			return checkCommand(frame.Start)
		}
		return cmp.Or(checkClaim(claim), checkCommand(frame.Start))
	case *processv1.Input_Reattach:
		return checkClaim(claim)
	case *processv1.Input_StatusOf:
		return checkClaim(&processv1.Claim{Id: frame.StatusOf})
	case *processv1.Input_Connect:
		return checkPort(frame.Connect.GetPort())
	case *processv1.Input_Attach:
		return nil
	}
	return fault.InvalidRequest.New("the first frame must be start, attach or connect, or else reattach or status_of")
}

func checkClaim(claim *processv1.Claim) error {
	if err := execid.CheckClaim(claim); err != nil {
		return fault.InvalidRequest.New("%v", err)
	}
	return nil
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
