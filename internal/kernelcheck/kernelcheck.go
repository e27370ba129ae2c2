// Package kernelcheck finds out whether this machine can run a sandbox, and says
// how to get what it lacks. It tries each feature rather than trust a version number.
package kernelcheck

import (
	"errors"
	"fmt"
	"slices"
	"sync"
)

// Result is the state of one feature.
type Result struct {
	Name string
	// No sandbox starts while a Required feature is not OK.
	OK, Required bool
	// Remedy is set only if the feature is not OK.
	Detail, Remedy string
}

// Run checks every feature. Once all that are required have been found the answer
// is remembered; until then it is not, so that a remedy takes effect at once.
func Run() []Result {
	probing.Lock()
	defer probing.Unlock()
	if passed != nil {
		return slices.Clone(passed)
	}
	results := probe()
	if Missing(results) == nil {
		passed = results
	}
	return slices.Clone(results)
}

// Forget makes the next [Run] check again. It is for when a sandbox has failed to
// start, since a setting may have changed.
func Forget() {
	probing.Lock()
	defer probing.Unlock()
	passed = nil
}

var (
	probing sync.Mutex
	passed  []Result
)

// Missing names each required feature that is not OK, with its remedy.
func Missing(results []Result) error {
	var missing []error
	for _, r := range results {
		if r.Required && !r.OK {
			missing = append(missing, fmt.Errorf("%s: %s; %s", r.Name, r.Detail, r.Remedy))
		}
	}
	return errors.Join(missing...)
}
