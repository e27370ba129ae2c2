// Package proverpool is how a gateway reaches provers: the replicas that it was told of,
// or else one that it starts as a child. Nothing is dialled or started before the first call.
//
// Checks are stateless, so one that a replica drops, refuses or sits on is put to another.
// The message of every error names its cause and remedy, for a person to read.
package proverpool

import (
	"context"
	"log/slog"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

// pauses come before each attempt, and so bound their number: a check that crashes its replica must not crash them all.
var pauses = [...]time.Duration{0, 0, 100 * time.Millisecond, 500 * time.Millisecond}

// liveness drops a frozen or unreachable replica after 15 seconds. gRPC allows no shorter interval.
var liveness = grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second})

// Pool is a [proverv1.ProverServiceClient]. Make one with [Dial] or [Spawn].
type Pool struct {
	provers provers
	logger  *slog.Logger
}

type provers interface {
	// attempt puts the call to one prover.
	attempt(context.Context, *call) error
	// explain words the last failure of a call that no prover took.
	explain(cause string) string
	close()
}

type call struct {
	method         string
	request, reply any
	options        []grpc.CallOption
	// tried lists the replicas that have had it.
	tried []string
}

func (c *call) invoke(ctx context.Context, conn *grpc.ClientConn) error {
	return conn.Invoke(ctx, c.method, c.request, c.reply, c.options...)
}

// CheckRisk says what a change of policy newly lets programs reach.
func (p *Pool) CheckRisk(ctx context.Context, request *proverv1.CheckRiskRequest, options ...grpc.CallOption) (*proverv1.RiskReport, error) {
	return ask[proverv1.RiskReport](ctx, p, proverv1.ProverService_CheckRisk_FullMethodName, request, options)
}

// CheckBoundary says whether everything that one policy allows, another allows too.
func (p *Pool) CheckBoundary(ctx context.Context, request *proverv1.CheckBoundaryRequest, options ...grpc.CallOption) (*proverv1.BoundaryReport, error) {
	return ask[proverv1.BoundaryReport](ctx, p, proverv1.ProverService_CheckBoundary_FullMethodName, request, options)
}

// Close fails the calls that are under way, and returns once any child has ended.
func (p *Pool) Close() { p.provers.close() }

// ask retries by hand: gRPC's own retries have no deadline for one attempt, and may return to the same replica.
func ask[Report any](ctx context.Context, p *Pool, method string, request any, options []grpc.CallOption) (*Report, error) {
	report := new(Report)
	c := &call{method: method, request: request, reply: report, options: options}
	var err error
	for _, pause := range pauses {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			break
		}
		switch err = p.provers.attempt(ctx, c); status.Code(err) {
		case codes.OK:
			return report, nil
		case codes.Unavailable, codes.ResourceExhausted, codes.DeadlineExceeded:
			p.logger.Warn("a prover did not answer", "tried", c.tried, "cause", err)
		default:
			return nil, err
		}
	}
	if err == nil {
		err = status.FromContextError(ctx.Err()).Err()
	}
	switch failure := status.Convert(err); failure.Code() {
	case codes.Unavailable:
		return nil, status.Error(codes.Unavailable, p.provers.explain(failure.Message()))
	case codes.DeadlineExceeded:
		return nil, status.Error(codes.DeadlineExceeded, "no prover answered in time, since they are busy or frozen; try again, or add replicas")
	default:
		return nil, err
	}
}
