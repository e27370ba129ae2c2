package replica

import (
	"container/list"
	"context"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/proto"

	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

// spareCalls may be open beside a full queue: those that the cache answers, or that share another's check.
const spareCalls = 16

var errFull = status.Error(codes.ResourceExhausted, "the prover's queue is full; try again, add replicas, or raise its --workers or --queue")

// service answers from the cache, from a check that is under way, or from a new one.
type service struct {
	proverv1.UnimplementedProverServiceServer
	engine Engine
	runner *runner
	// calls counts open calls, each of which holds a request. places counts checks, running or waiting.
	calls, places *semaphore.Weighted

	mu      sync.Mutex
	cache   cache
	flights map[digest]*flight
}

// flight is a check and those who wait for it. It is abandoned when the last of them leaves.
type flight struct {
	callers int
	abandon context.CancelFunc
	done    chan struct{}
	report  []byte
	err     error
}

// job is one check. A definite report would be the same with any amount of time and memory.
type job func(context.Context) (report proto.Message, definite bool)

func newService(config Config) *service {
	places := int64(config.Limits.Workers + config.Limits.Queue)
	return &service{
		engine: config.Engine, runner: newRunner(config.Limits, config.Logger),
		calls: semaphore.NewWeighted(places + spareCalls), places: semaphore.NewWeighted(places),
		cache: cache{capacity: config.Limits.CacheBytes, entries: map[digest]*list.Element{}}, flights: map[digest]*flight{},
	}
}

// admit refuses a call before its request is read, which is what bounds the memory that requests take.
func (s *service) admit(ctx context.Context, call *tap.Info) (context.Context, error) {
	if !strings.HasPrefix(call.FullMethodName, "/"+proverv1.ProverService_ServiceDesc.ServiceName+"/") {
		return ctx, nil
	}
	if !s.calls.TryAcquire(1) {
		return ctx, errFull
	}
	context.AfterFunc(ctx, func() { s.calls.Release(1) })
	return ctx, nil
}

func (s *service) CheckRisk(ctx context.Context, request *proverv1.CheckRiskRequest) (*proverv1.RiskReport, error) {
	reply := new(proverv1.RiskReport)
	return reply, s.answer(ctx, request, reply, func(ctx context.Context) (proto.Message, bool) {
		report := s.engine.Risk(ctx, request)
		return report, report.GetDecided()
	})
}

func (s *service) CheckBoundary(ctx context.Context, request *proverv1.CheckBoundaryRequest) (*proverv1.BoundaryReport, error) {
	reply := new(proverv1.BoundaryReport)
	return reply, s.answer(ctx, request, reply, func(ctx context.Context) (proto.Message, bool) {
		report := s.engine.Boundary(ctx, request)
		switch report.GetResult() {
		case proverv1.BoundaryReport_RESULT_WITHIN_BOUNDARY, proverv1.BoundaryReport_RESULT_EXCEEDS_BOUNDARY, proverv1.BoundaryReport_RESULT_UNSUPPORTED:
			return report, true
		default:
			return report, false
		}
	})
}

func (s *service) answer(ctx context.Context, request, reply proto.Message, check job) error {
	if err := s.engine.Ready(); err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	key, err := digestOf(request)
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	report, f, err := s.join(key, check)
	if f != nil {
		defer s.leave(key, f)
		select {
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		case <-f.done:
			report, err = f.report, f.err
		}
	}
	if err != nil {
		return err
	}
	return proto.Unmarshal(report, reply)
}

// join returns a cached report, or else a flight that the caller must leave.
func (s *service) join(key digest, check job) ([]byte, *flight, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if report, ok := s.cache.get(key); ok {
		return report, nil, nil
	}
	f := s.flights[key]
	if f == nil {
		if !s.places.TryAcquire(1) {
			return nil, nil, errFull
		}
		ctx, abandon := context.WithCancel(context.Background())
		f = &flight{abandon: abandon, done: make(chan struct{})}
		s.flights[key] = f
		go s.fly(ctx, key, f, check)
	}
	f.callers++
	return nil, f, nil
}

func (s *service) fly(ctx context.Context, key digest, f *flight, check job) {
	result := s.runner.run(ctx, check)
	s.mu.Lock()
	defer s.mu.Unlock()
	if result.definite {
		s.cache.put(key, result.report)
	}
	s.forget(key, f)
	s.places.Release(1)
	f.report, f.err = result.report, result.err
	close(f.done)
}

func (s *service) leave(key digest, f *flight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.callers--; f.callers == 0 {
		f.abandon()
		s.forget(key, f)
	}
}

// forget spares a later flight for the same question.
func (s *service) forget(key digest, f *flight) {
	if s.flights[key] == f {
		delete(s.flights, key)
	}
}
