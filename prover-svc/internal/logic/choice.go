package logic

import (
	"math/bits"
	"slices"
)

// A Choice is a variable with the values 0 to n-1. Every setting of its bits stands for
// one of them, so it needs no side condition. A run of values makes a small formula.
type Choice struct {
	circuit *Circuit
	n       int
	bits    []Term // lowest first
}

// Choice returns a new variable with n values, which [Circuit.Simplify] keeps low if it can.
func (c *Circuit) Choice(n int) *Choice {
	choice := &Choice{circuit: c, n: n}
	for range bits.Len(uint(n - 1)) {
		choice.bits = append(choice.bits, c.add(nil))
	}
	c.choices = append(c.choices, choice)
	return choice
}

// In is true if the variable has one of the values, which must be sorted and distinct.
func (c *Choice) In(values ...int) Term { return c.in(values, 0, len(c.bits)) }

// in decides among the 2^width values from low on.
func (c *Choice) in(values []int, low, width int) Term {
	if len(values) == 0 || len(values) == min(1<<width, c.n-low) {
		return Bool(len(values) > 0)
	}
	width--
	middle := low + 1<<width
	if middle >= c.n {
		return c.in(values, low, width)
	}
	cut, _ := slices.BinarySearch(values, middle)
	return c.circuit.If(c.bits[width], c.in(values[cut:], middle, width), c.in(values[:cut], low, width))
}

// Value returns the variable's value.
func (c *Choice) Value(a Assignment) (value int) {
	for i, bit := range slices.Backward(c.bits) {
		if a.Holds(bit) && value+1<<i < c.n {
			value += 1 << i
		}
	}
	return value
}

func (c *Choice) set(a Assignment, value int) {
	for i, bit := range c.bits {
		a[bit>>1] = value>>i&1 == 1
	}
}
