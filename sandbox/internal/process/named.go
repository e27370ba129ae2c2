package process

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/execid"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/sandbox/internal/launch"
)

// execNamed starts a command with an id, unless that has been done already.
func (m *Manager) execNamed(stream Stream, command *processv1.Command, claim *processv1.Claim) error {
	if err := execid.CheckClaim(claim); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	wanted := &execution{
		id: claim.GetId(), name: m.nameOf(command), terminal: command.GetTerminal() != nil, detached: claim.GetDetached(),
		// The environment stays out, since the supervisor adds to it what may differ from one try to the next.
		fingerprint: sha256.Sum256(fmt.Appendf(nil, "%q %q %t", command.GetArgv(), command.GetWorkdir(), command.GetLoginShell())),
	}
	e, err := m.named.startOnce(stream.Context(), wanted, func() (*job, error) { return m.start(command, launch.Ordinary, wanted.console) })
	switch {
	case err != nil:
		return notNow(err)
	case e.fingerprint != wanted.fingerprint || e.terminal != wanted.terminal || e.detached != wanted.detached:
		return status.Errorf(codes.FailedPrecondition, "the id %q belongs to another command; choose a new one", e.id)
	case e.detached:
		return m.sendStatus(stream, e)
	}
	return m.join(stream, e, claim, &processv1.Reattach{}, e != wanted)
}

func (m *Manager) reattach(stream Stream, request *processv1.Reattach, claim *processv1.Claim) error {
	if err := execid.CheckClaim(claim); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	e, err := m.named.find(stream.Context(), claim.GetId())
	if err != nil {
		return err
	}
	return m.join(stream, e, claim, request, true)
}

func (m *Manager) report(stream Stream, id string) error {
	e, err := m.named.find(stream.Context(), id)
	if err != nil {
		return err
	}
	return m.sendStatus(stream, e)
}

func (m *Manager) sendStatus(stream Stream, e *execution) error {
	return stream.Send(&processv1.Output{Frame: &processv1.Output_Status{Status: e.status()}})
}

// join makes a stream the command's client until it ends.
func (m *Manager) join(stream Stream, e *execution, claim *processv1.Claim, request *processv1.Reattach, again bool) error {
	k, started, err := m.named.attach(e, claim, request)
	if err != nil {
		return err
	}
	if again {
		m.events.ProcessChanged(&runtimev1.ProcessChange{Name: e.name, Pid: e.status().GetPid(), Reattached: true})
	}
	if err = converseAsOwner(stream, k, e.job, started); err == nil && k.acknowledges {
		// The exit has been sent, but only the client's leaving shows that it has arrived.
		giveUp := func() { k.fail(errLeft) }
		defer context.AfterFunc(stream.Context(), giveUp)()
		defer context.AfterFunc(m.named.closed, giveUp)()
		_ = k.awaitFailure()
	}
	k.leave()
	cause := k.awaitFailure()
	left := errors.Is(cause, errLeaving)
	m.named.detach(e, k, !left && k.acknowledges && status.Code(cause) != codes.InvalidArgument)
	if left {
		return nil
	}
	return err
}
