package relay

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// linuxContinue is SIGCONT as the sandbox numbers it.
const linuxContinue syscall.Signal = 18

// suspend stops our job, as the program's has stopped, and returns once that is continued.
// With no shell to continue it, the kernel ignores the stop.
func (r *Relay) suspend() {
	r.Dialogs.interrupt(ErrNoTerminal, nil)
	r.console.restore()
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	if syscall.Kill(0, syscall.SIGTSTP) == nil {
		select {
		case <-continued:
		case <-time.After(deliveryTime):
		}
	}
}

// comeBack takes the terminal again if the job has it, and reports whether it has.
func (r *Relay) comeBack() (foreground bool, err error) {
	if inBackground(int(r.Stdin.Fd())) {
		return false, nil
	}
	// The window may have changed while the shell had it.
	_ = syscall.Kill(os.Getpid(), syscall.SIGWINCH)
	defer r.Dialogs.interrupt(nil, r)
	return true, r.console.makeRaw()
}
