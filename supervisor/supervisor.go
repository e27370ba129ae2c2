// Package supervisor is the only part of a sandbox that decides anything. It runs
// outside the fence, one process per sandbox, and is the workload's only way out.
// It takes its policy from the gateway, and keeps enforcing it while that is away.
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/internal/egress"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/supervisorenv"
	"github.com/openshell/openshell/internal/telemetry"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
	"github.com/openshell/openshell/supervisor/internal/advisor"
	"github.com/openshell/openshell/supervisor/internal/channel"
	"github.com/openshell/openshell/supervisor/internal/cores"
	"github.com/openshell/openshell/supervisor/internal/drafts"
	"github.com/openshell/openshell/supervisor/internal/guard"
	"github.com/openshell/openshell/supervisor/internal/journal"
	"github.com/openshell/openshell/supervisor/internal/keys"
	"github.com/openshell/openshell/supervisor/internal/memory"
	"github.com/openshell/openshell/supervisor/internal/proxy"
	"github.com/openshell/openshell/supervisor/internal/session"
	"github.com/openshell/openshell/supervisor/internal/standin"
	"github.com/openshell/openshell/supervisor/internal/trust"
)

const (
	// maxBootstrapBytes has room for a bundle of authorities.
	maxBootstrapBytes = 1 << 20
	// stopGrace is what the workload gets when the supervisor itself is told to end.
	stopGrace = 10 * time.Second
	// exitWait bounds each of the two last waits: for the runtime, and for the gateway.
	exitWait = 4 * time.Second
)

type supervisor struct {
	journal *journal.Journal
	guard   *guard.Guard
	keys    *keys.Ring
	names   *standin.Table
	proxy   *proxy.Proxy
	session *session.Session
	channel *channel.Channel
	drafts  *drafts.Tray
	advisor *advisor.Advisor
	memory  *memory.Keeper

	// hostAddress, if it is valid, is what host.openshell.internal stands for.
	hostAddress netip.Addr

	// workload gets the first Welcome's.
	workload chan *runtimev1.Workload
	// stop gets the grace period of each request to end.
	stop chan time.Duration
	// interrupted is set when something other than the gateway, such as an eviction, tells us to end.
	interrupted atomic.Bool

	loaded    loaded
	leasing   leasing
	ready     sync.Once
	namesFull sync.Once
}

// Run supervises one run of one sandbox, described by the binary sessionv1.Bootstrap
// that a driver writes to bootstrap. When ctx ends, it ends the workload and returns.
func Run(ctx context.Context, bootstrap io.Reader) error {
	encoded, err := io.ReadAll(io.LimitReader(bootstrap, maxBootstrapBytes))
	if err != nil {
		return err
	}
	var boot sessionv1.Bootstrap
	if proto.Unmarshal(encoded, &boot) != nil || boot.GetSessionToken() == "" {
		return errors.New("standard input holds no bootstrap; a driver starts this program, try `openshell sandbox create`")
	}
	s := &supervisor{
		journal: journal.New(boot.GetSpoolFolder()), names: &standin.Table{}, keys: &keys.Ring{},
		workload: make(chan *runtimev1.Workload, 1), stop: make(chan time.Duration, 1),
	}
	if address := boot.GetHostAddress(); address != "" {
		if s.hostAddress, err = netip.ParseAddr(address); err != nil {
			return fmt.Errorf("the driver's address for the host: %w", err)
		}
	}
	bound, err := memory.ParseBound(os.Getenv(supervisorenv.MemoryVariable))
	if err != nil {
		return err
	}
	s.memory = memory.NewKeeper(bound, func(message string) { s.journal.Warn("memory", message) })
	outerProxy, err := egress.NewOuterProxy(boot.GetOuterProxy())
	if err != nil {
		return err
	}
	s.guard = guard.New(s.journal, egress.Resolver{Lookup: egress.Remembering(egress.SystemLookup), Proxy: outerProxy}, s.keys)
	remote, err := channel.NewDialer(boot.GetRemoteRuntime())
	if err != nil {
		return err
	}
	s.channel = channel.New(channel.Config{
		ChannelSocket: boot.GetChannelSocket(), HandoffSocket: boot.GetHandoffSocket(), Token: boot.GetChannelToken(), Handler: s,
		RuntimeMayLag: boot.GetRuntimeMayLag(), Remote: remote, Waiting: noteWaiting,
	})
	if s.session, err = session.New(&boot, noteUnreachable); err != nil {
		return err
	}
	s.drafts, s.advisor = drafts.NewTray(), advisor.New(s.session, s.journal)
	s.guard.OnDenial, s.guard.Questions = s.drafts.Add, drafts.NewQuestions(s.drafts, s.session.Ask)
	if file := boot.GetHoldFile(); file != "" {
		if remote == nil {
			return errors.New("the driver gave a hold_file without a remote_runtime, and only streams can be cut off; leave it out")
		}
		watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
		defer stopWatching()
		s.watchHold(watching, file)
	}
	defer context.AfterFunc(ctx, func() {
		s.interrupted.Store(true)
		s.Shutdown(stopGrace)
	})()
	return s.run(context.WithoutCancel(ctx), boot.GetSandboxName())
}

