package e2e

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

// question returns the proposal for a host, once traffic waits for it.
func (s sandbox) question(host string) (found proposal) {
	s.t.Helper()
	s.eventually("traffic to "+host+" waits", func() bool {
		var listed struct {
			Proposals []struct {
				proposal
				WaitEnd int64 `json:"wait_ends_at_ms"`
			}
		}
		check(s.t, json.Unmarshal([]byte(s.rule("get", "-o", "json").ok().stdout), &listed))
		for _, p := range listed.Proposals {
			if p.WaitEnd != 0 && strings.Contains(string(p.Rule), `"`+host+`"`) {
				found = p.proposal
			}
		}
		return found.ID != ""
	})
	return found
}

// theRun returns the only sandbox, once there is one.
func (w *world) theRun() (box sandbox) {
	w.t.Helper()
	w.eventually("the run has its sandbox", func() bool {
		box = sandbox{w, strings.TrimSpace(w.openshell("sandbox", "list", "--names").ok().stdout)}
		return box.name != ""
	})
	return box
}

func (w *world) neverLookedUp(host string) {
	w.t.Helper()
	if slices.Contains(w.Network.Queries(), host) {
		w.t.Fatalf("%s was looked up", host)
	}
}

func TestPipUnderAskSucceedsAtItsFirstTryAcrossTwoApprovals(t *testing.T) {
	w := newWorld(t)
	index, files := w.servePip()
	const before = "# Reviewed by the team.\nversion: 1 # the only one\n"
	file := w.write("policy.yaml", before)
	win := w.window()
	// The wait for a reply is pip's own, and a loaded machine can take longer than its default.
	win.enter("openshell run --ask --policy policy.yaml -- sh -c '" + pipInstall + " -q --timeout 60 && ! echo >>policy.yaml'; echo status=$?")
	win.shows(`(?s)traffic is held.*Endpoints: ` + pipIndex + `:443 \[any request\].*python3.*Prover: no new findings.*\[y/s/n\] ?$`)
	w.neverLookedUp(pipIndex)
	win.enter("s")
	win.shows(`(?s)Saved.*Endpoints: ` + pipFiles + `:443.*\[y/s/n\] ?$`)
	w.neverLookedUp(pipFiles)
	files.are(t)
	win.enter("y")
	win.shows(`(?s)Read-only file system.*saved the rule allow_pkg_example_com_443 to policy.yaml\nstatus=0\noutside> ?$`)

	const wheel = "GET /files/demo-1.0-py3-none-any.whl"
	index.are(t, "GET /simple/demo/", wheel)
	files.are(t, wheel)
	w.host("test -f lib/demo.py")
	saved, err := os.ReadFile(file)
	check(t, err)
	result{t: t, stdout: string(saved)}.says(before, pipIndex).omits(pipFiles)
}

func TestPipUnansweredEndsInTheOrdinaryDenial(t *testing.T) {
	w := newWorld(t)
	index, _ := w.servePip()
	w.runs(pipInstall+" -v -v", "--ask-timeout", "2s").exits(1).
		says("403", "DENIED "+pipIndex+":443", "to allow it: --allow "+pipIndex).omits("times")
	index.are(t)
	w.neverLookedUp(pipIndex)
}

func TestRunAsksUntilSomeoneAnswers(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	curl := need(t, "curl") + " -sS "

	// It hides what follows, and has the terminal report, with its input left unread.
	w.write("try.sh", `printf '\033[8m\033[?1004h\033[c\033[6n'; `+curl+apiURL+`; `+curl+`http://`+api+`; `+curl+`http://`+api)
	win := w.window()
	win.enter("openshell run --ask -- sh try.sh")
	win.shows(`(?s)Endpoints: ` + api + `:443.*\[y/n\] ?$`)
	if _, question, _ := strings.Cut(win.tmux("capture-pane", "-p", "-e"), "openshell:"); strings.Contains(question, "\x1b[8m") {
		t.Errorf("the question is concealed: %q", question)
	}
	box := w.theRun()
	box.approve(box.question(api)).ok()
	win.shows(`(?s)answered elsewhere.*hello.*Endpoints: ` + api + `:80.*\[y/n\] ?$`)
	win.enter("n")
	win.shows(`(?s)Refused.*policy_denied.*policy_denied.*DENIED ` + api + `:80 .*2 times.*outside> ?$`)

	// Questions without end do not keep Ctrl-C from the command.
	win.enter("clear; openshell run --ask -- sh -c 'for i in 1 2 3; do " + curl + "https://h$i.example.com & done; wait'")
	win.shows(`\[y/n\] ?$`)
	win.press("C-c")
	win.shows(`(?s)Left open.*--chunk-id \w+`)
	w.eventually("Ctrl-C ends the run", func() bool {
		win.press("C-c")
		return strings.Contains(win.tmux("capture-pane", "-p"), "outside>")
	})
	if screen := win.tmux("capture-pane", "-p"); strings.Count(screen, "Left open") == 3 {
		t.Errorf("Ctrl-C went to every question:\n%s", screen)
	}
	w.eventually("the run is gone", func() bool { return strings.Contains(w.openshell("sandbox", "list").stdout, "No sandboxes") })

	// A job in the background asks once it is brought back.
	win.enter("clear; openshell run --ask -- " + curl + apiURL + " &")
	win.shows(`To refuse it`)
	win.enter("fg")
	win.shows(`\[y/n\] ?$`)
	win.enter("y")
	win.shows(`hello\noutside> ?$`)

	// Without a terminal it says what to type.
	run := w.OpenShell(w.ctx, "run", "--ask", "--", "sh", "-c", curl+apiURL+"; until test -e approved; do sleep 0.02; done")
	said, err := os.Create(w.Home + "/said")
	check(t, err)
	defer said.Close()
	run.Stdout, run.Stderr = said, said
	check(t, run.Start())
	w.eventually("it says how to answer", func() bool { return strings.Contains(w.host("cat ~/said").stdout, "To allow it") })
	w.host(`$(sed -n 's/.*To allow it: //p' ~/said); touch approved`)
	check(t, run.Wait())
	w.host("cat ~/said").says("hello")
}

