// Package process runs a sandbox's commands and its main process, and connects
// their standard streams to clients, as proto/openshell/process/v1 describes.
package process

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/sandbox/internal/launch"
)

// maxCommands bounds descriptors and buffers. A command counts until its descendants have closed its output.
const maxCommands = 512

var errTooMany = status.Errorf(codes.ResourceExhausted, "the sandbox is running %d commands already; end some first", maxCommands)

// Events receives what the supervisor is to be told. Its methods must not block.
type Events interface {
	ProcessChanged(*runtimev1.ProcessChange)
	// MainExited may be called more than once.
	MainExited(*processv1.Exit)
}

// A Manager runs the processes of one workload.
type Manager struct {
	recipe  recipe
	spawner *launch.Spawner
	events  Events
	slots   *semaphore.Weighted
	main    *mainProcess
	named   *registry
	standby standby
	// draining tells slots that Drain has taken from slots that commands have.
	draining atomic.Bool
}

// NewManager checks the workload and starts nothing yet.
func NewManager(workload *runtimev1.Workload, driverEnv []string, spawner *launch.Spawner, events Events) (*Manager, error) {
	m := &Manager{
		recipe:  recipe{driverEnv: driverEnv, workload: workload, shell: findShell()},
		spawner: spawner, events: events, slots: semaphore.NewWeighted(maxCommands), named: newRegistry(),
	}
	if err := m.recipe.validate(workload.GetMain()); err != nil {
		return nil, fmt.Errorf("main process: %w", err)
	}
	m.main = newMainProcess(m, workload)
	return m, nil
}

// Begin starts the main process, or the wait for its client. Repeating it is harmless.
func (m *Manager) Begin() (notLaunched bool) { return m.main.begin() }

// Drain waits until the end of every command has been reported. No command can start afterwards.
func (m *Manager) Drain(ctx context.Context) {
	m.draining.Store(true)
	m.main.console.release()
	m.named.close()
	_ = m.slots.Acquire(ctx, maxCommands) // The runtime exits either way.
}

// Serve handles one call of the Exec method.
func (m *Manager) Serve(stream Stream) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	switch frame := first.GetFrame().(type) {
	case *processv1.Input_Start:
		if err := m.recipe.validate(frame.Start); err != nil {
			return status.Error(codes.InvalidArgument, err.Error())
		}
		if first.GetClaim() != nil {
			return m.execNamed(stream, frame.Start, first.GetClaim())
		}
		return m.exec(stream, frame.Start)
	case *processv1.Input_Reattach:
		return m.reattach(stream, frame.Reattach, first.GetClaim())
	case *processv1.Input_StatusOf:
		return m.report(stream, frame.StatusOf)
	case *processv1.Input_Attach:
		return m.main.attach(stream, frame.Attach.GetOffset())
	case *processv1.Input_Connect:
		return connect(stream, frame.Connect.GetPort())
	default:
		return status.Error(codes.InvalidArgument, "the first frame must be start, attach, connect, reattach or status_of")
	}
}

func (m *Manager) exec(stream Stream, command *processv1.Command) error {
	k := newConsole(sendAhead).join(0)
	defer k.leave()
	j, err := m.start(command, launch.Ordinary, k.console)
	if err != nil {
		return notNow(err)
	}
	if j != nil {
		defer j.hangUp()
	}
	return converseAsOwner(stream, k, j, &processv1.Started{Terminal: command.GetTerminal() != nil})
}

// converseAsOwner takes the end of a client's frames for the end of a pipe's input.
func converseAsOwner(stream Stream, k *client, j *job, started *processv1.Started) error {
	return converse(stream, k, j, started, func() {
		if !started.GetTerminal() {
			k.closeInput()
		}
	})
}

func notNow(err error) error {
	if _, coded := status.FromError(err); coded {
		return err
	}
	return status.Error(codes.Unavailable, err.Error())
}
