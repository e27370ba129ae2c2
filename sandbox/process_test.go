package sandbox_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/sandbox/internal/rig"
)

func TestExitCodesAndStreams(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	v.Bash(`echo 'echo no interpreter line' >plain; echo '#!/missing' >broken; chmod +x plain broken; touch data; mkdir sub`)
	argv := func(argv ...string) *processv1.Command { return &processv1.Command{Argv: argv} }
	for _, c := range []struct {
		command        *processv1.Command
		code           int32
		launched       bool
		stdout, stderr string
	}{
		{rig.Shell(`echo out; echo err >/dev/stderr; exit 3`), 3, true, "out\n", "err\n"},
		{rig.Shell(`kill $$`), 143, true, "", ""},
		{argv("printf", "[%s]", "", "a b", "$HOME", ""), 0, true, "[][a b][$HOME][]", ""},
		{argv("./plain"), 0, true, "no interpreter line\n", ""},
		{argv("nothing\x1b"), 127, false, "", `nothing\u{1b}: command not found`},
		{argv(""), 127, false, "", "command not found"},
		{argv("./broken"), 127, false, "", "interpreter of ./broken"},
		{argv("./data"), 126, false, "", "./data: permission denied"},
		{argv("true", strings.Repeat("x", 1<<20)), 126, false, "", "argument list too long"},
		{&processv1.Command{Argv: []string{"pwd"}, Workdir: "sub"}, 0, true, "/home/sub\n", ""},
		{&processv1.Command{Argv: []string{"pwd"}, Workdir: "/missing"}, 126, false, "", "working directory /missing"},
		{&processv1.Command{Argv: []string{"nothing"}, LoginShell: true}, 127, true, "", "nothing"},
		{&processv1.Command{Argv: []string{"printenv", "PROFILE", "PATH"}, LoginShell: true, Env: map[string]string{"PATH": "/a b:/usr/bin"}}, 0, true, "read\n/a b:/usr/bin\n", ""},
	} {
		p := v.Exec(c.command)
		equal(t, p.Wait().GetCode(), c.code)
		equal(t, p.Started.GetPid() != 0, c.launched)
		equal(t, p.Stdout.String(), c.stdout)
		contains(t, p.Stderr.String(), c.stderr)
	}
}

func TestBadFramesAreRefused(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	for cause, command := range map[string]*processv1.Command{
		"NUL":      {Argv: []string{"echo", "a\x00b"}},
		`"A=B"`:    {Env: map[string]string{"A=B": "c"}},
		"negative": {Timeout: durationpb.New(-time.Second)},
	} {
		_, err := v.Open(&processv1.Input{Frame: &processv1.Input_Start{Start: command}})
		refusal(t, err, codes.InvalidArgument, cause)
	}
	_, err := v.Open(&processv1.Input{})
	refusal(t, err, codes.InvalidArgument, "first frame")
	for cause, input := range map[string]*processv1.Input{
		"signal number": {Frame: &processv1.Input_Signal{Signal: 65}},
		"at most 65536": {Frame: &processv1.Input_Stdin{Stdin: make([]byte, 65537)}},
		"may follow":    {Frame: &processv1.Input_Attach{}},
	} {
		p := v.Exec(rig.Shell("read"))
		p.Send(input)
		_, err := p.Stream.Recv()
		refusal(t, err, codes.InvalidArgument, cause)
	}
}

func TestInputWindow(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	const frame, window, total = 64 << 10, 1 << 20, 8 << 20
	p := v.Exec(rig.Shell("cat"))
	for sent := uint64(0); sent < total; sent += frame {
		p.Until(func() bool { return sent+frame-p.Taken <= window })
		p.Type(strings.Repeat("x", frame))
	}
	p.CloseStdin()
	p.Wait()
	equal(t, p.Stdout.Len(), total)
	equal(t, p.Taken, total)

	deaf := v.Exec(rig.Shell("sleep 1000"))
	for range window / frame {
		deaf.Type(strings.Repeat("x", frame))
	}
	deaf.Signal(int32(unix.SIGINT))
	equal(t, deaf.Wait().GetCode(), 130)
}

func TestTerminal(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	p := v.Exec(&processv1.Command{
		Terminal: &processv1.Terminal{Size: &processv1.WindowSize{Rows: 30, Columns: 100}}, Env: map[string]string{"PATH": "/given:/usr/bin"},
	})
	equal(t, p.Started.GetTerminal(), true)
	p.Type("echo $TERM $PROFILE $PATH $(stty size)\n")
	p.Expect("xterm-256color read /given:/usr/bin 30 100")
	p.Send(&processv1.Input{Frame: &processv1.Input_Resize{Resize: &processv1.WindowSize{Rows: 40, Columns: 120}}})
	p.Type("sh -c 'stty size; exec sleep 1000'\n")
	p.Expect("40 120")
	p.Signal(int32(unix.SIGTERM))
	p.Type("exit $?\n")
	equal(t, p.Wait().GetCode(), 143)

	counter := v.Exec(&processv1.Command{Argv: []string{"wc", "-c"}, Terminal: &processv1.Terminal{}})
	counter.Type("abc")
	counter.CloseStdin()
	counter.Wait()
	equal(t, counter.Stdout.String(), "abc3\r\n")
}

func TestTimeoutKillsTheGroup(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	command := rig.Shell(`trap '' TERM HUP; sleep 1000 & wait`)
	command.Timeout = durationpb.New(300 * time.Millisecond)
	exit := v.Exec(command).Wait()
	equal(t, exit.GetCode(), 124)
	equal(t, exit.GetTimedOut(), true)
	rig.Until(t, "the orphan is killed and reaped", func() bool { return len(states(v)) == 1 })
}

