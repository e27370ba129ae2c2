package proverpool

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/directory"
	"github.com/openshell/openshell/internal/telemetry"
)

const (
	// startLimit covers loading the program and Z3 from a slow disk.
	startLimit = 20 * time.Second
	// maxLastWords is how much of a child's log can explain a failure to start.
	maxLastWords = 2 << 10
)

// childVariables are what a child gets of our environment, besides where traces go: where Z3 is.
var childVariables = []string{"OPENSHELL_Z3_LIBRARY", "LD_LIBRARY_PATH"}

// process is one run of a child.
type process struct {
	cmd  *exec.Cmd
	conn *grpc.ClientConn
	// lastWords may be read once it has ended.
	lastWords    head
	ready, ended chan struct{}
}

func start(child Child) (*process, error) {
	program, err := child.Program()
	if err != nil {
		return nil, err
	}
	p := &process{ready: make(chan struct{}), ended: make(chan struct{})}
	p.cmd = exec.Command(program, "serve", "--child", "--listen", "unix:"+child.Socket)
	p.cmd.Dir, p.cmd.Env = "/", childEnvironment()
	// It prints its address once it listens.
	p.cmd.Stdout = onWrite(sync.OnceFunc(func() { close(p.ready) }))
	p.cmd.Stderr = io.MultiWriter(&p.lastWords, child.Stderr)
	p.conn, err = grpc.NewClient("passthrough:///prover", grpc.WithTransportCredentials(insecure.NewCredentials()), liveness, telemetry.DialOption(),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return directory.DialSocket(ctx, child.Socket, "the prover", "openshell-prover")
		}))
	if err != nil {
		return nil, err
	}
	// It exits when this pipe closes, as it does however we end. A parent-death signal would follow a thread, not the process.
	if _, err = p.cmd.StdinPipe(); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		p.conn.Close()
		return nil, fmt.Errorf("cannot run openshell-prover (%w); it needs glibc, and must be built for this machine", err)
	}
	go p.watch(child.Socket)
	return p, nil
}

func childEnvironment() []string {
	// It could not share our Prometheus port.
	env := append(telemetry.ForChild(), "OTEL_METRICS_EXPORTER=none")
	for _, name := range childVariables {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func (p *process) watch(socket string) {
	tooSlow := time.AfterFunc(startLimit, func() {
		if !isClosed(p.ready) {
			_ = p.cmd.Process.Kill()
		}
	})
	_ = p.cmd.Wait()
	tooSlow.Stop()
	p.conn.Close()
	if isClosed(p.ready) {
		_ = os.Remove(socket)
	}
	close(p.ended)
}

func (p *process) awaitReady(ctx context.Context) error {
	select {
	case <-p.ready:
	case <-p.ended:
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
	if isClosed(p.ready) {
		return nil
	}
	// Its own refusal names the cause and the remedy.
	if refusal, ok := strings.CutPrefix(strings.TrimSpace(string(p.lastWords)), "openshell-prover: "); ok {
		return status.Error(codes.FailedPrecondition, strings.ToValidUTF8(refusal, ""))
	}
	return status.Error(codes.Unavailable, p.cmd.ProcessState.String())
}

// end kills it, since it has nothing to save, and waits.
func (p *process) end() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}

func (p *process) hasEnded() bool { return isClosed(p.ended) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(text []byte) (int, error) {
	*h = append(*h, text[:min(len(text), maxLastWords-len(*h))]...)
	return len(text), nil
}

type onWrite func()

func (f onWrite) Write(text []byte) (int, error) {
	f()
	return len(text), nil
}
