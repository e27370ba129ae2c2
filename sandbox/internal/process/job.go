package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/internal/bulk"
	"github.com/openshell/openshell/internal/safetext"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/sandbox/internal/launch"
)

const (
	// outputFrame is the most output in one frame. With its header it fits a pooled buffer.
	outputFrame = 256<<10 - 32
	// firstRead is the most output read at once, until a command shows that it writes in bulk.
	firstRead = 32<<10 - 32
	// bulkPipe lets such a command run on while a frame is sent. Pipes count against a
	// limit of the user's, so the others keep their size.
	bulkPipe = 512 << 10
	// drainGrace is how long the output of descendants is still passed on after a command has ended.
	drainGrace = 100 * time.Millisecond
	// terminalBuffer is more than the kernel holds between the two sides of a terminal.
	terminalBuffer = 128 << 10
	timedOutCode   = 124
	// maxName keeps a log line short.
	maxName = 256
)

// A job is a running command, connected to a console.
type job struct {
	child *launch.Child
	stdio *stdio
	seat  launch.Seat
	// pid is zero, and launchError says why, if the program could not be launched.
	pid         int32
	launchError string
	timedOut    atomic.Bool
	hungUp      atomic.Bool
}

// start runs a command. If that fails for good, the console gets the cause and an exit
// code, and the job is nil. An error means that the sandbox takes no commands just now.
func (m *Manager) start(command *processv1.Command, rank launch.Rank, out *console) (*job, error) {
	change := func(pid int32, exit *processv1.Exit) {
		m.events.ProcessChanged(&runtimev1.ProcessChange{Name: m.nameOf(command), Pid: pid, Exit: exit})
	}
	if !m.slots.TryAcquire(1) {
		if m.draining.Load() {
			return nil, launch.ErrEnding
		}
		return nil, errTooMany
	}
	j, err := m.spawn(command, rank)
	if err != nil {
		m.slots.Release(1)
		if errors.Is(err, launch.ErrFrozen) || errors.Is(err, launch.ErrEnding) {
			return nil, err
		}
		exit := &processv1.Exit{Code: launch.CannotRun, LaunchError: safetext.Line("cannot start the command: " + err.Error())}
		out.write(fmt.Appendf(nil, "openshell: %s\n", exit.GetLaunchError()), command.GetTerminal() == nil)
		change(0, exit)
		out.finish(exit)
		return nil, nil
	}
	if j.pid != 0 {
		change(j.pid, nil)
	}
	go j.feed(out)
	go func() {
		defer m.slots.Release(1)
		j.run(command.GetTimeout().AsDuration(), out, func(exit *processv1.Exit) { change(j.pid, exit) })
	}()
	return j, nil
}

// nameOf is what the audit trail calls a command.
func (m *Manager) nameOf(command *processv1.Command) string {
	name := m.recipe.shell
	if argv := command.GetArgv(); len(argv) > 0 {
		name = argv[0]
	}
	return safetext.Clip(name, maxName)
}

func seatOf(command *processv1.Command, rank launch.Rank) launch.Seat {
	switch terminal := command.GetTerminal(); {
	case terminal == nil:
		return launch.OnPipes
	case rank == launch.Main && terminal.GetJobControl():
		return launch.AsJob
	}
	return launch.OnTerminal
}

func (m *Manager) spawn(command *processv1.Command, rank launch.Rank) (_ *job, err error) {
	seat := seatOf(command, rank)
	streams, launcher := m.standby.take(rank)
	if streams == nil {
		if streams, err = openStdio(command.GetTerminal()); err != nil {
			return nil, err
		}
	}
	defer streams.closeTheirs()
	if launcher == nil {
		if launcher, err = m.spawner.Prepare(rank, streams.theirs, seat); err != nil {
			streams.closeOurs()
			return nil, err
		}
	}
	child, failure, err := launcher.Run(m.recipe.request(command))
	if err != nil {
		streams.closeOurs()
		return nil, err
	}
	j := &job{child: child, stdio: streams, seat: seat, launchError: failure}
	if failure == "" {
		j.pid = int32(child.PID)
	}
	return j, nil
}

