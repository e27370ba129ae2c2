package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/openshell/openshell/drivers/conformance/internal/machine"
	"github.com/openshell/openshell/drivers/conformance/internal/rig"
)

// freezePatience is twice the time after which a runtime gives up a silent supervisor.
const freezePatience = 50 * time.Second

// freezing goes on beside the other checks. It needs neither the gateway nor the driver, which they kill.
type freezing struct {
	box   *sandbox
	nonce string
	// over is closed once the supervisor goes on again, and the rest is set.
	over chan struct{}
	took time.Duration
	err  error
}

// beginFreeze takes the context of the whole run.
func beginFreeze(ctx context.Context, t *trial) {
	request := t.request("frozen")
	request.Policy = t.shared().request.GetPolicy()
	box, err := t.launch(request)
	t.must("create a sandbox", err)
	f, run := &freezing{box: box, nonce: box.firstView(t).Nonce, over: make(chan struct{})}, box.processes(t)
	err = isFrozen(run, false)
	t.control(err == nil, "%v", err)
	resume, err := run.PauseSupervisor()
	t.need(err)
	t.freezing = f
	t.keep(box)
	go func() {
		defer close(f.over)
		start := time.Now()
		f.err = rig.AwaitFor(ctx, freezePatience, func() error { return isFrozen(run, true) })
		f.took = time.Since(start).Round(time.Second)
		if f.err != nil {
			f.err = fmt.Errorf("%v after its supervisor fell silent, %w", f.took, f.err)
		}
		if f.err = cmp.Or(f.err, resume()); f.err == nil {
			f.err = rig.Await(ctx, func() error { return isFrozen(run, false) })
		}
	}()
}

func isFrozen(run machine.Run, want bool) error {
	switch frozen, err := run.Frozen(); {
	case err != nil || frozen == want:
		return err
	case frozen:
		return errors.New("the workload is frozen although its supervisor runs")
	}
	return errors.New("the workload still runs")
}

func freeze(t *trial) {
	f := t.freezing
	<-f.over
	t.require(f.err == nil, "%v", f.err)
	// The supervisor has two connections to make anew, in either order.
	t.await(func() error {
		view, err := t.Rig.FirstView(t.ctx, f.box.GetName())
		t.require(err != nil || view.Nonce == f.nonce, "the main process did not survive the freeze")
		return err
	})
	t.open.passes(t, f.box.probe(t), get)
	t.note("frozen after %v", f.took)
}