func TestBrokenStreamHangsUp(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	p := v.Exec(rig.Shell(`trap 'echo >/shared/hup; exit' HUP; yes & wait`))
	p.Expect("y")
	p.Drop()
	awaitFile(t, v.Sandbox, "hup")
	rig.Until(t, "only the main process is left", func() bool { return len(states(v)) == 1 })
}

func TestBackgroundProcessOutlivesItsCommand(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	p := v.Exec(rig.Shell(`mkfifo go; (read <go; head -c 1000000 /usr/bin/bash && ` + bashConnects + ` && echo >/shared/done) & seq 200000`))
	equal(t, p.Wait().GetOutputLost(), false)
	equal(t, strings.Count(p.Stdout.String(), "\n"), 200000)
	v.Bash(`echo >go`)
	awaitFile(t, v.Sandbox, "done")

	chatty := v.Exec(rig.Shell(`yes >&2 & echo own`))
	equal(t, chatty.Wait().GetCode(), 0)
	equal(t, chatty.Stdout.String(), "own\n")
}

func withMain(script string, await, end bool) *runtimev1.Setup {
	setup := usualSetup()
	setup.Workload.Main, setup.Workload.AwaitClient, setup.Workload.EndWithoutClient = rig.Shell(script), await, end
	return setup
}

func TestMainReplaysItsLastMebibyte(t *testing.T) {
	v := rig.Must(rig.Boot(t, rig.Options{}).Attach(withMain(`seq 1000000; exit 7`, false, false)))(t)
	equal(t, rig.Receive(t, v.MainExit).GetCode(), 7)
	var all strings.Builder
	for i := range 1000000 {
		fmt.Fprintln(&all, i+1)
	}
	for asked, start := range map[int]int{0: all.Len() - 1<<20, all.Len() - 10: all.Len() - 10, 1 << 40: all.Len()} {
		p := v.Join(uint64(asked))
		equal(t, p.Wait().GetCode(), 7)
		equal(t, p.Started.GetOffset(), uint64(start))
		equal(t, p.Stdout.String() == all.String()[start:], true)
	}
	equal(t, rig.Receive(t, rig.Must(v.Attach(usualSetup()))(t).MainExit).GetCode(), 7)
}

func TestOneClientOwnsMain(t *testing.T) {
	v := rig.Must(rig.Boot(t, rig.Options{}).Attach(withMain(`head -n2 | cat; read; seq 4000000`, false, false)))(t)
	first, onlooker := v.Join(0), v.Join(0)
	equal(t, first.Started.GetReadOnly(), false)
	equal(t, onlooker.Started.GetReadOnly(), true)
	onlooker.Signal(int32(unix.SIGKILL))
	onlooker.CloseStdin()
	onlooker.Type("ignored\n")
	onlooker.Until(func() bool { return onlooker.Taken == 8 })
	first.Type("one\n")
	first.Until(func() bool { return first.Taken == 4 })
	first.Drop()

	var second *rig.Process
	rig.Until(t, "the input is free", func() bool {
		if second = v.Join(0); second.Started.GetReadOnly() {
			second.Drop()
		}
		return !second.Started.GetReadOnly()
	})
	second.Type("two\n")
	second.Expect("one\ntwo\n")
	second.Type("\n")
	// The onlooker reads nothing meanwhile, and is overrun.
	equal(t, second.Wait().GetOutputLost(), false)
	equal(t, strings.Count(second.Stdout.String(), "\n"), 4000002)
	equal(t, second.Taken, 5)
	equal(t, onlooker.Wait().GetOutputLost(), true)
	equal(t, rig.Receive(t, v.MainExit).GetCode(), 0)
}

func TestDefaultMainIsAShellOnATerminal(t *testing.T) {
	workload := rig.Workload()
	workload.Main = nil
	p := rig.Start(t, workload).Join(0)
	p.Type("shopt -q login_shell && test -t 0 && exit 9\n")
	equal(t, p.Wait().GetCode(), 9)
}

func TestAwaitedMainWaitsForItsClient(t *testing.T) {
	v := rig.Must(rig.Boot(t, rig.Options{}).Attach(withMain(`echo first; until [ -e /shared/go ]; do sleep 0.01; done; seq 1000000`, true, false)))(t)
	v.Run("true")
	equal(t, rig.Receive(t, v.Changes).GetName(), "true")
	first := v.Join(0)
	first.Expect("first\n")
	first.Drop()
	v.Bash(`touch /shared/go`)
	rig.Until(t, "the output is held up", func() bool { return states(v)["seq"] == "S" })
	second := v.Join(6)
	second.Wait()
	equal(t, second.Started.GetOffset(), 6)
	equal(t, strings.Count(second.Stdout.String(), "\n"), 1000000)
}

func TestAwaitedMainWithoutClient(t *testing.T) {
	start := func(script string, end bool) *rig.Supervisor {
		return rig.Must(rig.Boot(t, rig.Options{Impatient: true}).Attach(withMain(script, true, end)))(t)
	}
	detached, neverStarted, abandoned := start(`seq 1000000; exit 5`, false), start(`exit 5`, true), start(`trap '' HUP; echo ready; yes`, true)
	p := abandoned.Join(0)
	p.Expect("ready")
	p.Drop()
	equal(t, rig.Receive(t, detached.MainExit).GetCode(), 5)
	equal(t, rig.Receive(t, neverStarted.MainExit).GetCode(), 129)
	equal(t, rig.Receive(t, abandoned.MainExit).GetCode(), 137)
}

func TestAttachmentsAreBounded(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	for range 32 {
		v.Join(0)
	}
	_, err := v.Open(&processv1.Input{Frame: &processv1.Input_Attach{}})
	refusal(t, err, codes.ResourceExhausted, "32 clients")
}
