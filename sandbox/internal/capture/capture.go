// Package capture answers the system calls that the seccomp filter traps, and turns a
// connect(2) to the outside into a loopback connection whose other end goes to the supervisor.
//
// It is not the fence. Whatever it lets continue in the kernel, where the caller may
// since have rewritten the arguments, finds no interface but lo, or else the driver's filter.
package capture

import (
	"errors"
	"fmt"
	"log"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/sandbox/internal/identity"
)

const (
	// maxListeners bounds the commands that still have a living descendant.
	maxListeners = 4096
	// maxPending bounds the connects that await a verdict. More get EAGAIN.
	maxPending = 4096
	// MaxBlocking bounds the connects that are in system calls of the runtime's, each of which
	// takes a thread. Go dies if it cannot start one. Waiting for a verdict takes none.
	MaxBlocking = 16

	socketTypeMask = 0xf
)

// A Supervisor judges connections and takes over those that it allows.
type Supervisor interface {
	// Ask fills in the attempt's id and returns the verdict: nil, or the error that connect gets.
	Ask(attempt *runtimev1.ConnectAttempt) error
	// HandOver must follow each allowed attempt, with a negative socket if it came to nothing.
	HandOver(id uint64, socket int) error
}

// A Broker answers the trapped calls of all commands.
type Broker struct {
	supervisor Supervisor
	config     Config
	identities identity.Resolver
	sockets    socketTable
	peers      peerTable
	pending    chan struct{}
	blocking   chan struct{}
	epoll      int

	mu        sync.Mutex
	listeners map[int32]*listener
}

// Config describes the sandbox's network.
type Config struct {
	// On the HostPorts, loopback counts as outside.
	HostPorts []uint32
	// Tie is for a sandbox with an interface. The filter must then trap the making of UDP sockets too.
	Tie bool
	// ChannelPort, if it is not 0, is the runtime's own TCP port.
	ChannelPort uint32
}

// NewBroker starts a broker, which runs as long as the process.
func NewBroker(supervisor Supervisor, config Config) (*Broker, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create an epoll instance: %w", err)
	}
	// Being non-blocking is what makes Go's poller watch it.
	if err := unix.SetNonblock(epoll, true); err != nil {
		return nil, fmt.Errorf("prepare an epoll instance: %w", err)
	}
	b := &Broker{
		supervisor: supervisor, config: config, epoll: epoll, listeners: map[int32]*listener{},
		pending: make(chan struct{}, maxPending), blocking: make(chan struct{}, MaxBlocking),
	}
	go b.loop()
	return b, nil
}

// Watch takes over a seccomp listener, and closes it when no process uses its filter any more.
func (b *Broker) Watch(fd int) error {
	l := newListener(fd)
	b.mu.Lock()
	defer b.mu.Unlock()
	err := fmt.Errorf("%d earlier commands still have processes running", maxListeners)
	if len(b.listeners) < maxListeners {
		err = unix.EpollCtl(b.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
	}
	if err != nil {
		l.file.Close()
		return err
	}
	b.listeners[int32(fd)] = l
	return nil
}

// loop does nothing slow: until a call is received, a signal can still interrupt it.
// It has its own epoll because a listener reports a passing error when its poll is
// interrupted, which Go's edge-triggered poller would take for a lasting one. That poller
// watches the epoll instead, so that a connect is judged on the thread that received it.
func (b *Broker) loop() {
	var events [64]unix.EpollEvent
	raw, err := os.NewFile(uintptr(b.epoll), "epoll").SyscallConn()
	if err == nil {
		err = raw.Read(func(uintptr) (done bool) {
			for {
				n, err := unix.EpollWait(b.epoll, events[:], 0)
				switch {
				case errors.Is(err, unix.EINTR):
				case err != nil:
					log.Fatalf("look for trapped calls: %v", err)
				case n == 0:
					return false
				default:
					b.serve(events[:n])
				}
			}
		})
	}
	log.Fatalf("wait for trapped calls: %v", err)
}

func (b *Broker) serve(events []unix.EpollEvent) {
	for _, event := range events {
		b.mu.Lock()
		l := b.listeners[event.Fd]
		if event.Events&unix.EPOLLHUP != 0 {
			delete(b.listeners, event.Fd)
			_ = unix.EpollCtl(b.epoll, unix.EPOLL_CTL_DEL, int(event.Fd), nil) // It was added, so this holds.
			l.file.Close()
		}
		b.mu.Unlock()
		if event.Events == unix.EPOLLIN {
			if c, err := l.receive(); err == nil {
				b.answer(c)
			}
		}
	}
}

func (b *Broker) answer(c *call) {
	switch c.number {
	case unix.SYS_SOCKET:
		b.socket(c)
	case unix.SYS_CONNECT:
		b.connect(c)
	case unix.SYS_BIND:
		// The usual way to find a free port is bind, close, bind again: the duplicate must be gone by then.
		b.sockets.sweep(onlyBound)
		b.sockets.markBound(c.socketInode())
		c.proceed()
	case unix.SYS_LISTEN:
		b.sockets.take(c.socketInode()).close()
		c.proceed()
	case unix.SYS_GETPEERNAME:
		b.getpeername(c)
	case unix.SYS_SETPRIORITY:
		guardScheduling(c, c.intArg(1))
	case unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETATTR, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER:
		guardScheduling(c, c.intArg(0))
	default:
		c.finish(unix.ENOSYS)
	}
}

// guardScheduling lets the workload reschedule its own threads, but not the runtime's.
// The target must exist, or it could become one of ours after the check.
func guardScheduling(c *call, target int) {
	switch {
	case target <= 0:
		c.finish(unix.EINVAL)
	case unix.Kill(target, 0) != nil:
		c.finish(unix.ESRCH)
	case unix.Tgkill(os.Getpid(), target, 0) == nil:
		c.finish(unix.EPERM)
	default:
		c.proceed()
	}
}

// socket makes the caller's TCP socket and keeps a duplicate to connect later. Swapping the
// descriptor at connect instead would lose its options and its place in an epoll set.
func (b *Broker) socket(c *call) {
	family, kind := c.intArg(0), c.intArg(1)
	keep := kind&socketTypeMask == unix.SOCK_STREAM && b.sockets.hasRoom()
	if !keep && !b.config.Tie {
		c.proceed()
		return
	}
	s, err := newSocket(family, kind, b.config.Tie)
	if err != nil && b.config.Tie {
		c.finish(err)
		return
	}
	if err != nil {
		c.proceed()
		return
	}
	number, err := c.returnDescriptor(s.fd, kind&unix.SOCK_CLOEXEC != 0)
	if err != nil {
		s.close()
		c.finish(err)
		return
	}
	if !keep {
		s.close()
		return
	}
	b.sockets.add(s, slot{c.tid, number})
}
