package relay

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

// far is the sandbox's end of a stream. Its methods ignore a broken stream: the
// test then fails on what the relay reports.
type far struct {
	gatewayv1.SandboxService_ExecSandboxServer
	offset uint64 // that the client asked for
}

func (f far) start(started *processv1.Started) {
	started.Pid = 7
	_ = f.Send(&processv1.Output{Frame: &processv1.Output_Started{Started: started}})
}

func (f far) print(text string) error {
	return f.Send(&processv1.Output{Frame: &processv1.Output_Stdout{Stdout: []byte(text)}})
}

func (f far) exit(exit *processv1.Exit) error {
	return f.Send(&processv1.Output{Frame: &processv1.Output_Exit{Exit: exit}})
}

// until reads input up to the first frame that satisfies found, which is nil if the stream ends first.
func (f far) until(found func(*processv1.Input) bool) (frame *processv1.Input, stdin string) {
	var all bytes.Buffer
	for {
		request, err := f.Recv()
		if err != nil {
			return nil, all.String()
		}
		if n, _ := all.Write(request.GetInput().GetStdin()); n > 0 {
			_ = f.Send(&processv1.Output{Frame: &processv1.Output_StdinTaken{StdinTaken: uint64(all.Len())}})
		}
		if found(request.GetInput()) {
			return request.GetInput(), all.String()
		}
	}
}

func isSignal(in *processv1.Input) bool { return in.GetSignal() != 0 }
func isClose(in *processv1.Input) bool  { return in.GetCloseStdin() != nil }

type sandbox struct {
	gatewayv1.UnimplementedSandboxServiceServer
	streams chan func(far) error
}

// ExecSandbox gives each stream to the next handler. The last one is used for ever.
func (s sandbox) ExecSandbox(stream gatewayv1.SandboxService_ExecSandboxServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	handler := <-s.streams
	if len(s.streams) == 0 {
		s.streams <- handler
	}
	return handler(far{stream, first.GetInput().GetAttach().GetOffset()})
}

// rig is a relay between pipes and a server. Its input stays open until a test closes it.
type rig struct {
	Relay
	typed, printed, complaints *os.File
}

func newRig(t *testing.T, handlers ...func(far) error) *rig {
	t.Helper()
	service := sandbox{streams: make(chan func(far) error, len(handlers))}
	for _, handler := range handlers {
		service.streams <- handler
	}
	listener, server := bufconn.Listen(1<<16), grpc.NewServer()
	gatewayv1.RegisterSandboxServiceServer(server, service)
	go server.Serve(listener) //nolint:errcheck // ends with Stop
	t.Cleanup(server.Stop)
	client, err := openshell.New("unix://", openshell.WithDialer(func(ctx context.Context) (net.Conn, error) { return listener.DialContext(ctx) }))
	must(t, err)
	t.Cleanup(func() { client.Close() })

	r := &rig{Relay: Relay{Signals: make(Signals, 1), Open: func(ctx context.Context, offset uint64) (*openshell.Process, error) {
		return client.Attach(ctx, "x", offset)
	}}}
	r.Stdin, r.typed = pipe(t)
	r.printed, r.Stdout = pipe(t)
	r.complaints, r.Stderr = pipe(t)
	return r
}

func pipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { reader.Close(); writer.Close() })
	return reader, writer
}

// begin runs the relay aside, and returns a function that waits for it.
func (r *rig) begin(t *testing.T) func() (Result, error) {
	var result Result
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = r.Run(t.Context())
		done <- err
	}()
	return func() (Result, error) { err := <-done; return result, err }
}

// await reads exactly the text from the relay's output.
func (r *rig) await(t *testing.T, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r.printed, got); err != nil || string(got) != want {
		t.Fatalf("the output is %.80q, %v; want %.80q", got, err, want)
	}
}

func (r *rig) send(t *testing.T, text string) {
	t.Helper()
	_, err := r.typed.WriteString(text)
	must(t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantResult(t *testing.T, wait func() (Result, error), want Result) {
	t.Helper()
	if got, err := wait(); err != nil || got != want {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
}
