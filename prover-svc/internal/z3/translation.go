package z3

import (
	"context"

	"github.com/openshell/openshell/prover-svc/internal/logic"
)

// A translation is one circuit on its way through Z3.
type translation struct {
	*Solver
	circuit *logic.Circuit
	terms   []handle // by logic.Term
}

func (t *translation) solve(ctx context.Context, goal logic.Term) logic.Assignment {
	formula := t.term(ctx, goal)
	// Finite domains go straight to the SAT core, which is many times faster than the general solver.
	finiteDomains := t.symbol("QF_FD")
	solver := t.made(func() handle { return t.newSolver(t.context, finiteDomains) })
	if t.err != nil {
		return nil
	}
	t.holdSolver(t.context, solver)
	defer t.releaseSolver(t.context, solver)
	if t.configure(solver); t.err != nil {
		return nil
	}
	if t.assert(t.context, solver, formula); !t.ok() {
		return nil
	}
	switch verdict := t.checkUntil(ctx, solver); {
	case !t.ok(), verdict == unsatisfiable:
	case verdict == satisfiable:
		return t.assignment(solver)
	default:
		t.fail(t.whyUnknown(t.context, solver))
	}
	return nil
}

func (t *translation) term(ctx context.Context, term logic.Term) handle {
	if t.terms[term] != 0 || t.err != nil {
		return t.terms[term]
	}
	if t.err = ctx.Err(); t.err != nil {
		return 0
	}
	var call func() handle
	switch node, negated := term.Node(); {
	case negated:
		inner := t.term(ctx, term.Not())
		call = func() handle { return t.not(t.context, inner) }
	case term == logic.False:
		call = func() handle { return t.falsehood(t.context) }
	case t.circuit.Operands(node) == nil:
		call = func() handle {
			return t.variable(t.context, t.numberedSymbol(t.context, int32(node)), t.boolSort(t.context))
		}
	default:
		var operands []handle
		for _, operand := range t.circuit.Operands(node) {
			operands = append(operands, t.term(ctx, operand))
		}
		call = func() handle { return t.and(t.context, uint32(len(operands)), &operands[0]) }
	}
	t.terms[term] = t.made(call)
	return t.terms[term]
}

func (t *translation) assignment(solver handle) logic.Assignment {
	model := t.made(func() handle { return t.model(t.context, solver) })
	if t.err != nil {
		return nil
	}
	t.holdModel(t.context, model)
	defer t.releaseModel(t.context, model)
	assignment := make(logic.Assignment, t.circuit.Nodes())
	for node := 1; node < len(assignment); node++ {
		variable := t.terms[2*node]
		if variable == 0 || t.circuit.Operands(node) != nil {
			continue
		}
		var value handle
		if !t.evaluate(t.context, model, variable, true, &value) {
			t.ok()
			t.fail("its model cannot be read")
			return nil
		}
		assignment[node] = t.boolValue(t.context, value) == satisfiable
	}
	t.circuit.Evaluate(assignment)
	return assignment
}