// noteUnreachable writes to the log that the driver keeps, since events would not get through.
func noteUnreachable(cause error) {
	fmt.Fprintln(os.Stderr, "cannot reach the gateway, and will keep trying:", safetext.Clip(safetext.Line(cause.Error()), maxErrorBytes))
}

func noteWaiting(cause error) {
	fmt.Fprintln(os.Stderr, "cannot reach the sandbox's runtime yet, and will keep trying:", safetext.Clip(safetext.Line(cause.Error()), maxErrorBytes))
}

func (s *supervisor) run(ctx context.Context, sandboxName string) error {
	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	// Once the gateway has disowned us, there is nobody to say goodbye to.
	heard, disowned := context.WithCancel(ctx)
	defer disowned()
	background.Go(func() { s.memory.Run(ctx) })
	background.Go(func() { cores.Fit(ctx) })
	background.Go(func() { s.journal.Ship(heard, s.session.StoreEvents) })
	background.Go(func() { s.drafts.Ship(heard, s.session.ReportDrafts) })
	background.Go(func() {
		if errors.Is(s.session.Run(ctx, s), session.ErrOver) {
			s.keys.Configure(nil)
			s.dropPolicy(ctx)
			s.Shutdown(0)
			disowned()
		}
	})

	err := s.supervise(ctx, sandboxName)
	if err != nil {
		s.session.Update(func(status *sessionv1.Status) { status.Failure = err.Error() })
	}
	s.journal.End(err != nil)
	goodbye, stopWaiting := context.WithTimeout(heard, exitWait)
	defer stopWaiting()
	_ = s.FlushEvents(goodbye)
	telemetry.Flush()
	s.session.Close(goodbye)
	return err
}

// supervise returns once the workload has ended, or cannot be run.
func (s *supervisor) supervise(ctx context.Context, sandboxName string) error {
	authority, err := trust.NewAuthority(sandboxName)
	if err != nil {
		return err
	}
	files, filesErr := authority.Files(os.Getenv("SSL_CERT_FILE"))

	setup := &runtimev1.Setup{Files: files}
	select {
	case <-s.stop:
		return nil
	case setup.Workload = <-s.workload:
	}
	// Only now, when the gateway is there to hear of it.
	if filesErr != nil {
		return filesErr
	}
	s.proxy = proxy.New(proxy.Config{
		Guard: s.guard, Dialer: egress.NewDialer(egress.Config{}), Authority: authority, Names: s.names, Journal: s.journal, Keys: s.keys,
		Advisor: s.advisor, HostPorts: setup.Workload.GetHostPorts(),
	})
	defer s.proxy.Close()
	maps.Copy(files, s.firstGuides())
	env := map[string]string{}
	maps.Copy(env, setup.Workload.GetEnv())
	trust.AddEnv(env)
	proxy.AddEnv(env, sandboxName)
	setup.Workload.Env = env
	if setup.Workload.GetMain() == nil {
		setup.Workload.Main = &processv1.Command{}
	}
	s.PrepareCommand(setup.Workload.GetMain())

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- s.channel.Run(ctx, setup) }()
	for asked := false; ; {
		select {
		case grace := <-s.stop:
			// A delete may come during a stop, with less patience.
			asked = true
			time.AfterFunc(grace+exitWait, cancel)
			s.channel.Shutdown(grace)
		case err := <-ended:
			// The driver knows better than we do why a runtime has gone.
			if asked || errors.Is(err, channel.ErrGone) {
				return nil
			}
			return fmt.Errorf("the sandbox cannot run: %w", err)
		}
	}
}
