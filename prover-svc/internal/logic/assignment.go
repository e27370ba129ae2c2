package logic

const (
	// maxLowValues is how many of a choice's lowest values Simplify tries.
	maxLowValues = 16
	// maxSimplifyWork bounds the wires that Simplify evaluates. Stopping early costs only readability.
	maxSimplifyWork = 1 << 26
)

// An Assignment gives each node of a circuit its value.
type Assignment []bool

// Holds reports whether t is true.
func (a Assignment) Holds(t Term) bool { return a[t>>1] != (t&1 == 1) }

// Evaluate sets every gate from the variables.
func (c *Circuit) Evaluate(a Assignment) {
	for node, operands := range c.operands {
		for _, t := range operands {
			if a[node] = a.Holds(t); !a[node] {
				break
			}
		}
	}
}

// Simplify lowers choices and clears flags, one at a time, wherever goal stays true.
// A solver's answer is arbitrary in all that does not matter, and people have to read it.
func (c *Circuit) Simplify(a Assignment, goal Term) {
	work := 0
	stillHolds := func() bool {
		if work += c.wires; work > maxSimplifyWork {
			return false
		}
		c.Evaluate(a)
		return a.Holds(goal)
	}
	for changed := true; changed; {
		changed = false
		for _, choice := range c.choices {
			best := choice.Value(a)
			for value := 0; value < min(best, maxLowValues); value++ {
				if choice.set(a, value); stillHolds() {
					best, changed = value, true
				}
			}
			choice.set(a, best)
		}
		for i := len(c.flags) - 1; i >= 0; i-- {
			if node := c.flags[i] >> 1; a[node] {
				a[node] = false
				a[node] = !stillHolds()
				changed = changed || !a[node]
			}
		}
	}
	c.Evaluate(a)
}
