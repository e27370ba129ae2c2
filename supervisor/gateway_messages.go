package supervisor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
	"github.com/openshell/openshell/supervisor/internal/guard"
)

// Welcome loads the policy before the workload can start, so that its first connection meets it.
func (s *supervisor) Welcome(ctx context.Context, welcome *sessionv1.Welcome) {
	s.guard.Questions.SetTimeout(welcome.GetConfig().GetAskTimeout().AsDuration())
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

func (s *supervisor) Forwarded(port uint32, failure string) {
	ruling := guard.Ruling{
		Flow:     guard.Flow{Host: "localhost", Port: uint16(port)},
		Decision: policy.Decision{Verdict: policy.Allow, Rule: "forward", Engine: guard.OwnerEngine},
	}
	if failure != "" {
		ruling = ruling.Fail(guard.CodeUnreachable, errors.New(safetext.Clip(failure, maxErrorBytes)))
	}
	s.guard.Record(ruling)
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
