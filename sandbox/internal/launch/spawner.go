package launch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/sandbox/internal/confine"
	"github.com/openshell/openshell/sandbox/internal/procfs"
)

const (
	// handshakeTimeout ends a launcher that the workload stopped. It outlasts any freeze.
	handshakeTimeout = time.Minute
	// stuckForkInterval is how often a fork that has not returned is looked into.
	stuckForkInterval = 100 * time.Millisecond
)

// Config is what every command of a sandbox has in common.
type Config struct {
	Options
	Files *confine.Files
	// Watch takes over each command's seccomp listener.
	Watch func(listener int) error
}

// A Spawner starts launchers, all from one thread, whose Landlock domain they share.
type Spawner struct {
	config   Config
	children *Children
	onThread chan func()
	// forked belongs to that thread.
	forked bool
}

// NewSpawner returns a spawner, which lives as long as the process.
func NewSpawner(config Config, children *Children) (*Spawner, error) {
	s := &Spawner{config: config, children: children, onThread: make(chan func())}
	ready := make(chan error)
	go func() {
		runtime.LockOSThread()
		ready <- errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), confine.CloseOutsideSockets())
		for job := range s.onThread {
			job()
		}
	}()
	return s, <-ready
}

// Seat says how a command stands to its standard streams.
type Seat int

const (
	// OnPipes leads a session with no terminal.
	OnPipes Seat = iota
	// OnTerminal leads a session on its terminal.
	OnTerminal
	// AsJob is the foreground job of the runtime's own session, as if the runtime were its shell.
	// The kernel ignores Ctrl-Z in a process that has no parent in its session. Only one command can have this.
	AsJob
)

func (seat Seat) attributes(input *os.File) (*syscall.SysProcAttr, error) {
	if seat != AsJob {
		return &syscall.SysProcAttr{Setsid: true, Setctty: seat == OnTerminal}, nil
	}
	_, _ = unix.Setsid() // It fails if we lead one already.
	if err := unix.IoctlSetInt(int(input.Fd()), unix.TIOCSCTTY, 0); err != nil {
		return nil, fmt.Errorf("take the terminal for job control: %w", err)
	}
	return &syscall.SysProcAttr{Foreground: true, Ctty: int(input.Fd())}, nil
}

// A Launcher is a confined process that waits to be told its command. It serves once.
type Launcher struct {
	child   *Child
	control *net.UnixConn
	// failure is set if it could not confine itself.
	failure string
}

// Prepare starts a launcher, and returns once that is confined and its calls are answered.
func (s *Spawner) Prepare(rank Rank, stdio [3]*os.File, seat Seat) (_ *Launcher, err error) {
	var tty *os.File
	if seat != OnPipes {
		tty = stdio[0]
	}
	sys, err := seat.attributes(tty)
	if err != nil {
		return nil, err
	}
	policy, err := s.config.Files.Policy(tty)
	if err != nil {
		return nil, err
	}
	defer policy.Close()
	control, theirs, err := controlPair()
	if err != nil {
		return nil, err
	}

	attributes := &syscall.ProcAttr{
		Env:   []string{"GOMAXPROCS=1", "GOGC=off"},
		Files: []uintptr{stdio[0].Fd(), stdio[1].Fd(), stdio[2].Fd(), theirs.Fd(), s.config.Files.Baseline().Fd(), policy.Fd()},
		Sys:   sys,
	}
	l := &Launcher{control: control}
	l.child, err = s.children.add(func() (pid int, err error) {
		done := make(chan struct{})
		s.onThread <- func() {
			defer close(done)
			pid, err = s.fork(attributes)
		}
		<-done
		return pid, err
	})
	theirs.Close()
	if err != nil {
		control.Close()
		return nil, err
	}
	if l.failure, err = s.awaitConfinement(control); err == nil && l.failure == "" {
		// Not sooner: a child that is still in its exec shares the runtime's settings.
		err = rank.assign(l.child.PID)
	}
	if err != nil {
		l.Discard()
		return nil, err
	}
	return l, nil
}

