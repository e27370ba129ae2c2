package relay

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	openshell "github.com/openshell/openshell/sdk/go"
)

const (
	resumePause = 100 * time.Millisecond
	// steadyAfter is how long a stream must last for its break to count as a new one.
	steadyAfter = time.Second
)

var errDetached = errors.New("detached")

// open calls Open, which ctx must outlive, and gives up when the user does or time runs out.
func (r *Relay) open(ctx context.Context, offset uint64, expired <-chan time.Time) (*openshell.Process, error) {
	var process *openshell.Process
	opened := make(chan error, 1)
	go func() {
		var err error
		process, err = r.Open(ctx, offset)
		opened <- err
	}()
	var detached <-chan struct{}
	if r.input != nil {
		detached = r.input.detached
	}
	select {
	case err := <-opened:
		return process, err
	case received := <-r.Signals:
		return nil, &Interrupted{Signal: received.(syscall.Signal)}
	case <-detached:
		return nil, errDetached
	case <-expired:
		return nil, errors.New("no answer")
	}
}

// resume joins the program again where the broken stream left off.
func (r *Relay) resume(ctx context.Context, broken *openshell.Process, until time.Time) (*openshell.Process, error) {
	// Sending these again could repeat them. On a terminal the user sees what arrived.
	if pending := broken.Pending(); pending > 0 && !r.console.raw() {
		r.lost = fmt.Errorf("the connection broke with %d bytes of input under way, which may be missing", pending)
	}
	began := time.Now()
	for {
		time.Sleep(resumePause)
		process, err := r.open(ctx, broken.Offset(), time.After(max(time.Until(until), steadyAfter)))
		late := time.Now().After(until)
		switch {
		case errors.Is(err, errDetached), errors.As(err, new(*Interrupted)):
			return nil, err
		case err == nil && late:
			process.Close()
			return nil, fmt.Errorf("the connection to the sandbox kept breaking for %v", r.ResumeWithin)
		case errors.Is(err, openshell.ErrUnavailable) && !late:
			continue
		case err != nil:
			return nil, fmt.Errorf("the connection to the sandbox broke and could not be restored: %w", err)
		}
		if process.Started().GetReadOnly() && !broken.Started().GetReadOnly() {
			// The sandbox may not have noticed yet that the owner's stream, ours, is dead.
			if time.Since(began) < grace {
				process.Close()
				continue
			}
			r.lost = errors.New("another client took over the input while the connection was down")
		}
		if process.Offset() > broken.Offset() {
			r.lost = fmt.Errorf("%d bytes of output were lost while the connection was down", process.Offset()-broken.Offset())
		}
		return process, nil
	}
}
