package z3

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/openshell/openshell/prover-svc/internal/logic"
)

// interruptInterval is how often a check is told again to stop: Z3 forgets what it was told before it began.
const interruptInterval = 5 * time.Millisecond

// The values of Z3_lbool.
const (
	unsatisfiable = -1
	satisfiable   = 1
)

// ErrMemory means that Z3 reached its memory limit.
var ErrMemory = errors.New("the solver ran out of memory")

// A Solver owns one Z3 context, made when first needed. It is for one goroutine at a
// time, since sharing a context crashes the process, and it must be closed.
type Solver struct {
	*library
	context handle
	err     error // the first failure, after which no handle can be trusted
}

// New loads the library and returns a solver.
func New() (*Solver, error) {
	l, err := load()
	if err != nil {
		return nil, err
	}
	return &Solver{library: l}, nil
}

// Close frees the solver's memory, which Go's collector cannot see.
func (s *Solver) Close() {
	if s.context != 0 {
		s.deleteContext(s.context)
		s.context = 0
	}
}

// Warm makes the context now. That takes longer than most checks, so a caller may overlap it with other work.
func (s *Solver) Warm() {
	if s.context != 0 || s.err != nil {
		return
	}
	if config := s.newConfig(); config != 0 {
		s.context = s.newContext(config)
		s.deleteConfig(config)
	}
	if s.context == 0 {
		s.err = ErrMemory
		return
	}
	// The default handler ends the process.
	s.setErrorHandler(s.context, 0)
}

// Solve returns an assignment that makes goal true, or nil if there is none.
// An error means that the question is still open.
func (s *Solver) Solve(ctx context.Context, c *logic.Circuit, goal logic.Term) (logic.Assignment, error) {
	if err := errors.Join(c.Err(), ctx.Err()); err != nil || goal == logic.False {
		return nil, err
	}
	if s.Warm(); s.err != nil {
		return nil, s.err
	}
	t := translation{Solver: s, circuit: c, terms: make([]handle, 2*c.Nodes())}
	assignment := t.solve(ctx, goal)
	switch {
	case ctx.Err() != nil:
		s.err = ctx.Err()
	case s.err == nil && assignment != nil && !assignment.Holds(goal):
		s.err = errors.New("the solver's answer does not satisfy the formula")
	}
	if s.err != nil {
		return nil, s.err
	}
	return assignment, nil
}

// ok notes whether the last call failed. Z3 clears its error at the start of the next.
func (s *Solver) ok() bool {
	if code := s.errorCode(s.context); code != 0 {
		s.fail(s.errorText(s.context, code))
	}
	return s.err == nil
}

func (s *Solver) fail(why string) {
	switch {
	case s.err != nil:
	case strings.Contains(why, "memory"), strings.Contains(why, "memout"):
		s.err = ErrMemory
	default:
		s.err = fmt.Errorf("the solver gave no answer: %s", why)
	}
}

// made makes one call that returns a handle, unless an earlier one has failed.
func (s *Solver) made(call func() handle) (h handle) {
	if s.err == nil {
		if h = call(); h == 0 && s.ok() {
			s.fail("a call failed")
		}
	}
	return h
}

func (s *Solver) symbol(name string) handle {
	return s.made(func() handle { return s.namedSymbol(s.context, name) })
}

// configure keeps Z3 from putting its own SIGINT handler in place of Go's.
func (s *Solver) configure(solver handle) {
	name := s.symbol("ctrl_c")
	params := s.made(func() handle { return s.newParams(s.context) })
	if s.err != nil {
		return
	}
	s.holdParams(s.context, params)
	defer s.releaseParams(s.context, params)
	if s.setBool(s.context, params, name, false); s.ok() {
		s.setParams(s.context, solver, params)
		s.ok()
	}
}

// checkUntil runs the solver. Whatever interrupts it has ended by the time that it returns.
func (s *Solver) checkUntil(ctx context.Context, solver handle) int32 {
	checked, stopped := make(chan struct{}), make(chan struct{})
	withdraw := context.AfterFunc(ctx, func() {
		defer close(stopped)
		for {
			s.interrupt(s.context)
			select {
			case <-checked:
				return
			case <-time.After(interruptInterval):
			}
		}
	})
	verdict := s.check(s.context, solver)
	if close(checked); !withdraw() {
		<-stopped
	}
	return verdict
}
