package guard

import (
	"slices"
	"unicode/utf8"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// maxAncestorBytes bounds what a workload can add to an event by nesting its processes.
const maxAncestorBytes = 1024

// noteAncestors adds the caller's parents to a connection's event. They share their rules
// with it, so without them nobody could tell what another policy would have decided.
func (c Caller) noteAncestors(flow *auditv1.Flow) {
	if c.distrust != "" {
		return
	}
	size := 0
	for _, path := range c.Ancestors {
		if slices.Contains(flow.Ancestors, path) {
			continue
		}
		if size += len(path); size > maxAncestorBytes || !utf8.ValidString(path) {
			return
		}
		flow.Ancestors = append(flow.Ancestors, path)
	}
	flow.AllAncestors = true
}
