package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/openshell/openshell/e2e/internal/harness"
	"github.com/openshell/openshell/internal/testenv"
)

// patience only ends a test that would otherwise hang.
const patience = 4 * time.Minute

// world is one new user, with their own network and gateway.
type world struct {
	*harness.User
	t   *testing.T
	ctx context.Context
}

func newWorld(t *testing.T) *world {
	t.Helper()
	user, err := harness.NewUser(binDir)
	check(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	w := &world{User: user, t: t, ctx: ctx}
	t.Cleanup(func() {
		cancel()
		w.checkServiceLogs()
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		check(t, user.Close(ctx))
	})
	return w
}

var crashed = regexp.MustCompile(`DATA RACE|panic:|fatal error:`)

func (w *world) checkServiceLogs() {
	for _, path := range w.stateFiles() {
		if !strings.HasSuffix(path, ".log") || strings.Contains(strings.TrimPrefix(path, w.State), "/home/") {
			continue
		}
		text, _ := os.ReadFile(path)
		if crashed.Match(text) || (w.t.Failed() && len(text) > 0) {
			w.t.Errorf("%s:\n%s", path, text)
		}
	}
}

func (w *world) stateFiles() (paths []string) {
	_ = filepath.WalkDir(w.State, func(path string, _ fs.DirEntry, _ error) error {
		paths = append(paths, path)
		return nil
	})
	return paths
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// need ends the test unless a sandbox can see the program, and returns its real path.
func need(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.EvalSymlinks(filepath.Join("/usr/bin", name))
	if err != nil {
		testenv.Unavailable(t, "/usr/bin/%s is missing; `make test` installs it", name)
	}
	return path
}

func (w *world) eventually(what string, holds func() bool) {
	w.t.Helper()
	for ticks := time.Tick(20 * time.Millisecond); !holds(); {
		select {
		case <-ticks:
		case <-w.ctx.Done():
			w.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// write makes a file in the project and returns its path.
func (w *world) write(name, content string) string {
	w.t.Helper()
	path := filepath.Join(w.Project, name)
	check(w.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(w.t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// result is a finished command. Its methods are assertions.
type result struct {
	t                       *testing.T
	command, stdout, stderr string
	code                    int
}

func (w *world) finish(cmd *exec.Cmd) result {
	w.t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, 10*time.Second
	if err := cmd.Run(); cmd.ProcessState == nil || w.ctx.Err() != nil {
		w.t.Fatalf("%v did not finish: %v\n%s%s", cmd.Args, err, &stdout, &stderr)
	}
	return result{w.t, strings.Join(cmd.Args, " "), stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (w *world) openshell(args ...string) result {
	w.t.Helper()
	return w.finish(w.OpenShell(w.ctx, args...))
}

// host runs a shell script outside any sandbox, where it must succeed.
func (w *world) host(script string) result {
	w.t.Helper()
	return w.finish(w.Command(w.ctx, "/bin/sh", "-ec", script)).ok()
}

func (r result) require(holds bool, format string, args ...any) result {
	r.t.Helper()
	if !holds {
		r.t.Fatalf("%s\ncommand: %s\nexit code: %d\nstdout: %s\nstderr: %s", fmt.Sprintf(format, args...), r.command, r.code, r.stdout, r.stderr)
	}
	return r
}

func (r result) ok() result { r.t.Helper(); return r.exits(0) }

func (r result) exits(code int) result {
	r.t.Helper()
	return r.require(r.code == code, "want exit code %d", code)
}

func (r result) fails() result { r.t.Helper(); return r.require(r.code != 0, "want a failure") }

func (r result) prints(stdout string) result {
	r.t.Helper()
	return r.ok().require(strings.TrimSpace(r.stdout) == stdout, "want the output %q", stdout)
}

func (r result) says(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		r.require(strings.Contains(r.stdout+r.stderr, text), "want %q", text)
	}
	return r
}

func (r result) omits(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		r.require(!strings.Contains(r.stdout+r.stderr, text), "do not want %q", text)
	}
	return r
}

func (r result) matches(pattern string) result {
	r.t.Helper()
	return r.require(regexp.MustCompile("(?m)"+pattern).MatchString(r.stdout+r.stderr), "want a match of %q", pattern)
}

// running is a command in the background, talked to line by line.
type running struct {
	t     *testing.T
	cmd   *exec.Cmd
	stdin io.WriteCloser
	lines *bufio.Scanner
}

func (w *world) start(args ...string) *running {
	w.t.Helper()
	cmd := w.OpenShell(w.ctx, args...)
	stdin, err := cmd.StdinPipe()
	check(w.t, err)
	stdout, err := cmd.StdoutPipe()
	check(w.t, err)
	cmd.Stderr = w.t.Output()
	check(w.t, cmd.Start())
	w.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return &running{w.t, cmd, stdin, bufio.NewScanner(stdout)}
}

func (r *running) send(line string) {
	r.t.Helper()
	_, err := fmt.Fprintln(r.stdin, line)
	check(r.t, err)
}

func (r *running) expect(line string) {
	r.t.Helper()
	if !r.lines.Scan() || r.lines.Text() != line {
		r.t.Fatalf("%v printed %q, want %q", r.cmd.Args, r.lines.Text(), line)
	}
}

func (r *running) exits(code int) {
	r.t.Helper()
	for r.lines.Scan() {
		r.t.Log(r.lines.Text())
	}
	_ = r.cmd.Wait()
	if got := r.cmd.ProcessState.ExitCode(); got != code {
		r.t.Fatalf("%v: exit code %d, want %d", r.cmd.Args, got, code)
	}
}

type sandbox struct {
	*world
	name string
}

// sandbox creates one, named box unless the flags say otherwise. An empty policy is the default one.
func (w *world) sandbox(policy string, flags ...string) sandbox {
	w.t.Helper()
	if !slices.Contains(flags, "--name") {
		flags = append([]string{"--name", "box"}, flags...)
	}
	args := []string{"sandbox", "create", "--detach", "--mount", toolsDir + ":/tools"}
	if policy != "" {
		args = append(args, "--policy", w.write("policy.yaml", policy))
	}
	w.openshell(append(args, flags...)...).ok()
	return sandbox{w, flags[slices.Index(flags, "--name")+1]}
}

func (s sandbox) execArgs(argv ...string) []string {
	return append([]string{"sandbox", "exec", s.name, "--no-login-shell", "--env", "PATH=" + harness.SystemPath, "--"}, argv...)
}

func (s sandbox) exec(argv ...string) result {
	s.t.Helper()
	return s.openshell(s.execArgs(argv...)...)
}

func (s sandbox) sh(script string) result { s.t.Helper(); return s.exec("sh", "-ec", script) }

func (s sandbox) python(program string, args ...string) result {
	s.t.Helper()
	return s.exec(append([]string{need(s.t, "python3"), "-c", program}, args...)...)
}

func (s sandbox) curl(args ...string) result {
	s.t.Helper()
	return s.exec(append([]string{need(s.t, "curl"), "-sS"}, args...)...)
}

func (s sandbox) logs() result { s.t.Helper(); return s.openshell("logs", s.name, "-n", "5000").ok() }

func (s sandbox) setPolicy(policy string) result {
	s.t.Helper()
	return s.openshell("policy", "set", s.name, "--policy", s.write("next.yaml", policy), "--wait")
}

type sandboxRecord struct {
	ID, Phase     string
	ExitCode      *int              `json:"exit_code"`
	DriverDetails map[string]string `json:"driver_details"`
}

func (s sandbox) get() (record sandboxRecord) {
	s.t.Helper()
	check(s.t, json.Unmarshal([]byte(s.openshell("sandbox", "get", s.name, "-o", "json").ok().stdout), &record))
	return record
}

func (s sandbox) awaitPhase(phase string) {
	s.t.Helper()
	s.eventually(s.name+" is "+phase, func() bool { return s.get().Phase == phase })
}

// pid returns the host's id of the sandbox's "supervisor" or "runtime".
func (s sandbox) pid(half string) int {
	s.t.Helper()
	pid, err := strconv.Atoi(s.get().DriverDetails[half+"_pid"])
	check(s.t, err)
	return pid
}

// rules returns a policy with one rule, "test". Each endpoint is the inside of a YAML flow mapping.
func rules(binary string, endpoints ...string) string {
	return fmt.Sprintf("version: 1\nnetwork_policies:\n  test:\n    binaries: [{path: %q}]\n    endpoints: [{%s}]\n",
		binary, strings.Join(endpoints, "}, {"))
}

const (
	anyBinary = "/**"
	api       = "api.example.com"
	apiURL    = "https://" + api
	readAPI   = "host: " + api + ", port: 443, protocol: rest, enforcement: enforce, access: read-only"
	writeAPI  = "host: " + api + ", port: 443, protocol: rest, enforcement: enforce, access: full"
)

// arrivals records what reached a server.
type arrivals struct {
	mu   sync.Mutex
	seen []string
}

func (a *arrivals) add(what string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.seen = append(a.seen, what)
}

func (a *arrivals) are(t *testing.T, want ...string) {
	t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Equal(a.seen, want) {
		t.Fatalf("the server saw %q, want %q", a.seen, want)
	}
}

// serve starts a web server. With no handler it answers "hello".
func (w *world) serve(name string, handler http.HandlerFunc) *arrivals {
	w.t.Helper()
	seen := &arrivals{}
	check(w.t, w.Network.Serve(name, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		seen.add(r.Method + " " + r.RequestURI)
		if handler == nil {
			fmt.Fprintln(rw, "hello")
			return
		}
		handler(rw, r)
	})))
	return seen
}

// serveEcho starts a TCP server that sends a greeting and then echoes.
func (w *world) serveEcho(name string, port uint16, greeting string) *arrivals {
	w.t.Helper()
	listener, err := w.Network.Listen(name, port)
	check(w.t, err)
	seen := &arrivals{}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			seen.add("connection")
			go func(conn net.Conn) {
				defer conn.Close()
				// Not io.Copy's splice, which would hold two more descriptors for each connection.
				_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, io.MultiReader(strings.NewReader(greeting), struct{ io.Reader }{conn}), make([]byte, 4096))
			}(conn)
		}
	}()
	return seen
}

func (a *arrivals) lack(t *testing.T, unwanted string) {
	t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.seen) == 0 || slices.Contains(a.seen, unwanted) {
		t.Fatalf("the server saw %q, and should have seen something, but not %q", a.seen, unwanted)
	}
}
