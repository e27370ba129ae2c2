package replica

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/internal/listen"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/proverpool"
	"github.com/openshell/openshell/internal/testenv"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
	"github.com/openshell/openshell/prover-svc/internal/check"
)

const (
	// asReplica turns the test program into a replica with the real engine, which prints what it does.
	asReplica = "REPLICA_TEST_LISTEN"
	// answerOnly is how many checks it answers. It computes the later ones, and then holds them.
	answerOnly = "REPLICA_TEST_ANSWER_ONLY"
)

func runReplica(address string) error {
	listener, err := listen.On(address, mtls.Files{})
	if err != nil {
		return err
	}
	go func() {
		_, _ = os.Stdin.Read(make([]byte, 1))
		os.Exit(1)
	}()
	limit, _ := strconv.Atoi(os.Getenv(answerOnly))
	var computed atomic.Int64
	risk := func(ctx context.Context, request *proverv1.CheckRiskRequest) *proverv1.RiskReport {
		report := check.Risk(ctx, request)
		if limit > 0 && computed.Add(1) > int64(limit) {
			fmt.Println("holding", request.GetCredentialedHosts()[0])
			select {}
		}
		fmt.Println("answering", request.GetCredentialedHosts()[0])
		return report
	}
	fmt.Println("listening on", address)
	return Serve(context.Background(), listener, Config{Engine{Ready: check.Ready, Risk: risk}, roomy, quiet})
}

type process struct {
	*exec.Cmd
	address string
	output  *journal
}

func startProcess(t *testing.T, env ...string) process {
	t.Helper()
	if err := check.Ready(); err != nil {
		testenv.Unavailable(t, "%v", err)
	}
	p := process{exec.CommandContext(t.Context(), "/proc/self/exe"), newSocket(t), new(journal)}
	p.Env, p.Stdout, p.Stderr = slices.Concat(os.Environ(), env, []string{asReplica + "=" + p.address}), p.output, t.Output()
	_, err := p.StdinPipe()
	must(t, err)
	must(t, p.Start())
	t.Cleanup(func() { _ = p.Wait() })
	until(t, "it listens", func() bool { return len(p.output.after("listening")) > 0 })
	return p
}

// load asks questions that all differ, so that no cache can answer, and verifies that each gets its own answer.
type load struct {
	t     *testing.T
	pool  *proverpool.Pool
	asked atomic.Int64
}

func (l *load) ask() {
	host := fmt.Sprintf("api%d.example.com", l.asked.Add(1))
	report, err := l.pool.CheckRisk(l.t.Context(), &proverv1.CheckRiskRequest{
		Before: "version: 1\n", CredentialedHosts: []string{host},
		After: "version: 1\nnetwork_policies: {new: {binaries: [/usr/bin/curl], endpoints: [{host: " + host + ", port: 443, protocol: rest, enforcement: enforce, access: read-only}]}}\n",
	})
	if !report.GetDecided() || !slices.ContainsFunc(report.GetFindings(), func(f *proverv1.Finding) bool { return f.GetHost() == host }) {
		l.t.Errorf("%s: got %v, %v", host, report, err)
	}
}

func TestKillingOneOfThreeReplicasLosesNoCheck(t *testing.T) {
	const callers, checksAfterwards = 8, 40
	victim, a, b := startProcess(t, answerOnly+"=10"), startProcess(t), startProcess(t)
	// No attempt times out, so only the death of the replica can free its checks.
	pool, log := dialPool(t, proverpool.Replicas{AttemptLimit: time.Hour}, victim.address, a.address, b.address)
	l := &load{t: t, pool: pool}
	var enough atomic.Bool
	var running sync.WaitGroup
	finish := func() {
		enough.Store(true)
		running.Wait()
	}
	defer finish()
	defer victim.Process.Kill() //nolint:errcheck // frees the callers if the test fails early
	for range callers {
		running.Go(func() {
			for !enough.Load() {
				l.ask()
			}
		})
	}
	until(t, "every worker of the victim has a check", func() bool { return len(victim.output.after("holding")) == roomy.Workers })
	must(t, victim.Process.Signal(syscall.SIGKILL))
	atDeath := l.asked.Load()
	until(t, "the load has gone on", func() bool { return l.asked.Load() > atDeath+checksAfterwards })
	finish()

	survivors := func() []string { return append(a.output.after("answering"), b.output.after("answering")...) }
	for _, host := range victim.output.after("holding") {
		until(t, "a survivor has taken over "+host, func() bool { return slices.Contains(survivors(), host) })
	}
	until(t, "every check was computed", func() bool {
		hosts := append(survivors(), victim.output.after("answering")...)
		return len(slices.Compact(slices.Sorted(slices.Values(hosts)))) == int(l.asked.Load())
	})
	t.Logf("%d checks, of which %d were cut off and put to another replica", l.asked.Load(), len(log.after("did not answer")))
}

func TestFrozenReplicaLosesNoCheck(t *testing.T) {
	frozen, other := startProcess(t), startProcess(t)
	pool, log := dialPool(t, proverpool.Replicas{AttemptLimit: time.Second}, frozen.address, other.address)
	l := &load{t: t, pool: pool}
	until(t, "both are in use", func() bool {
		l.ask()
		return len(frozen.output.after("answering")) > 0 && len(other.output.after("answering")) > 0
	})
	must(t, frozen.Process.Signal(syscall.SIGSTOP))
	must(t, unix.Waitid(unix.P_PID, frozen.Process.Pid, nil, unix.WSTOPPED, nil))
	var running sync.WaitGroup
	for range 6 {
		running.Go(l.ask)
	}
	running.Wait()
	if !slices.ContainsFunc(log.after(frozen.address), func(rest string) bool { return strings.Contains(rest, "DeadlineExceeded") }) {
		t.Errorf("no check met the frozen replica: %q", log.after(""))
	}

	answered := len(frozen.output.after("answering"))
	must(t, frozen.Process.Signal(syscall.SIGCONT))
	until(t, "it is in use again", func() bool {
		l.ask()
		return len(frozen.output.after("answering")) > answered
	})
}
