package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"strings"
	"syscall"
	"testing"
)

func TestExecOutlivesItsGateway(t *testing.T) {
	w := newWorld(t)
	box := w.sandbox("")
	input := make([]byte, 16<<20)
	rand.Read(input)
	cmd := w.OpenShell(w.ctx, box.execArgs("sh", "-c", "echo ran >>runs; tee /proc/self/fd/2; exit 7")...)
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &stderr
	output, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	// Each blow falls while input and output are under way, and the CLI's reader is stuck.
	for _, blow := range []func(){w.killGateway, func() { w.openshell("gateway", "stop").ok() }, w.killGateway} {
		if _, err := io.CopyN(&stdout, output, 3<<20); err != nil {
			break
		}
		blow()
	}
	_, err = io.Copy(&stdout, output)
	check(t, err)
	_ = cmd.Wait()
	if code := cmd.ProcessState.ExitCode(); code != 7 || !bytes.Equal(stdout.Bytes(), input) || !bytes.Equal(stderr.Bytes(), input) {
		t.Fatalf("exit code %d, with %d and %d of %d bytes; stderr ends in %q", code, stdout.Len(), stderr.Len(), len(input), stderr.Bytes()[max(0, stderr.Len()-200):])
	}
	box.sh("cat runs").prints("ran")
	box.logs().says("PROC:OPEN")
}

type execRecord struct {
	ExitCode *int `json:"exit_code"`
	HungUp   bool `json:"hung_up"`
}

func (s sandbox) awaitExec(id string) (record execRecord) {
	s.t.Helper()
	s.eventually(id+" has ended", func() bool {
		check(s.t, json.Unmarshal([]byte(s.openshell("sandbox", "exec-status", s.name, "--id", id, "-o", "json").ok().stdout), &record))
		return record.ExitCode != nil
	})
	return record
}

func TestExecByID(t *testing.T) {
	w := newWorld(t)
	box := w.sandbox("")

	id := strings.TrimSpace(w.openshell("sandbox", "exec", "box", "--detach", "--", "sh", "-c", "until [ -e go ]; do sleep 0.01; done; echo one two; exit 4").ok().stdout)
	w.openshell("sandbox", "exec-status", "box", "--id", id).ok().says("running")
	box.sh("touch go").ok()
	if record := box.awaitExec(id); *record.ExitCode != 4 {
		t.Errorf("the exit code is %d", *record.ExitCode)
	}
	w.openshell("sandbox", "exec-attach", "box", "--id", id, "--offset", "4").exits(4).says("two").omits("one")
	w.openshell("sandbox", "exec-status", "box", "--id", "absent").exits(1).says("no command")

	// The second try takes over, and sends only the input that is new.
	args := []string{"sandbox", "exec", "box", "--id", "once", "--", "cat"}
	first := w.start(args...)
	first.send("one")
	first.expect("one")
	w.host(`printf 'one\ntwo\n' | openshell ` + strings.Join(args, " ")).prints("one\ntwo")
	first.exits(1)

	killed := w.start("sandbox", "exec", "box", "--id", "killed", "--timeout", "50", "--", "sh", "-c", "echo ready; exec sleep 1000")
	killed.expect("ready")
	check(t, killed.cmd.Process.Signal(syscall.SIGKILL))
	// Its timeout comes before the end of any wait for its client.
	if record := box.awaitExec("killed"); *record.ExitCode != 129 || !record.HungUp {
		t.Errorf("the exit code is %d", *record.ExitCode)
	}
}
