package replica

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"

	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

// gated is an engine whose checks wait for the gate to open.
type gated struct {
	begun, ended atomic.Int32
	open         chan struct{}
}

func newGated() *gated { return &gated{open: make(chan struct{})} }

func (g *gated) engine() Engine {
	return scripted(func(ctx context.Context, request *proverv1.CheckRiskRequest) *proverv1.RiskReport {
		g.begun.Add(1)
		defer g.ended.Add(1)
		select {
		case <-g.open:
			return &proverv1.RiskReport{Decided: true, Reason: request.GetAfter()}
		case <-ctx.Done():
			return &proverv1.RiskReport{Reason: "out of time"}
		}
	})
}

func limitsWith(change func(*Limits)) Limits {
	limits := roomy
	change(&limits)
	return limits
}

func TestQueueIsBounded(t *testing.T) {
	const workers, queue, callers = 2, 3, 12
	g := newGated()
	client := serve(t, g.engine(), limitsWith(func(l *Limits) { l.Workers, l.Queue = workers, queue })).client(t)
	results := make(chan error, callers)
	for i := range callers {
		go func() {
			_, err := client.CheckRisk(t.Context(), question(fmt.Sprint(i)))
			results <- err
		}()
	}
	for range callers - workers - queue {
		wantError(t, <-results, codes.ResourceExhausted, "--queue")
	}
	until(t, "the workers are busy", func() bool { return g.begun.Load() == workers })
	close(g.open)
	for range workers + queue {
		must(t, <-results)
	}
	_, err := client.CheckRisk(t.Context(), question("later"))
	must(t, err)
}

func TestOpenCallsAreBoundedEvenWhenTheyShareACheck(t *testing.T) {
	const admitted, refused = 1 + spareCalls, 5
	g := newGated()
	client := serve(t, g.engine(), limitsWith(func(l *Limits) { l.Workers, l.Queue = 1, 0 })).client(t)
	results := make(chan error, admitted+refused)
	for range admitted + refused {
		go func() {
			_, err := client.CheckRisk(t.Context(), question("same"))
			results <- err
		}()
	}
	for range refused {
		wantError(t, <-results, codes.ResourceExhausted, "full")
	}
	close(g.open)
	for range admitted {
		must(t, <-results)
	}
	if g.begun.Load() != 1 {
		t.Errorf("computed %d times", g.begun.Load())
	}
}

func TestOversizedRequestsAreRefusedAndLeaveNoTrace(t *testing.T) {
	client := serve(t, signing("a"), limitsWith(func(l *Limits) { l.Workers, l.Queue = 1, 0 })).client(t)
	huge := question(strings.Repeat("x", maxRequestBytes))
	for range 2 + spareCalls {
		_, err := client.CheckRisk(t.Context(), huge)
		wantError(t, err, codes.ResourceExhausted, "larger than max")
	}
	_, err := client.CheckRisk(t.Context(), question(huge.GetAfter()[:8<<20]))
	must(t, err)
}

func TestACheckLivesAsLongAsItHasACaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGated()
		s := newService(Config{g.engine(), roomy, quiet})
		var leave [2]context.CancelFunc
		for i := range leave {
			ctx, cancel := context.WithCancel(t.Context())
			leave[i] = cancel
			go func() {
				_, err := s.CheckRisk(ctx, question("same"))
				wantError(t, err, codes.Canceled, "")
			}()
			synctest.Wait()
		}
		for i, cancel := range leave {
			cancel()
			synctest.Wait()
			if g.begun.Load() != 1 || int(g.ended.Load()) != i {
				t.Errorf("after %d left: %d begun, %d ended", i+1, g.begun.Load(), g.ended.Load())
			}
		}
	})
}

func TestTimeOutIsNoPassAndIsNotRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGated()
		s := newService(Config{g.engine(), roomy, quiet})
		if report, err := s.CheckRisk(t.Context(), question("hard")); err != nil || report.GetDecided() {
			t.Errorf("got %v, %v", report, err)
		}
		close(g.open)
		if report, err := s.CheckRisk(t.Context(), question("hard")); err != nil || !report.GetDecided() {
			t.Errorf("got %v, %v", report, err)
		}
	})
}

