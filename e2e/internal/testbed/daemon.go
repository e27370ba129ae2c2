package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// patience is generous because the machine may be busy with other tests.
const patience = time.Minute

// daemon is a program that runs in the background.
type daemon struct {
	process *os.Process
	// running ends when the program does.
	running context.Context
}

// startDaemon returns once ready succeeds. If it never does, the error has the end of the log.
func startDaemon(cmd *exec.Cmd, logPath string, ready func(context.Context) error) (*daemon, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	// Ctrl-C is for the caller, whose clean-up may still need the daemon.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	running, ended := context.WithCancel(context.Background())
	go func() {
		defer ended()
		_ = cmd.Wait()
	}()
	d := &daemon{process: cmd.Process, running: running}
	if err := await(running, ready); err != nil {
		d.stop()
		text, _ := os.ReadFile(logPath)
		return nil, fmt.Errorf("%w\nits log (%s) ends:\n%s", err, cmd.ProcessState, text[max(0, len(text)-2000):])
	}
	return d, nil
}

// stop returns once the program has ended. A nil daemon already has.
func (d *daemon) stop() {
	if d == nil {
		return
	}
	_ = d.process.Signal(syscall.SIGTERM)
	force := time.AfterFunc(patience, func() { _ = d.process.Kill() })
	defer force.Stop()
	<-d.running.Done()
}

// await repeats try until it succeeds, or returns its last error.
func await(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(50 * time.Millisecond):
		}
	}
}
