package openshell

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

// The contract's limits on input. Within them a signal never waits behind it.
const (
	maxStdinFrame = 64 << 10
	stdinWindow   = 1 << 20
)

const endedEarly = "the stream ended without an exit status"

// Process is a stream to a program in a sandbox. It is the [io.Writer] of the
// program's standard input; [Process.Wait] copies its output. Input flows only
// while Wait runs, so feed it from another goroutine.
type Process struct {
	stream  gatewayv1.SandboxService_ExecSandboxClient
	ended   <-chan struct{}
	cancel  context.CancelFunc
	started *processv1.Started

	sending sync.Mutex // held for one frame
	writing sync.Mutex // held for one Write
	sent    atomic.Uint64
	taken   atomic.Uint64
	room    chan struct{} // poked when taken grows
	offset  atomic.Uint64
	stopped chan struct{}
}

// Exec starts a program in the sandbox with that resource name. Ending ctx, like
// [Process.Close], hangs the program up.
func (c *Client) Exec(ctx context.Context, sandbox string, command *processv1.Command) (*Process, error) {
	return c.open(ctx, sandbox, &processv1.Input{Frame: &processv1.Input_Start{Start: command}})
}

// Attach joins the sandbox's main process, which outlives the stream. Its output is
// replayed from offset, as far as it is still kept: pass zero, or [Process.Offset]
// of a stream that broke.
func (c *Client) Attach(ctx context.Context, sandbox string, offset uint64) (*Process, error) {
	return c.open(ctx, sandbox, &processv1.Input{Frame: &processv1.Input_Attach{Attach: &processv1.Attach{Offset: offset}}})
}

func (c *Client) open(ctx context.Context, sandbox string, first *processv1.Input) (_ *Process, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			cancel()
		}
	}()
	stream, err := c.Sandboxes.ExecSandbox(ctx)
	if err != nil {
		return nil, err
	}
	// After io.EOF from Send, it is Recv that tells why.
	if err := stream.Send(&gatewayv1.ExecSandboxRequest{Name: sandbox, Input: first}); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	output, err := stream.Recv()
	if err != nil {
		return nil, cutShort(err, endedEarly)
	}
	if output.GetStarted() == nil {
		return nil, &Error{Code: codes.Internal, Message: "the sandbox sent output before it said that the program had started"}
	}
	p := &Process{stream: stream, ended: ctx.Done(), cancel: cancel, started: output.GetStarted(), room: make(chan struct{}, 1), stopped: make(chan struct{}, 1)}
	p.offset.Store(p.started.GetOffset())
	return p, nil
}

// Started describes the program, and this stream's place in its output.
func (p *Process) Started() *processv1.Started { return p.started }

// Wait copies output as it arrives until the program ends, then closes the stream.
// With an error, nothing is known of the program's fate. Call it once.
func (p *Process) Wait(stdout, stderr io.Writer) (*processv1.Exit, error) {
	defer p.cancel()
	for {
		output, err := p.stream.Recv()
		if err != nil {
			return nil, cutShort(err, endedEarly)
		}
		switch frame := output.GetFrame().(type) {
		case *processv1.Output_Stdout:
			err = p.deliver(stdout, frame.Stdout)
		case *processv1.Output_Stderr:
			err = p.deliver(stderr, frame.Stderr)
		case *processv1.Output_StdinTaken:
			p.taken.Store(min(frame.StdinTaken, p.sent.Load()))
			poke(p.room)
		case *processv1.Output_Stopped:
			poke(p.stopped)
		case *processv1.Output_Exit:
			return frame.Exit, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Stopped delivers a value when a main process with job control has stopped, once
// Wait has copied its output. Signal 18, SIGCONT, makes it go on.
func (p *Process) Stopped() <-chan struct{} { return p.stopped }

func (p *Process) deliver(to io.Writer, data []byte) error {
	n, err := to.Write(data)
	p.offset.Add(uint64(n))
	return err
}

// Offset is the position in the program's output up to which Wait has copied.
func (p *Process) Offset() uint64 { return p.offset.Load() }

// Write sends input. It blocks while 1 MiB is under way that the program has not
// taken, and returns [io.ErrClosedPipe] once the stream has ended.
func (p *Process) Write(data []byte) (int, error) {
	p.writing.Lock()
	defer p.writing.Unlock()
	written := 0
	for written < len(data) {
		size := min(len(data)-written, maxStdinFrame, stdinWindow-p.Pending())
		if size == 0 {
			select {
			case <-p.room:
				continue
			case <-p.ended:
				return written, io.ErrClosedPipe
			}
		}
		// Counted first, since the acknowledgement can arrive before send returns.
		before := p.sent.Load()
		p.sent.Store(before + uint64(size))
		if err := p.send(&processv1.Input{Frame: &processv1.Input_Stdin{Stdin: data[written : written+size]}}); err != nil {
			p.sent.Store(before)
			return written, err
		}
		written += size
	}
	return written, nil
}

// Pending counts the bytes written that the sandbox has not acknowledged. If the
// stream breaks, they may or may not have arrived.
func (p *Process) Pending() int {
	taken, sent := p.taken.Load(), p.sent.Load()
	return int(sent - min(taken, sent))
}

// CloseStdin ends the program's input.
func (p *Process) CloseStdin() error {
	return p.send(&processv1.Input{Frame: &processv1.Input_CloseStdin{CloseStdin: new(processv1.CloseStdin)}})
}

// Resize changes the size of the program's terminal.
func (p *Process) Resize(size *processv1.WindowSize) error {
	return p.send(&processv1.Input{Frame: &processv1.Input_Resize{Resize: size}})
}

// Signal sends the signal with that Linux number to the program's process group.
func (p *Process) Signal(number int) error {
	return p.send(&processv1.Input{Frame: &processv1.Input_Signal{Signal: int32(number)}})
}

// Close ends the stream without waiting for the program.
func (p *Process) Close() error {
	p.cancel()
	return nil
}

func (p *Process) send(input *processv1.Input) error {
	p.sending.Lock()
	defer p.sending.Unlock()
	err := p.stream.Send(&gatewayv1.ExecSandboxRequest{Input: input})
	if errors.Is(err, io.EOF) {
		return io.ErrClosedPipe
	}
	return err
}
