package checks

import (
	"time"

	"github.com/openshell/openshell/drivers/conformance/internal/probe"
	"github.com/openshell/openshell/drivers/conformance/internal/rig"
)

// maxTries are made to hit the middle of a call, each earlier than the last.
const maxTries = 5

func theDriver(r *rig.Rig) *rig.Child  { return r.DriverProcess }
func theGateway(r *rig.Rig) *rig.Child { return r.GatewayProcess }

// interrupted kills a program twice: when the driver has done the work and its answer is
// still to come, which also measures the work, and then halfway through the same work.
func interrupted(victim func(*rig.Rig) *rig.Child, scenario func(*trial, *rig.Accident)) func(*trial) {
	return func(t *trial) {
		bystander := t.shared()
		before := bystander.firstView(t)
		a := &rig.Accident{Victim: victim(t.Rig)}
		scenario(t, a)
		for tries, after := 0, a.Took/2; !a.Midway; tries, after = tries+1, after/4 {
			t.control(tries < maxTries, "the driver always finished %s before the kill", a.During)
			a = &rig.Accident{Victim: a.Victim, After: max(after, time.Nanosecond)}
			scenario(t, a)
		}
		t.note("killed at the end of %s, and %v into it", a.During, a.Took.Round(100*time.Microsecond))
		t.require(bystander.instance(t).GetRunning(), "the driver no longer lists another sandbox as running")
		t.require(bystander.firstView(t).Nonce == before.Nonce, "another sandbox's main process did not survive")
		t.open.passes(t, bystander.probe(t), get)
	}
}

func (t *trial) stage(a *rig.Accident, during rig.Call, provoke func() error) {
	a.During = during
	t.need(t.Rig.Stage(t.ctx, a, provoke))
	t.must("after the "+a.Victim.Name+" was killed", t.Rig.Revive(t.ctx))
}

func createDuring(t *trial, a *rig.Accident) {
	request := t.request("interrupted")
	t.stage(a, rig.StartCall, func() error {
		_, err := t.Rig.Gateway.Sandboxes.CreateSandbox(t.ctx, request)
		return err
	})
	// This is how a client that got no answer finds its sandbox.
	box, err := t.submit(request)
	t.must("repeat CreateSandbox", err)
	if box.reach(t, ready, inError) == inError {
		t.require(a.Midway, "a sandbox that the driver had started did not survive: %s", box.GetStatus().GetMessage())
		t.note("a start that was cut short had to be asked for again (%s)", box.GetStatus().GetMessage())
		box.start(t)
	}
	if first := box.starts(t)[0].Answer; !a.Midway {
		now := box.instance(t)
		t.require(now.GetRunning() && now.GetGeneration() == first.GetGeneration(), "the driver had started {%v}, and now lists {%v}", first, now)
	}
	// Noted, so that the last checks know its processes.
	box.processes(t)
	t.mark(box.probe(t))
	box.remove(t)
}

func deleteDuring(t *trial, a *rig.Accident) {
	box := t.fresh("interrupted")
	run, in := box.processes(t), box.probe(t)
	t.mark(in)
	t.file(in, probe.Scatter, "many", probe.OK)
	t.stage(a, rig.DeleteCall, func() error { return box.askDeletion(t) })
	box.remove(t)
	alive := run.Alive()
	t.require(len(alive) == 0, "the sandbox is deleted, but not the %v", alive)
	t.require(box.instance(t) == nil, "a deleted sandbox is still listed")
}