func TestASandboxAsksItsReviewers(t *testing.T) {
	w := newWorld(t)
	seen, greeted := w.serve(api, nil), w.serveEcho("db.example.com", 5432, "ready\n")
	box := w.sandbox(rules(anyBinary, readAPI+", deny_rules: [{method: DELETE, path: /**}]"), "--ask-timeout", "3m")
	w.openshell("sandbox", "get", "box").matches(`Ask timeout: +3m0s`)
	box.curl("-X", "DELETE", apiURL+"/x").says("blocked by deny rule")

	// A request, across a restart of the gateway.
	post := w.start(box.execArgs("sh", "-c", "curl -sS -d x "+apiURL+"/up >reply 2>&1 </dev/null &")...)
	post.exits(0)
	box.question(api)
	box.rule("get").says("Waiting: traffic is held for this until")
	box.curl(apiURL + "/meanwhile").prints("hello")
	w.openshell("gateway", "stop").ok()
	box.approve(box.question(api)).ok()
	box.sh("until test -s reply; do sleep 0.02; done; cat reply").prints("hello")
	seen.are(t, "GET /meanwhile", "POST /up")
	box.logs().matches(`(?s)NET:OTHER .*waits up to 3m0s for approval: POST /up.*ALLOWED POST`).omits("DENIED POST")

	// A protocol in which the server speaks first, with its flag in view.
	client := w.start(box.execArgs(need(t, "python3"), "-c", `import socket; print(socket.create_connection(("db.example.com", 5432)).recv(5).decode())`)...)
	question := box.question("db.example.com")
	equal(t, question.summary(), "pending service_port")
	greeted.are(t)
	box.approve(question).ok()
	client.expect("ready")

	w.serve(pipIndex, nil)
	box.set("proposal_approval_mode", "auto")
	box.curl("https://" + pipIndex).prints("hello")

	w.openshell("sandbox", "create", "--ask-timeout", "2h").exits(2).says("between 1s and 1h")
}

func TestTheGoSDKAnswersQuestions(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	w.openshell("gateway", "start").ok()
	client, err := openshell.New("unix://" + w.State + "/gateway.sock")
	check(t, err)
	defer client.Close()
	_, err = client.CreateSandbox(w.ctx, openshell.SandboxOptions{AskTimeout: 2 * time.Hour})
	if err == nil || !strings.Contains(err.Error(), "between a second and an hour") {
		t.Fatalf("a wait of two hours gave %v", err)
	}
	made, err := client.CreateSandbox(w.ctx, openshell.SandboxOptions{Name: "box", AskTimeout: 3 * time.Minute})
	check(t, err)
	reviewed := make(chan error, 1)
	go func() {
		reviewed <- made.Review(w.ctx, func(_ context.Context, p *gatewayv1.Proposal) (decision openshell.Decision, _ error) {
			if p.GetWaitEndTime() != nil {
				decision = openshell.Approval()
			}
			return decision, nil
		})
	}()
	sandbox{w, "box"}.curl(apiURL).prints("hello")
	w.openshell("sandbox", "delete", "box").ok()
	check(t, <-reviewed)
}

func TestAskingUnderABoundary(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	w.serve(pipFiles, nil)
	ceiling := rules(anyBinary, "host: "+api+", port: 443", `host: "*.`+pipIndex+`", port: 443`) + "filesystem_policy: {read_only: [/], read_write: [/tmp, /dev, /var/tmp, /home, /sandbox], include_workdir: true}\n"
	w.openshell("boundary", "set", "--global", "--yes", "--policy", w.write("ceiling.yaml", ceiling)).ok()
	w.write("policy.yaml", "version: 1\n")
	win := w.window()
	win.enter("openshell run --ask --policy policy.yaml -- curl -sS https://other.example.org " + apiURL + " https://" + pipFiles)
	for _, host := range []string{api, pipFiles} {
		win.shows(`(?s)Endpoints: ` + host + `.*\[y/s/n\] ?$`)
		win.enter("s")
	}
	win.shows(`(?s)not saved to policy.yaml.*"endpoints".*not asked, since nobody could approve it.*outside> ?$`, "-J")
	w.host("cat policy.yaml").says(api).omits(pipFiles)
	w.runs("curl -sS "+apiURL, "--policy", "policy.yaml").prints("hello")
}

func TestARunSaysWhatAnExpiryCutOff(t *testing.T) {
	w := newWorld(t)
	w.serveEcho("db.example.com", 5432, "ready\n")
	w.openshell("settings", "set", "--global", "--yes", "--key", "approval_default_ttl", "--value", "1h").ok()
	w.write("stay.py", `import socket
s = socket.create_connection(("db.example.com", 5432))
while said := s.recv(9): print(said.decode(), flush=True)`)
	win := w.window()
	win.enter("openshell run --ask -- " + need(t, "python3") + " stay.py")
	win.shows(`\[y/n\] ?$`)
	box := w.theRun()
	question := box.question("db.example.com")
	win.enter("y")
	win.shows(`(?s)Allowed for this run; until .*ready`)
	box.rule("approve", "--chunk-id", question.ID, "--ttl", "1s") // the run may be gone before it has heard back
	win.shows(`(?s)CUT OFF db.example.com:5432.*approval expired.*outside> ?$`)
}
