package openshell_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"testing"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

const window = 1 << 20

// start answers the first frame, and returns a function that sends further ones.
func start(s execStream) func(*processv1.Output) {
	first, _ := s.Recv()
	send := func(output *processv1.Output) { _ = s.Send(output) }
	send(&processv1.Output{Frame: &processv1.Output_Started{Started: &processv1.Started{Pid: 7, Offset: first.GetInput().GetAttach().GetOffset()}}})
	return send
}

func exit(code int) *processv1.Output {
	return &processv1.Output{Frame: &processv1.Output_Exit{Exit: &processv1.Exit{Code: int32(code)}}}
}

func TestInputOfAnySizeArrivesWithinTheWindow(t *testing.T) {
	client := serve(t, gateway{exec: func(s execStream) error {
		send := start(s)
		received, taken := 0, 0
		for {
			request, err := s.Recv()
			if err != nil || request.GetInput().GetCloseStdin() != nil {
				send(exit(3))
				return err
			}
			data := request.GetInput().GetStdin()
			if received += len(data); len(data) > 64<<10 || received-taken > window {
				return errors.New("the input broke its limits")
			}
			send(&processv1.Output{Frame: &processv1.Output_Stdout{Stdout: data}})
			if received-taken == window { // as late as can be
				taken = received
				send(&processv1.Output{Frame: &processv1.Output_StdinTaken{StdinTaken: uint64(taken)}})
			}
		}
	}})
	process, err := client.Exec(t.Context(), "x", new(processv1.Command))
	must(t, err)
	input := make([]byte, 5*window+123)
	rand.Read(input)
	go func() {
		if _, err := io.Copy(process, bytes.NewReader(input)); err == nil {
			_ = process.CloseStdin()
		}
	}()
	var output bytes.Buffer
	ended, err := process.Wait(&output, io.Discard)
	must(t, err)
	if ended.GetCode() != 3 || !bytes.Equal(output.Bytes(), input) {
		t.Fatalf("exit %v with %d of %d bytes", ended, output.Len(), len(input))
	}
}

func TestASignalPassesInputThatNobodyReads(t *testing.T) {
	full := make(chan struct{})
	client := serve(t, gateway{exec: func(s execStream) error {
		send := start(s)
		for received := 0; ; {
			request, err := s.Recv()
			if signal := request.GetInput().GetSignal(); err != nil || signal != 0 {
				send(exit(128 + int(signal)))
				return err
			}
			if received += len(request.GetInput().GetStdin()); received == window {
				close(full)
			}
		}
	}})
	process, err := client.Exec(t.Context(), "x", new(processv1.Command))
	must(t, err)
	written := make(chan int)
	go func() {
		n, err := process.Write(make([]byte, 2*window))
		if !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("Write returned %v", err)
		}
		written <- n
	}()
	<-full
	must(t, process.Signal(15))
	ended, err := process.Wait(io.Discard, io.Discard)
	if n := <-written; err != nil || ended.GetCode() != 143 || n != window || process.Pending() != window {
		t.Fatalf("exit %v, %v; %d bytes written and %d pending", ended, err, n, process.Pending())
	}
}

func TestAStreamWithoutAnExitIsAnErrorThatCanBeResumed(t *testing.T) {
	client := serve(t, gateway{exec: func(s execStream) error {
		send := start(s)
		send(&processv1.Output{Frame: &processv1.Output_Stdout{Stdout: []byte("out")}})
		send(&processv1.Output{Frame: &processv1.Output_Stderr{Stderr: []byte("error")}})
		return nil
	}})
	process, err := client.Attach(t.Context(), "x", 100)
	must(t, err)
	var stdout, stderr strings.Builder
	ended, err := process.Wait(&stdout, &stderr)
	if ended != nil || !errors.Is(err, openshell.ErrUnavailable) {
		t.Errorf("got %v, %v", ended, err)
	}
	if stdout.String() != "out" || stderr.String() != "error" || process.Offset() != 108 {
		t.Errorf("got %q and %q, up to offset %d", &stdout, &stderr, process.Offset())
	}
}
