package openshell_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

var errBroke = status.Error(codes.Unavailable, "broke")

func started(s execStream, frame *processv1.Started) {
	_ = s.Send(&processv1.Output{Frame: &processv1.Output_Started{Started: frame}})
}

func say(s execStream, text string) {
	_ = s.Send(&processv1.Output{Frame: &processv1.Output_Stdout{Stdout: []byte(text)}})
}

// script gives each stream, with its first frame, to the next handler.
func script(t *testing.T, handlers ...func(execStream, *processv1.Input) error) *openshell.Client {
	var streams atomic.Int32
	return serve(t, gateway{exec: func(s execStream) error {
		first, err := s.Recv()
		if n := int(streams.Add(1)); err == nil && n <= len(handlers) {
			return handlers[n-1](s, first.GetInput())
		}
		return status.Error(codes.FailedPrecondition, "one stream too many")
	}})
}

func TestASandboxWithoutIDsRunsNothingTwice(t *testing.T) {
	var runs atomic.Int32
	client := serve(t, gateway{exec: func(s execStream) error {
		if first, _ := s.Recv(); first.GetInput().GetStart() == nil {
			return status.Error(codes.InvalidArgument, "the first frame must be start, attach or connect")
		}
		if runs.Add(1) == 2 {
			started(s, &processv1.Started{Pid: 7})
		}
		return errBroke
	}})
	command := new(processv1.Command)
	_, beforeStarted := client.Exec(t.Context(), "x", command)
	process, err := client.Exec(t.Context(), "x", command)
	must(t, err)
	_, afterStarted := process.Wait(io.Discard, io.Discard)
	_, named := client.ExecWithID(t.Context(), "x", "a", command)
	_, detached := client.ExecDetached(t.Context(), "x", "", command)
	if !errors.Is(beforeStarted, openshell.ErrUnavailable) || !errors.Is(afterStarted, openshell.ErrUnavailable) || named == nil || detached == nil || runs.Load() != 2 {
		t.Fatalf("%d runs: %v; %v; %v; %v", runs.Load(), beforeStarted, afterStarted, named, detached)
	}
}

func TestOnlyWhatWasLostIsSentAgain(t *testing.T) {
	var id atomic.Value
	client := script(t,
		func(_ execStream, first *processv1.Input) error { id.Store(first.GetClaim().GetId()); return errBroke },
		func(execStream, *processv1.Input) error { return status.Error(codes.NotFound, "no such command") },
		func(s execStream, first *processv1.Input) error {
			started(s, &processv1.Started{Id: first.GetClaim().GetId()})
			say(s, "out ")
			for {
				if request, err := s.Recv(); err != nil || request.GetInput().GetCloseStdin() != nil {
					return status.Error(codes.Unauthenticated, "the token has expired")
				}
			}
		},
		func(execStream, *processv1.Input) error { return status.Error(codes.ResourceExhausted, "slow down") },
		func(s execStream, first *processv1.Input) error {
			started(s, &processv1.Started{Id: first.GetClaim().GetId(), Offset: first.GetReattach().GetOffset(), StdinReceived: 2, ControlsReceived: 1})
			for range 3 {
				request, _ := s.Recv()
				input := request.GetInput()
				say(s, fmt.Sprintf("%s/%d/%t ", input.GetStdin(), input.GetSignal(), input.GetCloseStdin() != nil))
			}
			return s.Send(exit(3))
		})
	process, err := client.Exec(t.Context(), "x", new(processv1.Command))
	must(t, err)
	_, err = io.WriteString(process, "input")
	must(t, errors.Join(err, process.Signal(10), process.Signal(12), process.CloseStdin()))
	var output strings.Builder
	ended, err := process.Wait(&output, io.Discard)
	if err != nil || ended.GetCode() != 3 || output.String() != "out put/0/false /12/false /0/true " || process.ID() != id.Load() {
		t.Fatalf("%s got %q, %v, %v", process.ID(), &output, ended, err)
	}
}

func TestAReattachThatIsNotExactFails(t *testing.T) {
	for want, answer := range map[string]*processv1.Started{"was lost": {Id: "a", Offset: 9}, "hung up": {Id: "a", HungUp: true}, "too old": {}} {
		client := script(t,
			func(s execStream, _ *processv1.Input) error { started(s, &processv1.Started{Id: "a"}); return errBroke },
			func(s execStream, _ *processv1.Input) error { started(s, answer); return s.Send(exit(0)) })
		process, err := client.AttachExec(t.Context(), "x", "a", 0)
		must(t, err)
		if ended, err := process.Wait(io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, %v; want %q", ended, err, want)
		}
	}
}
