package journal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/openshell/openshell/internal/safetext"
)

// maxChangesBytes keeps an event within what a syslog server is asked to take.
const maxChangesBytes = 16 << 10

// Changes lists how two policies or profiles in JSON differ, by section and, in network_policies, by rule. Either may be nil.
func Changes(before, after []byte) (changes []string) {
	old, now := partsOf(before), partsOf(after)
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if now[name] != old[name] {
			changes = append(changes, name+" = "+now[name])
		}
	}
	// Removals come last, so that they cannot crowd out a grant.
	for _, name := range slices.Sorted(maps.Keys(old)) {
		if _, kept := now[name]; !kept {
			changes = append(changes, name+" removed")
		}
	}
	size := 0
	for i := range changes {
		changes[i] = safetext.Clip(changes[i], maxTextBytes)
		if size += len(changes[i]); size > maxChangesBytes || i == maxEvidence-1 {
			return append(changes[:i], fmt.Sprintf("and %d more", len(changes)-i))
		}
	}
	return changes
}

// partsOf takes what is not a JSON object to have none.
func partsOf(document []byte) map[string]string {
	var sections map[string]json.RawMessage
	_ = json.Unmarshal(document, &sections)
	parts := map[string]string{}
	for name, value := range sections {
		if name == "network_policies" {
			for key, rule := range partsOf(value) {
				parts[name+"."+key] = rule
			}
		} else if compact := new(bytes.Buffer); json.Compact(compact, value) == nil {
			parts[name] = compact.String()
		}
	}
	return parts
}
