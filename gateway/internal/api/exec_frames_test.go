package api

import (
	"context"
	"testing"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/sessions"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

// farEnd reports the first thing that a sandbox would notice: a frame, or nil for a break.
type farEnd struct {
	sessions.RelayStream
	noticed chan *processv1.Input
}

func (f farEnd) Send(input *processv1.Input) error { f.noticed <- input; return nil }

func TestOnlyAClientThatCannotReturnHasLeft(t *testing.T) {
	for name, test := range map[string]struct {
		cause          error
		stopping, left bool
	}{
		"it cancels":           {left: true},
		"it loses its role":    {cause: fault.RoleNeeded.New("no"), left: true},
		"the gateway stops":    {stopping: true},
		"its token expires":    {cause: fault.Unauthenticated.New("expired")},
		"the database is away": {cause: fault.ServiceFailed.New("away")},
	} {
		serving, stop := context.WithCancel(t.Context())
		if test.stopping {
			stop()
		}
		call, end := context.WithCancelCause(t.Context())
		end(test.cause)
		far := farEnd{noticed: make(chan *processv1.Input, 2)}
		first := &processv1.Input{Frame: &processv1.Input_Start{Start: &processv1.Command{}}, Claim: &processv1.Claim{Id: "a"}}
		newExecLink(call, serving, &sessions.Relay{RelayStream: far, Close: func() { far.noticed <- nil }}, first).leave()
		if noticed := <-far.noticed; (noticed.GetLeave() != nil) != test.left {
			t.Errorf("when %s, the sandbox gets %v", name, noticed)
		}
		stop()
	}
}
