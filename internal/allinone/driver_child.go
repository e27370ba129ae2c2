package allinone

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/openshell/openshell/internal/client/unixsock"
	"github.com/openshell/openshell/internal/directory"
	"github.com/openshell/openshell/internal/peer"
	"github.com/openshell/openshell/internal/sibling"
	"github.com/openshell/openshell/internal/telemetry"
)

const (
	// childPoll is how often a driver that is starting is dialled. All it has to do to be ready is listen.
	childPoll = 2 * time.Millisecond
	// childExit lets a driver finish the call that it is in.
	childExit = 5 * time.Second
)

// driverChild is a driver that is started by the first call to it, and again after it has ended.
type driverChild struct {
	name, dir string
	hidden    []string

	mu     sync.Mutex
	cmd    *exec.Cmd
	input  io.Closer
	ended  chan struct{}
	closed bool
}

func (c *driverChild) program() string { return "openshell-driver-" + c.name }
func (c *driverChild) socket() string  { return filepath.Join(c.dir, "driver.sock") }

func (c *driverChild) dial() (grpc.ClientConnInterface, func(), error) {
	conn, err := grpc.NewClient("passthrough:///"+c.program(), grpc.WithTransportCredentials(insecure.NewCredentials()), telemetry.DialOption(), directory.Reconnection,
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return c.connect(ctx) }))
	return conn, func() {
		conn.Close()
		c.stop()
	}, err
}

func (c *driverChild) connect(ctx context.Context) (net.Conn, error) {
	cmd, ended, err := c.ensure()
	if err != nil {
		return nil, err
	}
	for {
		// A predecessor's driver may still hold the socket. It leaves soon, and the call is then repeated.
		if conn, err := unixsock.Dial(ctx, "unix", c.socket()); err == nil {
			if peer.CheckOwner(conn) == nil {
				return conn, nil
			}
			conn.Close()
		}
		select {
		case <-ended:
			return nil, fmt.Errorf("%s has ended (%v); the gateway's log has its last words", c.program(), cmd.ProcessState)
		case <-ctx.Done():
			return nil, fmt.Errorf("%s does not listen at %s yet; see the gateway's log", c.program(), c.socket())
		case <-time.After(childPoll):
		}
	}
}

func (c *driverChild) ensure() (*exec.Cmd, <-chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, nil, net.ErrClosed
	}
	if c.cmd != nil {
		select {
		case <-c.ended:
		default:
			return c.cmd, c.ended, nil
		}
	}
	path, err := sibling.Path(c.program())
	if err != nil {
		return nil, nil, err
	}
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return nil, nil, err
	}
	cmd := exec.Command(path, "--listen", "unix:"+c.socket(), "--state-dir", c.dir, "--exit-with-stdin")
	for _, folder := range c.hidden {
		cmd.Args = append(cmd.Args, "--hide", folder)
	}
	// A Ctrl-C that is meant for the gateway must not reach it first.
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = "/", os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	// The pipe closes however we end.
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot run %s: %w", path, err)
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // The next call finds out.
		close(ended)
	}()
	c.cmd, c.input, c.ended = cmd, input, ended
	return cmd, ended, nil
}

func (c *driverChild) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed = true; c.cmd == nil {
		return
	}
	c.input.Close()
	defer time.AfterFunc(childExit, func() { _ = c.cmd.Process.Kill() }).Stop()
	<-c.ended
}
