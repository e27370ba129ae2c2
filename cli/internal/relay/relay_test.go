package relay

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

var errAway = status.Error(codes.Unavailable, "away")

func TestTheExitDoesNotWaitForInputToClose(t *testing.T) {
	r := newRig(t, func(f far) error {
		f.start(new(processv1.Started))
		_ = f.print("hello")
		return f.exit(&processv1.Exit{Code: 42})
	})
	wantResult(t, r.begin(t), Result{Code: 42})
	r.await(t, "hello")
}

func TestLargeInputArrivesUnchanged(t *testing.T) {
	input := strings.Repeat("\x10\x11\x04 detach keys mean nothing in a pipe\n", 200_000)
	r := newRig(t, func(f far) error {
		f.start(&processv1.Started{Terminal: true})
		_, got := f.until(isClose)
		_ = f.print(fmt.Sprint(got == input))
		return f.exit(new(processv1.Exit))
	})
	r.Detachable = true
	wait := r.begin(t)
	r.send(t, input)
	r.typed.Close()
	r.await(t, "true")
	wantResult(t, wait, Result{})
}

func exitOnSignal(f far) error {
	f.start(new(processv1.Started))
	_ = f.print("up")
	frame, _ := f.until(isSignal)
	return f.exit(&processv1.Exit{Code: frame.GetSignal()})
}

func TestSignalsAreForwarded(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		r := newRig(t, exitOnSignal)
		wait := r.begin(t)
		r.await(t, "up")
		r.Signals <- sig
		wantResult(t, wait, Result{Code: int(sig)})
	}
}

func wantInterrupted(t *testing.T, wait func() (Result, error), code int) {
	t.Helper()
	_, err := wait()
	if interrupted, ok := errors.AsType[*Interrupted](err); !ok || interrupted.Code() != code {
		t.Fatalf("got %v, want status %d", err, code)
	}
}

func TestAVisitorsDepartureDoesNotReachTheProgram(t *testing.T) {
	reached := make(chan *processv1.Input, 1)
	r := newRig(t, func(f far) error {
		f.start(new(processv1.Started))
		_ = f.print("up")
		frame, _ := f.until(func(*processv1.Input) bool { return true })
		reached <- frame
		return nil
	})
	r.Visitor = true
	r.typed.Close()
	wait := r.begin(t)
	r.await(t, "up")
	r.Signals <- syscall.SIGHUP
	wantInterrupted(t, wait, 129)
	if frame := <-reached; frame != nil {
		t.Errorf("the program was sent %v", frame)
	}
}

func flood(f far) error {
	f.start(new(processv1.Started))
	for {
		if err := f.print(strings.Repeat("y", 4096)); err != nil {
			return err
		}
	}
}

func TestASignalEndsARelayWhoseReaderIsStuck(t *testing.T) {
	t.Parallel()
	r := newRig(t, flood)
	wait := r.begin(t)
	r.await(t, "y")
	r.Signals <- syscall.SIGTERM
	wantInterrupted(t, wait, 143)
}

func TestAClosedOutputActsLikeAPipe(t *testing.T) {
	for name, test := range map[string]struct {
		program func(far) error
		want    int
	}{
		"gets SIGPIPE": {exitOnSignal, int(syscall.SIGPIPE)},
		"ignores it":   {flood, 141},
		"succeeds": {func(f far) error {
			f.start(new(processv1.Started))
			_ = f.print("lost")
			return f.exit(new(processv1.Exit))
		}, 141},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, test.program)
			r.printed.Close()
			wantResult(t, r.begin(t), Result{Code: test.want})
		})
	}
}

func startThen(end func(far) error) func(far) error {
	return func(f far) error {
		f.start(&processv1.Started{Offset: f.offset})
		return end(f)
	}
}

func TestLossIsNeverASuccess(t *testing.T) {
	succeed := startThen(func(f far) error { return f.exit(new(processv1.Exit)) })
	drop := startThen(func(far) error { return errAway })
	resumable := func(_ *testing.T, r *rig) { r.ResumeWithin = time.Minute }
	impatient := func(_ *testing.T, r *rig) { r.ResumeWithin = time.Millisecond }
	for want, test := range map[string]struct {
		prepare func(*testing.T, *rig)
		streams []func(far) error
	}{
		"without an exit status": {nil, []func(far) error{startThen(func(far) error { return nil })}},
		"output may be missing":  {nil, []func(far) error{startThen(func(f far) error { return f.exit(&processv1.Exit{OutputLost: true}) })}},
		"impossible exit status": {nil, []func(far) error{startThen(func(f far) error { return f.exit(&processv1.Exit{Code: 256}) })}},
		"could not be restored":  {impatient, []func(far) error{drop, func(far) error { return errAway }}},
		"kept breaking":          {impatient, []func(far) error{drop}},
		"9 bytes of output were lost": {resumable, []func(far) error{drop, func(f far) error {
			f.offset += 9
			return succeed(f)
		}}},
		"3 bytes of input under way": {func(t *testing.T, r *rig) { resumable(t, r); r.send(t, "abc") }, []func(far) error{
			startThen(func(f far) error { _, _ = f.Recv(); return errAway }), succeed,
		}},
		"only part of its input": {func(t *testing.T, r *rig) {
			folder, err := os.Open(t.TempDir())
			must(t, err)
			t.Cleanup(func() { folder.Close() })
			r.Stdin = folder
		}, []func(far) error{startThen(func(f far) error { f.until(isClose); return f.exit(new(processv1.Exit)) })}},
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t, test.streams...)
			if test.prepare != nil {
				test.prepare(t, r)
			}
			if result, err := r.Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
				t.Fatalf("got %+v, %v", result, err)
			}
		})
	}
}

func TestABrokenStreamResumesWhereItLeftOff(t *testing.T) {
	r := newRig(t,
		startThen(func(f far) error { _ = f.print("one "); return errAway }),
		startThen(func(far) error { return status.Error(codes.Unauthenticated, "expired") }),
		func(far) error { return errAway },
		func(f far) error {
			f.start(&processv1.Started{Offset: f.offset, ReadOnly: true})
			<-f.Context().Done()
			return nil
		},
		startThen(func(f far) error {
			_ = f.print(fmt.Sprintf("from %d ", f.offset))
			_, input := f.until(isClose)
			_ = f.print(input)
			return f.exit(new(processv1.Exit))
		}))
	r.ResumeWithin = time.Minute
	wait := r.begin(t)
	r.await(t, "one from 4 ")
	r.send(t, "input")
	r.typed.Close()
	r.await(t, "input")
	wantResult(t, wait, Result{})
}
