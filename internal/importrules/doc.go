// Package importrules has no code. Its tests say which part may link what.
package importrules
