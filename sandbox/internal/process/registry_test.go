package process

import (
	"errors"
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

// ended adds a command that has written some output and exited.
func ended(t *testing.T, r *registry, id string, detached bool, size int) (*execution, error) {
	e := &execution{id: id, detached: detached}
	_, err := r.startOnce(t.Context(), e, func() (*job, error) {
		e.console.write(make([]byte, size), false)
		e.console.finish(&processv1.Exit{})
		return nil, nil
	})
	r.locked(func() { r.shelveIfDone(e) })
	return e, err
}

func TestResultsAreBoundedButNotAtTheCostOfAwaitedOnes(t *testing.T) {
	r := newRegistry()
	add := func(id string, detached, broke bool, size int) *execution {
		e, err := ended(t, r, id, detached, size)
		if err != nil {
			t.Fatal(err)
		}
		k, _, err := r.attach(e, &processv1.Claim{Resumable: true}, &processv1.Reattach{})
		if err != nil {
			t.Fatal(err)
		}
		k.leave()
		r.detach(e, k, broke)
		return e
	}
	spared := []*execution{add("awaited", false, true, 9), add("detached", true, false, 9)}
	var all []*execution
	for i := range maxShelved + 1 {
		all = append(all, add(fmt.Sprint(i), false, false, 16<<10))
	}
	if _, err := r.find(t.Context(), "0"); status.Code(err) != codes.NotFound {
		t.Errorf("the oldest result is kept: %v", err)
	}
	var kept uint64
	for _, e := range all {
		kept += e.status().GetOutputEnd() - e.status().GetOutputStart()
	}
	if kept != maxOrdinaryBytes {
		t.Errorf("%d bytes are kept", kept)
	}
	for _, e := range append(spared, all[maxShelved]) {
		if found, err := r.find(t.Context(), e.id); err != nil || found.status().GetOutputStart() != 0 {
			t.Errorf("%s: %v, %v", e.id, e.status(), err)
		}
	}
}

func TestAwaitedCommandsAreBounded(t *testing.T) {
	r := newRegistry()
	for i := range maxCommands + 1 {
		if _, err := ended(t, r, fmt.Sprint(i), false, 0); errors.Is(err, errTooMany) != (i == maxCommands) {
			t.Fatalf("command %d: %v", i, err)
		}
	}
}