// Discard ends a launcher that is not needed after all.
func (l *Launcher) Discard() {
	l.child.SignalGroup(unix.SIGKILL)
	l.control.Close()
}

// Run has the launcher become the command. If failure is set, the child has written that cause to its stderr and is exiting.
func (l *Launcher) Run(request Request) (child *Child, failure string, err error) {
	defer l.control.Close()
	if l.failure != "" {
		return l.child, l.failure, nil
	}
	if err = l.child.children.refusal(); err == nil {
		failure, err = instruct(l.control, request)
	}
	if err != nil {
		l.Discard()
		return nil, "", err
	}
	return l.child, failure, nil
}

func controlPair() (*net.UnixConn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "control")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), theirs, nil
}

// fork survives a workload that stops the child before its exec. Go forks with vfork, so
// this thread would then hang, and the next garbage collection would hang all others.
func (s *Spawner) fork(attributes *syscall.ProcAttr) (int, error) {
	// Before the first fork there is no workload, and no other fork can begin during this one.
	if s.forked {
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
		// A collection that was waiting to begin would still do so. This one can only follow it.
		runtime.GC()
	}
	s.forked = true
	forked := make(chan struct{})
	defer close(forked)
	watchdog := time.AfterFunc(stuckForkInterval, func() { killStuckFork(forked) })
	defer watchdog.Stop()

	options := s.config.Options
	if options.MaxProcesses > 0 {
		options.MaxProcesses += uint64(len(procfs.Threads(os.Getpid())))
	}
	return syscall.ForkExec("/proc/self/exe", append([]string{"openshell-sandbox", Subcommand}, options.args()...), attributes)
}

// killStuckFork knows the child by the runtime's name, which it bears until its exec.
func killStuckFork(forked <-chan struct{}) {
	self, _ := procfs.ReadStatus(os.Getpid())
	for {
		for _, p := range procfs.Workload() {
			if p.Parent == self.PID && p.Name == self.Name && p.State == 'T' {
				_ = unix.Kill(p.PID, unix.SIGKILL) // It may be gone already.
			}
		}
		select {
		case <-forked:
			return
		case <-time.After(stuckForkInterval):
		}
	}
}

// awaitConfinement has the launcher's trapped calls answered from then on.
func (s *Spawner) awaitConfinement(control *net.UnixConn) (failure string, err error) {
	if err := control.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return "", err
	}
	var said [1]byte
	rights := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := control.ReadMsgUnix(said[:], rights)
	if errors.Is(err, io.EOF) || err == nil && said[0] != confinedByte {
		return cmp.Or(readCause(control), "the launcher ended before it could run the command"), nil
	}
	if err != nil {
		return "", fmt.Errorf("wait for the launcher: %w", err)
	}
	listener, err := soleDescriptor(rights[:n])
	if err != nil {
		return "", err
	}
	return "", s.config.Watch(listener)
}

func instruct(control *net.UnixConn, request Request) (failure string, err error) {
	if err := control.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return "", err
	}
	if _, err := control.Write(request.encode()); err != nil {
		return "", fmt.Errorf("instruct the launcher: %w", err)
	}
	if err := control.CloseWrite(); err != nil {
		return "", err
	}
	if _, err = control.Read(make([]byte, 1)); errors.Is(err, io.EOF) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return cmp.Or(readCause(control), "the command could not be run"), nil
}

// readCause reads what follows failedByte.
func readCause(control io.Reader) string {
	cause, _ := io.ReadAll(io.LimitReader(control, maxMessage)) // The caller has words for none.
	return strings.ToValidUTF8(string(cause), "")
}

func soleDescriptor(rights []byte) (int, error) {
	if messages, err := unix.ParseSocketControlMessage(rights); err == nil && len(messages) == 1 {
		if fds, err := unix.ParseUnixRights(&messages[0]); err == nil && len(fds) == 1 {
			return fds[0], nil
		}
	}
	return -1, errors.New("the runtime has no descriptor left for the command's seccomp listener")
}
