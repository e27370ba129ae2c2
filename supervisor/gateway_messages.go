package supervisor

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// Welcome loads the policy before the workload can start, so that its first connection meets it.
func (s *supervisor) Welcome(ctx context.Context, welcome *sessionv1.Welcome) {
	s.Configure(ctx, welcome.GetConfig())
	if workload := welcome.GetWorkload(); workload != nil {
		select {
		case s.workload <- workload:
		default:
		}
	}
}

func (s *supervisor) Exec(ctx context.Context) (grpc.BidiStreamingClient[processv1.Input, processv1.Output], error) {
	return s.channel.Exec(ctx)
}

func (s *supervisor) FlushEvents(ctx context.Context) error {
	return cmp.Or(s.journal.Flush(ctx), s.drafts.Flush(ctx))
}

func (s *supervisor) Shutdown(grace time.Duration) {
	select {
	case s.stop <- grace:
	default:
	}
}
