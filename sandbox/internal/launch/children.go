package launch

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/sandbox/internal/freeze"
	"github.com/openshell/openshell/sandbox/internal/procfs"
)

// killWait bounds the wait for a killed process that is stuck in the kernel.
const killWait = 5 * time.Second

// Why no process can be started just now.
var (
	ErrFrozen = errors.New("the sandbox is frozen until its supervisor returns")
	ErrEnding = errors.New("the sandbox is stopping")
)

// Children is PID 1's view of all other processes. It reaps them, orphans included.
type Children struct {
	wake chan os.Signal
	// gone is closed when the last process has been reaped after EndAll.
	gone chan struct{}

	// mu keeps reaping and freezing away from a fork, and signals away from a reused id.
	mu      sync.Mutex
	started map[int]*Child
	frozen  *freeze.Frozen
	ending  bool
}

// A Child is a process that the runtime started. It leads a process group.
type Child struct {
	PID int
	// Exited delivers the exit code once, which is 128+N after signal N.
	Exited <-chan int
	// Stopped is poked when something other than a freeze stops the process.
	Stopped  <-chan struct{}
	exited   chan int
	stopped  chan struct{}
	children *Children
}

// Reap starts reaping, for as long as the process runs. It is for PID 1 only.
func Reap() *Children {
	c := &Children{wake: make(chan os.Signal, 1), gone: make(chan struct{}), started: map[int]*Child{}}
	signal.Notify(c.wake, unix.SIGCHLD)
	go func() {
		for range c.wake {
			if c.reap() {
				close(c.gone)
				return
			}
		}
	}()
	return c
}

// reap reports whether the workload is over.
func (c *Children) reap() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL|unix.WUNTRACED, nil)
		if pid <= 0 {
			return c.ending && errors.Is(err, unix.ECHILD)
		}
		switch child := c.started[pid]; {
		case child == nil, status.Stopped() && c.frozen != nil:
		case status.Stopped():
			select {
			case child.stopped <- struct{}{}:
			default:
			}
		default:
			delete(c.started, pid)
			code := status.ExitStatus()
			if status.Signaled() {
				code = 128 + int(status.Signal())
			}
			child.exited <- code
		}
	}
}

// refusal says why no command may begin just now, if none may.
func (c *Children) refusal() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refusalLocked()
}

func (c *Children) refusalLocked() error {
	switch {
	case c.ending:
		return ErrEnding
	case c.frozen != nil:
		return ErrFrozen
	}
	return nil
}

func (c *Children) add(fork func() (int, error)) (*Child, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refusalLocked(); err != nil {
		return nil, err
	}
	pid, err := fork()
	if err != nil {
		return nil, err
	}
	exited, stopped := make(chan int, 1), make(chan struct{}, 1)
	c.started[pid] = &Child{PID: pid, Exited: exited, exited: exited, Stopped: stopped, stopped: stopped, children: c}
	return c.started[pid], nil
}

// SignalGroup signals the child's process group and reports true, unless the child has ended.
func (child *Child) SignalGroup(signal unix.Signal) bool {
	child.children.mu.Lock()
	defer child.children.mu.Unlock()
	return child.children.started[child.PID] == child && unix.Kill(-child.PID, signal) == nil
}

// Freeze stops every process, unless they are being ended.
func (c *Children) Freeze() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.frozen == nil && !c.ending {
		c.frozen = freeze.All()
	}
}

// Thaw undoes Freeze.
func (c *Children) Thaw() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.frozen != nil {
		c.frozen.Thaw()
		c.frozen = nil
	}
}

// KillAll ends every process without letting a frozen one run again. Follow it with EndAll, which waits.
func (c *Children) KillAll() {
	_ = unix.Kill(-1, unix.SIGKILL) // As in EndAll.
}

// EndAll asks every process to end, kills those left after the grace period, and waits for them.
func (c *Children) EndAll(grace time.Duration) {
	c.mu.Lock()
	c.ending, c.frozen = true, nil
	c.mu.Unlock()
	_ = unix.Kill(-1, unix.SIGTERM) // It fails only if there is no process.
	// An interactive shell ignores SIGTERM. Elsewhere SIGHUP would cut short a program that handles only that.
	for _, p := range procfs.Workload() {
		if procfs.HasTerminal(p.PID) {
			_ = unix.Kill(p.PID, unix.SIGHUP) // It may be gone already.
		}
	}
	// A stopped process sees neither until it continues.
	if !c.signalAndWait(grace, unix.SIGCONT) {
		c.signalAndWait(killWait, unix.SIGKILL)
	}
}

func (c *Children) signalAndWait(limit time.Duration, signal unix.Signal) bool {
	_ = unix.Kill(-1, signal) // As in EndAll.
	select {
	case c.wake <- unix.SIGCHLD:
	default:
	}
	select {
	case <-c.gone:
		return true
	case <-time.After(limit):
		return false
	}
}
