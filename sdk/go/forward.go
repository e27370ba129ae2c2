package openshell

import (
	"context"
	"errors"
	"io"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

// ErrReset means that one end of a forwarded connection broke it off.
var ErrReset = errors.New("the connection was reset")

// HalfCloser is a connection whose sending side can be closed alone, such as a [net.TCPConn].
type HalfCloser interface {
	io.ReadWriter
	CloseWrite() error
}

// Forward joins conn to a port of the sandbox's own loopback, until both have no more
// to say or ctx ends. The caller must then close conn, which may still be being read.
func (c *Client) Forward(ctx context.Context, sandbox string, port uint16, conn HalfCloser) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	p, err := c.open(ctx, sandbox, &processv1.Input{Frame: &processv1.Input_Connect{Connect: &processv1.Connect{Port: uint32(port)}}})
	if err != nil {
		return err
	}
	go func() {
		if p.sendAll(conn) != nil {
			cancel(ErrReset)
		}
	}()
	for {
		output, err := p.stream.Recv()
		switch frame := output.GetFrame().(type) {
		case *processv1.Output_Stdout:
			if _, err := conn.Write(frame.Stdout); err != nil {
				return ErrReset
			}
		case *processv1.Output_StdoutClosed:
			_ = conn.CloseWrite() // if it is gone, reading it says so
		case *processv1.Output_Exit:
			if frame.Exit.GetCode() != 0 {
				return ErrReset
			}
			return nil
		}
		if err != nil && errors.Is(context.Cause(ctx), ErrReset) {
			return ErrReset
		} else if err != nil {
			return cutShort(err, "the stream ended before the connection did")
		}
	}
}

// sendAll needs no window of its own, since no signal can wait behind the input. It fails only if the source does.
func (p *Process) sendAll(source io.Reader) error {
	buffer := make([]byte, maxStdinFrame)
	for {
		n, err := source.Read(buffer)
		if n > 0 && p.send(&processv1.Input{Frame: &processv1.Input_Stdin{Stdin: buffer[:n]}}) != nil {
			return nil //nolint:nilerr // Recv tells why
		}
		if errors.Is(err, io.EOF) {
			_ = p.CloseStdin() // as above
			return nil
		} else if err != nil {
			return err
		}
	}
}
