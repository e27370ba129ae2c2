package rig

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	exitPatience = 10 * time.Second
	// The end of a log that goes into an error.
	tailBytes, tailLines = 4096, 4
)

// A Child is the driver or the gateway. It is for one goroutine at a time.
type Child struct {
	Name string

	rig         *Rig
	argv, env   []string
	socket, log string
	// endsWithInput says how it is asked to exit. The other way is SIGTERM.
	endsWithInput bool

	cmd   *exec.Cmd
	input io.Closer
	ended chan struct{}
}

// Running says whether it has been started and has not ended.
func (c *Child) Running() bool {
	select {
	case <-c.ended:
		return false
	default:
		return c.cmd != nil
	}
}

// CommandLine is as the kernel shows it.
func (c *Child) CommandLine() string { return strings.Join(c.argv, "\x00") }

// Start returns once it listens. It does nothing if it is running.
func (c *Child) Start(ctx context.Context) error {
	if c.Running() {
		return nil
	}
	if err := c.spawn(); err != nil {
		return fmt.Errorf("start the %s: %w", c.Name, err)
	}
	err := Await(ctx, func() error {
		conn, err := c.rig.Dialer(c.socket)(ctx)
		if err == nil {
			return conn.Close()
		}
		if !c.Running() {
			return nil
		}
		return err
	})
	switch {
	case !c.Running():
		return fmt.Errorf("the %s ended before it listened (%v)%s", c.Name, c.cmd.ProcessState, c.lastWords())
	case err != nil:
		return fmt.Errorf("the %s does not listen: %w%s", c.Name, err, c.lastWords())
	}
	return nil
}

func (c *Child) spawn() error {
	// Not a pipe, which a sandbox that inherited it would hold open.
	log, err := os.OpenFile(c.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(c.argv[0], c.argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = c.env, log, log
	// Both must survive a Ctrl-C, for the tidying up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: c.rig.Credential, Setpgid: true}
	if !c.endsWithInput {
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	}
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	started, ended := make(chan error), make(chan struct{})
	go func() {
		// The parent-death signal follows the thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // ProcessState has the outcome.
			close(ended)
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	c.cmd, c.input, c.ended = cmd, input, ended
	return nil
}

// Kill returns once SIGKILL has ended it.
func (c *Child) Kill() {
	if c.Running() {
		_ = c.cmd.Process.Kill() // It may just have ended.
		<-c.ended
	}
}

// Stop asks it to exit, and kills it if it does not.
func (c *Child) Stop() error {
	if !c.Running() {
		return nil
	}
	defer c.Kill()
	how := "the end of its standard input"
	if c.endsWithInput {
		c.input.Close()
	} else {
		how = "SIGTERM"
		_ = c.cmd.Process.Signal(syscall.SIGTERM) // It may just have ended.
	}
	select {
	case <-c.ended:
		return nil
	case <-time.After(exitPatience):
		return fmt.Errorf("the %s did not exit within %v of %s", c.Name, exitPatience, how)
	}
}

// lastWords is ready to follow a sentence. It has only whole lines, so that no token loses the start by which it is known.
func (c *Child) lastWords() string {
	file, err := os.Open(c.log)
	if err != nil {
		return ""
	}
	defer file.Close()
	_, short := file.Seek(-tailBytes, io.SeekEnd)
	tail, _ := io.ReadAll(io.LimitReader(file, tailBytes))
	if short == nil {
		_, tail, _ = bytes.Cut(tail, []byte("\n"))
	}
	lines := strings.FieldsFunc(string(tail), func(r rune) bool { return r == '\n' })
	if len(lines) == 0 {
		return ""
	}
	return ": " + strings.Join(lines[max(0, len(lines)-tailLines):], " | ")
}
