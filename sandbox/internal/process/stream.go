package process

import (
	"context"
	"errors"
	"io"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

const lastSignal = 64

var (
	errLeft      = errors.New("the client has left")
	errLeaving   = errors.New("the client is leaving on purpose")
	errDisplaced = status.Error(codes.FailedPrecondition, "another client has attached to the command, and has taken this one's place")
)

// A Stream is one call of the Exec method.
type Stream interface {
	Context() context.Context
	Recv() (*processv1.Input, error)
	Send(*processv1.Output) error
}

// converse carries a stream's frames until the exit has been sent. The job is nil if it never
// started. halfClosed is called if the client stops sending but keeps listening.
func converse(stream Stream, k *client, j *job, started *processv1.Started, halfClosed func()) error {
	started.ReadOnly, started.Offset = k.readOnly, k.offset
	if j != nil {
		started.Pid = j.pid
	}
	if err := stream.Send(&processv1.Output{Frame: &processv1.Output_Started{Started: started}}); err != nil {
		return err
	}
	ctx := stream.Context()
	defer context.AfterFunc(ctx, func() { k.fail(status.FromContextError(ctx.Err()).Err()) })()
	go func() {
		if err := receive(stream, k, j); errors.Is(err, io.EOF) {
			halfClosed()
		} else {
			k.fail(err)
		}
	}()
	for {
		frame, err := k.next()
		if err != nil {
			return err
		}
		if err := stream.Send(frame); err != nil || frame.GetExit() != nil {
			return err
		}
	}
}

func receive(stream Stream, k *client, j *job) error {
	inControl := j != nil && !k.readOnly
	for {
		input, err := stream.Recv()
		if err != nil {
			return err
		}
		switch frame := input.GetFrame().(type) {
		case *processv1.Input_Stdin:
			if len(frame.Stdin) > inputFrame {
				return status.Errorf(codes.InvalidArgument, "a stdin frame holds %d bytes; send at most %d", len(frame.Stdin), inputFrame)
			}
			k.queueInput(frame.Stdin)
		case *processv1.Input_CloseStdin:
			k.closeInput()
		case *processv1.Input_Resize:
			if inControl {
				j.stdio.resize(frame.Resize)
			}
		case *processv1.Input_Signal:
			if frame.Signal < 1 || frame.Signal > lastSignal {
				return status.Errorf(codes.InvalidArgument, "%d is not a Linux signal number", frame.Signal)
			}
			if k.maySignal() && j != nil {
				j.signal(unix.Signal(frame.Signal))
			}
		case *processv1.Input_Acknowledge:
			k.acknowledge(frame.Acknowledge)
		case *processv1.Input_Leave:
			return errLeaving
		default:
			return status.Error(codes.InvalidArgument, "only stdin, close_stdin, resize, signal and acknowledge may follow the first frame")
		}
	}
}
