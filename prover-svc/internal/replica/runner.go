package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

const (
	// memoryInterval is how often a running check's process is weighed. It can overshoot by what it takes in that time.
	memoryInterval = 25 * time.Millisecond
	// releaseInterval spaces the collections that follow, while other checks unwind.
	releaseInterval = 500 * time.Millisecond
	// stopLimit is how long a check that was told to stop may take to do so, and to give its memory back.
	stopLimit = 15 * time.Second
)

var (
	errPanic  = status.Error(codes.Internal, "the prover failed on this policy, which is a bug; report it with the prover's log")
	errMemory = status.Error(codes.ResourceExhausted, "the prover ran out of memory; simplify the policy, or raise its --max-memory")
	errStuck  = status.Error(codes.Unavailable, "the prover could not stop a check, and is exiting; try again")
)

// runner holds checks to the limits.
type runner struct {
	limits  Limits
	logger  *slog.Logger
	workers *semaphore.Weighted
	// broken says why only the end of the process can restore the limits.
	broken chan error
}

type outcome struct {
	report   []byte
	definite bool
	err      error
}

func newRunner(limits Limits, logger *slog.Logger) *runner {
	return &runner{limits, logger, semaphore.NewWeighted(int64(limits.Workers)), make(chan error, 1)}
}

// run waits for a worker, first come first served, and keeps it until the check has really ended.
func (r *runner) run(ctx context.Context, check job) outcome {
	if err := r.workers.Acquire(ctx, 1); err != nil {
		return outcome{err: status.FromContextError(err).Err()}
	}
	defer r.workers.Release(1)
	ctx, stop := context.WithTimeout(ctx, r.limits.Time)
	defer stop()
	ended := make(chan outcome, 1)
	go func() { ended <- r.contain(ctx, check) }()

	tooLarge := false
	for ctx.Err() == nil {
		select {
		case result := <-ended:
			return result
		case <-ctx.Done():
		case <-time.After(memoryInterval):
			if tooLarge = r.overweight(); tooLarge {
				stop()
			}
		}
	}
	patience := time.After(stopLimit)
	select {
	case <-patience:
		return r.giveUp(errors.New("a check did not stop when it was told to"))
	case result := <-ended:
		if !tooLarge {
			return result
		}
	}
	r.logger.Warn("stopped a check for lack of memory", "limit", r.limits.MemoryBytes)
	for debug.FreeOSMemory(); r.overweight(); debug.FreeOSMemory() {
		select {
		case <-patience:
			return r.giveUp(errors.New("its memory stays above --max-memory"))
		case <-time.After(releaseInterval):
		}
	}
	return outcome{err: errMemory}
}

func (r *runner) contain(ctx context.Context, check job) (result outcome) {
	defer func() {
		if cause := recover(); cause != nil {
			r.logger.Error("a check panicked", "cause", cause, "stack", string(debug.Stack()))
			result = outcome{err: errPanic}
		}
	}()
	report, definite := check(ctx)
	encoded, err := proto.Marshal(report)
	if err != nil {
		r.logger.Error("a report cannot be encoded", "cause", err)
		return outcome{err: errPanic}
	}
	return outcome{report: encoded, definite: definite}
}

func (r *runner) giveUp(cause error) outcome {
	select {
	case r.broken <- cause:
	default:
	}
	return outcome{err: errStuck}
}

func (r *runner) overweight() bool { return residentBytes() > r.limits.MemoryBytes }

// residentBytes asks the kernel, since Go's runtime cannot see the solver's memory. Without /proc it is zero.
func residentBytes() int64 {
	var size, resident int64
	statm, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(statm), &size, &resident)
	return resident * int64(os.Getpagesize())
}
