package api

import (
	"context"
	"errors"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/lifecycle"
	"github.com/openshell/openshell/gateway/internal/sessions"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// openRelay waits, for a bounded time, for a sandbox that is starting or whose supervisor is reconnecting.
func (s *server) openRelay(ctx context.Context, at ref, sandbox *store.Sandbox) (*sessions.Relay, error) {
	wait := s.Timing.Patience
	if sandbox.Stage != store.Launched || !lifecycle.HasStarted(sandbox) {
		wait += s.Timing.StopGrace + s.Timing.Start
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for ended := ""; ; {
		var view sessions.View
		err := s.follow(ctx, at, func(tx store.Tx, sandbox *store.Sandbox) (_ bool, err error) {
			if sandbox.Desired != store.Running {
				return false, lifecycle.NotRunning(sandbox)
			}
			view, err = s.Sessions.View(tx, sandbox.Run())
			return sandbox.Status().GetPhase() == gatewayv1.Phase_PHASE_READY && view.Ready() && view.ID != ended, err
		})
		var relay *sessions.Relay
		if err == nil {
			relay, err = s.Sessions.OpenRelay(ctx, view)
		}
		if errors.Is(err, context.DeadlineExceeded) {
			return nil, notConnected(at)
		}
		if !errors.Is(err, sessions.ErrEnded) {
			return relay, err
		}
		ended = view.ID
	}
}

func notConnected(at ref) error {
	return fault.NotConnected.New("the supervisor of sandbox %q does not answer; see `openshell sandbox get %s`, or stop and start it", at.name, at.name)
}