func TestCacheKeepsTheLatestDefiniteAnswers(t *testing.T) {
	var computed []string
	engine := scripted(func(_ context.Context, request *proverv1.CheckRiskRequest) *proverv1.RiskReport {
		computed = append(computed, request.GetAfter())
		return &proverv1.RiskReport{Decided: true, Reason: request.GetAfter()}
	})
	engine.Boundary = func(_ context.Context, request *proverv1.CheckBoundaryRequest) *proverv1.BoundaryReport {
		computed = append(computed, request.GetBoundary())
		return &proverv1.BoundaryReport{Result: proverv1.BoundaryReport_Result(proverv1.BoundaryReport_Result_value["RESULT_"+request.GetBoundary()])}
	}
	const twoEntries = 2*entryOverhead + 100
	s := newService(Config{engine, limitsWith(func(l *Limits) { l.CacheBytes = twoEntries }), quiet})
	tooLarge := strings.Repeat("L", twoEntries)
	for _, text := range []string{"a", "b", "a", "c", tooLarge, "a", "c", "b", "WITHIN_BOUNDARY"} {
		if report, err := s.CheckRisk(t.Context(), question(text)); err != nil || report.GetReason() != text {
			t.Errorf("%s: got %v, %v", text, report, err)
		}
	}
	// The first has the same encoding as the last risk check.
	for _, result := range []string{"WITHIN_BOUNDARY", "EXCEEDS_BOUNDARY", "INCONCLUSIVE", "ERROR"} {
		for range 2 {
			if report, err := s.CheckBoundary(t.Context(), &proverv1.CheckBoundaryRequest{Boundary: result}); err != nil || report.GetResult().String() != "RESULT_"+result {
				t.Errorf("%s: got %v, %v", result, report, err)
			}
		}
	}
	want := "a b c " + tooLarge + " b WITHIN_BOUNDARY WITHIN_BOUNDARY EXCEEDS_BOUNDARY INCONCLUSIVE INCONCLUSIVE ERROR ERROR"
	if got := strings.Join(computed, " "); got != want {
		t.Errorf("computed %s", got)
	}
}

func TestPanicIsAnError(t *testing.T) {
	client := serve(t, scripted(func(_ context.Context, request *proverv1.CheckRiskRequest) *proverv1.RiskReport {
		if request.GetAfter() == "poison" {
			panic("a bug")
		}
		return &proverv1.RiskReport{Decided: true}
	}), limitsWith(func(l *Limits) { l.Workers, l.Queue = 1, 0 })).client(t)
	_, err := client.CheckRisk(t.Context(), question("poison"))
	wantError(t, err, codes.Internal, "bug")
	_, err = client.CheckRisk(t.Context(), question("harmless"))
	must(t, err)
}

func TestNativeMemoryCountsAgainstTheLimit(t *testing.T) {
	const headroom = 64 << 20
	r := newRunner(limitsWith(func(l *Limits) { l.MemoryBytes = residentBytes() + headroom }), quiet)
	result := r.run(t.Context(), func(ctx context.Context) (proto.Message, bool) {
		memory, err := unix.Mmap(-1, 0, 4*headroom, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_POPULATE)
		<-ctx.Done()
		if err := errors.Join(err, unix.Munmap(memory)); err != nil {
			t.Error(err)
		}
		return new(proverv1.RiskReport), false
	})
	wantError(t, result.err, codes.ResourceExhausted, "--max-memory")
}

func TestReplicaGivesUpWhenItCannotRestoreItsLimits(t *testing.T) {
	for cause, limits := range map[string]Limits{"did not stop": roomy, "stays above": limitsWith(func(l *Limits) { l.MemoryBytes = 1 })} {
		synctest.Test(t, func(t *testing.T) {
			r, over := newRunner(limits, quiet), make(chan struct{})
			defer close(over)
			result := r.run(t.Context(), func(ctx context.Context) (proto.Message, bool) {
				if <-ctx.Done(); limits == roomy {
					<-over
				}
				return new(proverv1.RiskReport), false
			})
			wantError(t, result.err, codes.Unavailable, "exiting")
			if err := <-r.broken; !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestHealthFollowsTheSolverAndDraining(t *testing.T) {
	g := newGated()
	var installed atomic.Bool
	engine := g.engine()
	engine.Ready = func() error {
		if !installed.Load() {
			return errors.New("install libz3")
		}
		return nil
	}
	s := serve(t, engine, roomy)
	client := s.client(t)
	watch, err := healthv1.NewHealthClient(s.conn(t)).Watch(t.Context(), new(healthv1.HealthCheckRequest))
	must(t, err)
	becomes := func(want healthv1.HealthCheckResponse_ServingStatus) {
		t.Helper()
		if got, err := watch.Recv(); got.GetStatus() != want {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	}
	becomes(healthv1.HealthCheckResponse_NOT_SERVING)
	_, err = client.CheckRisk(t.Context(), question("a"))
	wantError(t, err, codes.Unavailable, "install libz3")
	installed.Store(true)
	becomes(healthv1.HealthCheckResponse_SERVING)

	var caller sync.WaitGroup
	caller.Go(func() {
		if report, err := client.CheckRisk(t.Context(), question("a")); !report.GetDecided() {
			t.Errorf("a check that was accepted got %v, %v", report, err)
		}
	})
	until(t, "the check runs", func() bool { return g.begun.Load() == 1 })
	s.drain()
	becomes(healthv1.HealthCheckResponse_NOT_SERVING)
	close(g.open)
	caller.Wait()
	must(t, s.wait())
	_, err = client.CheckRisk(t.Context(), question("b"))
	wantError(t, err, codes.Unavailable, "")
}
