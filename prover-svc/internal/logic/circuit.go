// Package logic builds Boolean formulas, for package z3 to decide.
//
// A [Circuit] shares equal subformulas and folds constants, and does no reasoning beyond that.
// It is for one goroutine at a time.
package logic

import (
	"encoding/binary"
	"errors"
	"slices"
)

// maxWires bounds the operands of all gates together, and with them a circuit's memory.
const maxWires = 1 << 22

// ErrTooLarge means that a circuit outgrew its bound. Its terms then mean nothing.
var ErrTooLarge = errors.New("the formula is too large")

// A Term is a node of a circuit, or its negation.
type Term int32

// The constants, which are node 0 of every circuit.
const (
	False Term = iota
	True
)

// Bool returns the constant for b.
func Bool(b bool) Term {
	if b {
		return True
	}
	return False
}

// Not returns the negation of t.
func (t Term) Not() Term { return t ^ 1 }

// Node returns the number of t's node, and whether t negates it.
func (t Term) Node() (node int, negated bool) { return int(t >> 1), t&1 == 1 }

// A Circuit holds variables and AND gates. A gate's number is above those of its operands.
type Circuit struct {
	operands [][]Term // by node; nil for a variable
	gates    map[string]Term
	wires    int
	key      []byte

	flags   []Term
	choices []*Choice
}

// New returns an empty circuit.
func New() *Circuit { return &Circuit{operands: [][]Term{nil}, gates: map[string]Term{}} }

// Err returns [ErrTooLarge] once the circuit is of no more use.
func (c *Circuit) Err() error {
	if c.wires > maxWires {
		return ErrTooLarge
	}
	return nil
}

// Nodes returns how many nodes there are.
func (c *Circuit) Nodes() int { return len(c.operands) }

// Operands returns what a gate joins, and nil for a variable. Callers must not change it.
func (c *Circuit) Operands(node int) []Term { return c.operands[node] }

func (c *Circuit) add(operands []Term) Term {
	c.operands = append(c.operands, operands)
	return Term(len(c.operands)-1) << 1
}

// Flag returns a new variable, which [Circuit.Simplify] leaves false if it can.
func (c *Circuit) Flag() Term {
	c.flags = append(c.flags, c.add(nil))
	return c.flags[len(c.flags)-1]
}

// And is true if all of the terms are.
func (c *Circuit) And(terms ...Term) Term { return c.join(terms, 0) }

// Or is true if any of the terms is.
func (c *Circuit) Or(terms ...Term) Term { return c.join(terms, 1).Not() }

// If is then where condition holds, and otherwise elsewhere.
func (c *Circuit) If(condition, then, otherwise Term) Term {
	switch {
	case then == otherwise:
		return then
	case then == True:
		return c.Or(condition, otherwise)
	case otherwise == True:
		return c.Or(condition.Not(), then)
	}
	return c.Or(c.And(condition, then), c.And(condition.Not(), otherwise))
}

// join is the conjunction of the terms, each negated if flip is 1.
func (c *Circuit) join(terms []Term, flip Term) Term {
	var room [8]Term
	operands := room[:0]
	for _, t := range terms {
		switch t ^= flip; t {
		case False:
			return False
		case True:
		default:
			operands = append(operands, t)
		}
	}
	slices.Sort(operands)
	switch operands = slices.Compact(operands); {
	case len(operands) == 0:
		return True
	case len(operands) == 1:
		return operands[0]
	}
	c.key = c.key[:0]
	for _, t := range operands {
		c.key = binary.LittleEndian.AppendUint32(c.key, uint32(t))
	}
	gate, known := c.gates[string(c.key)]
	if !known {
		if c.wires += len(operands); c.Err() != nil {
			return False
		}
		gate = c.add(slices.Clone(operands))
		c.gates[string(c.key)] = gate
	}
	return gate
}