// run returns once the command has ended and no descendant holds its output open.
func (j *job) run(timeout time.Duration, out *console, ended func(*processv1.Exit)) {
	if timeout > 0 {
		timer := time.AfterFunc(timeout, func() {
			j.timedOut.Store(true)
			j.kill()
		})
		defer timer.Stop()
	}
	var drained, closed sync.WaitGroup
	for i, file := range j.stdio.outputs {
		drained.Add(1)
		closed.Go(func() {
			pump(file, func(p []byte) { out.write(p, i == 1) })
			drained.Done()
			// A descendant left in the background must neither block nor get SIGPIPE.
			_, _ = io.Copy(io.Discard, file)
		})
	}
	exit := &processv1.Exit{Code: int32(j.await(out)), LaunchError: j.launchError}
	if j.timedOut.Load() && exit.Code == 128+int32(unix.SIGKILL) {
		exit.Code, exit.TimedOut = timedOutCode, true
	}
	ended(exit)
	out.noteEnded()
	for _, file := range j.stdio.outputs {
		_ = file.SetReadDeadline(time.Now().Add(drainGrace)) // A terminal may have been hung up.
	}
	drained.Wait()
	out.finish(exit)
	if j.stdio.terminal == nil {
		j.stdio.input.Close()
	}
	closed.Wait()
	j.stdio.closeOurs()
}

// await returns the exit code. A stop is announced after a pause, so that it follows the output with which the command tidied its terminal.
func (j *job) await(out *console) int {
	var announce <-chan time.Time
	for {
		select {
		case code := <-j.child.Exited:
			return code
		case <-j.child.Stopped:
			if j.seat == launch.AsJob {
				announce = time.After(drainGrace)
			}
		case <-announce:
			out.noteStopped()
		}
	}
}

// pump passes on output until it ends or the read deadline passes. In that case it goes on to
// empty the kernel's buffer once, which holds whatever else the command itself wrote.
func pump(file *os.File, emit func([]byte)) {
	buffer := make([]byte, firstRead)
	for total := 0; ; {
		n, err := file.Read(buffer)
		emit(buffer[:n])
		if total += n; n == firstRead && len(buffer) == firstRead && total > replayCapacity {
			buffer = make([]byte, outputFrame)
			_ = withDescriptor(file, func(fd int) (err error) { _, err = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, bulkPipe); return err }) // It is only faster.
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err != nil {
			return
		}
	}
	_ = file.SetReadDeadline(time.Time{}) // If the file is closed, what follows fails too.
	budget := terminalBuffer
	_ = withDescriptor(file, func(fd int) error {
		if size, err := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0); err == nil {
			budget = size
		}
		return nil
	})
	for budget > 0 {
		var n int
		if withDescriptor(file, func(fd int) (err error) { n, err = unix.Read(fd, buffer); return err }) != nil || n == 0 {
			return
		}
		emit(buffer[:n])
		budget -= n
	}
}

// feed writes the console's input to the command, discarding it once nobody reads.
func (j *job) feed(in *console) {
	midLine := false
	for {
		p, end, finished := in.nextInput()
		switch {
		case finished:
			return
		case end:
			j.stdio.endInput(midLine)
			midLine = false
		default:
			_, _ = j.stdio.input.Write(p)
			midLine = p[len(p)-1] != '\n'
			in.noteTaken(len(p))
			bulk.Recycle(p)
		}
	}
}

func (j *job) signal(signal unix.Signal) {
	// A stopped shell is not in the foreground of its own terminal.
	if !j.stdio.signalForeground(signal) || signal == unix.SIGCONT {
		j.child.SignalGroup(signal)
	}
}

// kill includes a shell's foreground job, which is a process group of its own.
func (j *job) kill() {
	if j.child.SignalGroup(unix.SIGSTOP) {
		j.stdio.signalForeground(unix.SIGKILL)
		j.child.SignalGroup(unix.SIGKILL)
	}
}

// hangUp tells a command that is still running that its client is gone for good.
func (j *job) hangUp() {
	if j.child.SignalGroup(unix.SIGHUP) {
		j.hungUp.Store(true)
		j.stdio.input.Close()
		j.child.SignalGroup(unix.SIGCONT)
	}
}
