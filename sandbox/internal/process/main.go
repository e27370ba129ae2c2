package process

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/sandbox/internal/launch"
	"github.com/openshell/openshell/sandbox/internal/patience"
)

// maxAttachments bounds the clients of the main process, each of which wakes on all its output.
const maxAttachments = 32

// mainProcess is the command that outlives its clients.
type mainProcess struct {
	manager          *Manager
	command          *processv1.Command
	console          *console
	endWithoutClient bool

	mu sync.Mutex
	// wanted is set once the process should run; started, once that has been tried for good.
	wanted, started bool
	job             *job
	// awaited is set while a client is expected to come, or to come back.
	awaited  bool
	attached int
	owned    bool
	// wait is the timer of the present spell without an owner, if any.
	wait *time.Timer
}

func newMainProcess(m *Manager, workload *runtimev1.Workload) *mainProcess {
	p := &mainProcess{
		manager: m, command: &processv1.Command{}, console: newConsole(replayCapacity),
		awaited: workload.GetAwaitClient(), wanted: !workload.GetAwaitClient(), endWithoutClient: workload.GetEndWithoutClient(),
	}
	proto.Merge(p.command, workload.GetMain())
	if len(p.command.GetArgv()) == 0 && p.command.GetTerminal() == nil {
		p.command.Terminal = &processv1.Terminal{}
	}
	p.console.reserved, p.console.settled = p.awaited, m.events.MainExited
	return p
}

func (p *mainProcess) begin() (notLaunched bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.wanted {
		_ = p.start() // If the sandbox froze meanwhile, the returning supervisor calls again.
	} else {
		go p.manager.standby.prepare(p.manager.spawner, p.command)
	}
	if p.wait == nil {
		p.awaitOwner()
	}
	return p.started && (p.job == nil || p.job.pid == 0)
}

func (p *mainProcess) start() (err error) {
	if !p.started {
		p.job, err = p.manager.start(p.command, launch.Main, p.console)
		p.wanted, p.started = true, err == nil
	}
	return err
}

func (p *mainProcess) attach(stream Stream, offset uint64) error {
	p.mu.Lock()
	if p.attached >= maxAttachments {
		p.mu.Unlock()
		return status.Errorf(codes.ResourceExhausted, "%d clients are attached already; detach one first", maxAttachments)
	}
	k := p.console.join(offset)
	p.attached++
	if !k.readOnly {
		p.owned = true
		p.stopWaiting()
	}
	err := p.start()
	j := p.job
	p.mu.Unlock()

	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		k.leave()
		p.attached--
		p.owned = p.owned && k.readOnly
		p.awaitOwner()
	}()
	if err != nil {
		return notNow(err)
	}
	return converse(stream, k, j, &processv1.Started{Terminal: p.command.GetTerminal() != nil}, func() {})
}

func (p *mainProcess) stopWaiting() {
	if p.wait != nil {
		p.wait.Stop()
		p.wait = nil
	}
}

func (p *mainProcess) awaitOwner() {
	if !p.awaited || p.owned {
		return
	}
	p.stopWaiting()
	var timer *time.Timer
	timer = time.AfterFunc(patience.Client, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.wait == timer {
			p.giveUp()
		}
	})
	p.wait = timer
}

func (p *mainProcess) giveUp() {
	p.console.release()
	if p.endWithoutClient && p.attached > 0 {
		return // The wait starts again when an onlooker leaves.
	}
	p.awaited = false
	switch {
	case !p.endWithoutClient:
		_ = p.start() // As in begin.
	case !p.started:
		p.started = true
		p.console.finish(&processv1.Exit{Code: 128 + int32(unix.SIGHUP)})
	case p.job != nil:
		p.job.hangUp()
		time.AfterFunc(patience.Stop, p.job.kill)
	}
}
