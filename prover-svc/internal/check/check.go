// Package check answers the prover's two questions: [Risk] and [Boundary].
//
// Both look for traffic that one policy lets through and another does not, and put what
// they find to the real gates before they report it. Neither passes unless Z3 has answered
// every question; the end of the context stops them. Calls may run side by side.
package check

import (
	"context"
	"errors"
	"fmt"

	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
	"github.com/openshell/openshell/prover-svc/internal/classes"
	"github.com/openshell/openshell/prover-svc/internal/logic"
	"github.com/openshell/openshell/prover-svc/internal/model"
	"github.com/openshell/openshell/prover-svc/internal/replay"
	"github.com/openshell/openshell/prover-svc/internal/z3"
)

// maxTextBytes bounds each text in a report. The longest target is as long.
const maxTextBytes = 16 << 10

// The reason codes.
const (
	codeInvalidInput   = "invalid_input"
	codeShape          = "unsupported_policy_shape"
	codeWorkdir        = "unresolved_workdir"
	codeTimeout        = "solver_timeout"
	codeUnknown        = "solver_unknown"
	codeResourceLimit  = "resource_limit"
	codeInvalidWitness = "invalid_witness"
	codeCancelled      = "cancelled"
)

var errInvalidWitness = errors.New("the gates do not confirm what the solver found")

// Ready loads Z3, or says how to get it.
func Ready() error { return z3.Load() }

// explain says why a check came to no end, and what to do about it.
func explain(err error) (code, reason string) {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return codeTimeout, "the check ran out of time; allow it more, or use fewer overlapping wildcards"
	case errors.Is(err, context.Canceled):
		return codeCancelled, "the check was cancelled"
	case errors.Is(err, classes.ErrTooLarge), errors.Is(err, logic.ErrTooLarge), errors.Is(err, z3.ErrMemory):
		return codeResourceLimit, clip(err.Error() + "; use fewer rules with wildcards in the middle of a pattern on one host")
	case errors.Is(err, errInvalidWitness):
		return codeInvalidWitness, clip(err.Error() + "; unless a pattern matches only what is too long to be sent, report this as a bug")
	}
	return codeUnknown, clip(err.Error())
}

func clip(text string) string { return safetext.Clip(text, maxTextBytes) }

// unmodelled names the fields of a policy that the model leaves out: those that no sandbox enforces yet.
func unmodelled(name string, p *policy.Policy) error {
	if err := p.Unenforceable(); err != nil {
		return fmt.Errorf("%s is outside the model: %w", name, err)
	}
	return nil
}

// A search looks for traffic that the subject lets through and the reference does not.
type search struct {
	subject, reference           *policy.Policy
	judgeSubject, judgeReference *replay.Judge
	builder                      model.Builder
	solver                       *z3.Solver
}

func newSearch(solver *z3.Solver, subject, reference *policy.Policy) *search {
	return &search{subject: subject, reference: reference, judgeSubject: replay.New(subject), judgeReference: replay.New(reference), solver: solver}
}

// find returns an assignment for possible traffic that makes goal true, or nil if there is none.
func (s *search) find(ctx context.Context, space *model.Space, goal logic.Term) (logic.Assignment, error) {
	goal = space.And(space.Possible, goal)
	if err := space.Err(); err != nil {
		return nil, err
	}
	return s.solver.Solve(ctx, space.Circuit, goal)
}

// plainest returns the traffic that is easiest to read among all that make goal true, as a does.
func (s *search) plainest(ctx context.Context, space *model.Space, goal logic.Term, a logic.Assignment) (*replay.Traffic, error) {
	goal = space.And(space.Possible, goal)
	ordinary := space.And(goal, space.Ordinary)
	if err := space.Err(); err != nil {
		return nil, err
	}
	a = append(a[:len(a):len(a)], make(logic.Assignment, space.Nodes()-len(a))...)
	if space.Evaluate(a); !a.Holds(ordinary) {
		better, err := s.solver.Solve(ctx, space.Circuit, ordinary)
		if err != nil {
			return nil, err
		}
		if better != nil {
			a = better
		}
	}
	if a.Holds(ordinary) {
		goal = ordinary
	}
	space.Simplify(a, goal)
	return space.Traffic(a), nil
}

// confirm replays traffic under both policies, and returns it as a witness if the verdicts show the claim.
func (s *search) confirm(ctx context.Context, t *replay.Traffic, shows func(subject, reference replay.Verdict) bool) (*proverv1.Witness, error) {
	subject, subjectErr := s.judgeSubject.Judge(ctx, t)
	reference, referenceErr := s.judgeReference.Judge(ctx, t)
	if err := errors.Join(subjectErr, referenceErr); err != nil {
		return nil, err
	}
	if !shows(subject, reference) {
		return nil, fmt.Errorf("%w (%s to %s:%d)", errInvalidWitness, t.Binary, t.Host, t.Port)
	}
	w := &proverv1.Witness{
		Binary: clip(t.Binary), Host: t.Host, Port: uint32(t.Port), Address: t.Address.String(), TrustedGateway: t.HostGateway.IsValid(),
		Protocol: string(subject.Protocol), Method: t.Method, Target: clip(t.Target), Detail: clip(t.Detail()),
	}
	if w.Protocol == "" {
		w.Protocol = "l4"
	}
	for _, ancestor := range t.Ancestors {
		w.Ancestors = append(w.Ancestors, clip(ancestor))
	}
	return w, nil
}
