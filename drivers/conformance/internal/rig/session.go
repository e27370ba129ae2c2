package rig

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/openshell/openshell/drivers/conformance/internal/probe"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

// Spec is that of a sandbox whose main process is the probe.
func (r *Rig) Spec() *gatewayv1.SandboxSpec {
	return &gatewayv1.SandboxSpec{Command: []string{Probe, probe.Subcommand, probe.AsMain}, Image: r.Image, Mounts: slices.Clone(r.mounts)}
}

// An ExitError says that a probe ended before it answered.
type ExitError struct {
	Code   int32
	Stderr string
}

func (e *ExitError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the probe exited with status %d: %s", e.Code, strings.TrimSpace(e.Stderr)), ": ")
}

// Exec starts a probe, which lasts as long as ctx.
func (r *Rig) Exec(ctx context.Context, sandbox, program string, env map[string]string) (*probe.Conn, error) {
	process, err := r.Gateway.Exec(ctx, sandbox, &processv1.Command{Argv: []string{program, probe.Subcommand}, Env: env})
	if err != nil {
		return nil, fmt.Errorf("run the probe: %w", err)
	}
	return converse(ctx, process), nil
}

// FirstView is what the main process saw before it did anything else.
func (r *Rig) FirstView(ctx context.Context, sandbox string) (probe.View, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	process, err := r.Gateway.Attach(ctx, sandbox, 0)
	if err != nil {
		return probe.View{}, fmt.Errorf("attach to the main process: %w", err)
	}
	return probe.Look.Read(converse(ctx, process))
}

func converse(ctx context.Context, process *openshell.Process) *probe.Conn {
	output, sink := io.Pipe()
	context.AfterFunc(ctx, func() { sink.CloseWithError(ctx.Err()) })
	go func() {
		var stderr head
		exit, err := process.Wait(sink, &stderr)
		if err == nil {
			err = &ExitError{exit.GetCode(), string(stderr)}
		}
		sink.CloseWithError(err)
	}()
	return probe.NewConn(process, output)
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxText-len(*h))]...)
	return len(p), nil
}
