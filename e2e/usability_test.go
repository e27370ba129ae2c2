package e2e

import (
	"strings"
	"testing"
)

func TestRunKeepsSubmodulesGitReadOnly(t *testing.T) {
	w := newWorld(t)
	w.host(need(t, "git") + ` init -q .
		git init -q lib/a; git init -q lib/a/b
		git config -f .gitmodules submodule.a.path lib/a; git config -f lib/a/.gitmodules submodule.b.path b`)
	w.openshell("run", "--", "sh", "-c", `exec 2>/dev/null
		for f in .gitmodules lib/a/.git/config lib/a/b/.git/config lib/a/b/source; do echo >>$f && echo wrote $f; done
		for f in lib lib/a lib/a/.git lib/a/b/.git; do mv $f $f.old && echo moved $f; done; true`).
		prints("wrote lib/a/b/source")
}

func TestRunTakesNinetySubmodules(t *testing.T) {
	w := newWorld(t)
	w.host(`mkdir .git; for i in $(seq 90); do mkdir -p lib/$i/.git; echo "path = lib/$i"; done >.gitmodules`)
	w.openshell("run", "--", "touch", "lib/90/.git/config").exits(1).says("Read-only file system")
}

func TestWaitingForAnUnchangedPolicyOutlastsAGlobalOne(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	w.openshell("gateway", "start", "--config-delivery-mode", "poll", "--poll-interval", "1s").ok()
	box := w.sandbox("version: 1\n")
	w.openshell("policy", "set", "--global", "--yes", "--policy", w.write("g.yaml", rules(anyBinary, readAPI))).ok()
	w.eventually("the global policy is in force", func() bool { return box.curl(apiURL).code == 0 })
	w.openshell("policy", "delete", "--global", "--yes").ok()
	box.setPolicy("version: 1\n").ok().says("unchanged", "loaded")
	box.curl(apiURL).fails()
}

func TestFileRulesThatOutliveAGlobalPolicyAreWarnedOf(t *testing.T) {
	w := newWorld(t)
	const files = "version: 1\nfilesystem_policy: {read_only: [/usr, /bin, /lib, /etc], read_write: [/dev/null"
	w.openshell("policy", "set", "--global", "--yes", "--policy", w.write("g.yaml", files+", /var/tmp]}")).ok()
	w.sandbox(files + "]}")
	w.openshell("policy", "delete", "--global", "--yes").ok().says("stop and start them: box")
	for _, command := range [][]string{{"policy", "get", "box", "--full"}, {"sandbox", "get", "box"}, {"sandbox", "get", "box", "--policy-only"}} {
		w.openshell(command...).ok().says("it can still write /var/tmp; to apply")
	}
}

func TestStopGivesAProgramThatHandlesOnlyTermItsGrace(t *testing.T) {
	w := newWorld(t)
	box := w.sandbox("", "--", "sh", "-c", "trap 'sleep 0.2; touch saved; exit' TERM; touch ready; sleep 1000 & wait")
	shell := w.start("sandbox", "exec", "box", "--tty", "--no-login-shell", "--", "sh", "-c", "trap '' TERM; trap 'touch hung-up; exit' HUP; echo ready; read line")
	shell.expect("ready")
	w.eventually("the trap is set", func() bool { return box.sh("test -e ready").code == 0 })
	w.openshell("sandbox", "stop", "box").ok()
	w.openshell("sandbox", "start", "box").ok()
	box.sh("ls saved hung-up").ok()
}

func TestRunListsAllowedHostsThatFailed(t *testing.T) {
	w := newWorld(t)
	w.openshell("run", "--allow", "absent.example.com", "--", need(t, "curl"), "-s", "https://absent.example.com").fails().
		says("FAILED absent.example.com:443 by /usr/bin/curl", "the cause: ").omits("DENIED")
}

func TestCtrlCStopsAShellsLoop(t *testing.T) {
	w := newWorld(t)
	w.sandbox("")
	term := w.terminal()
	for _, command := range []string{"run", "run --no-tty", "sandbox exec box", "sandbox create --no-keep"} {
		script := w.write("loop", "for i in 1 2; do openshell "+command+" -- sh -c 'echo started=$0-$1; exec sleep 1000' $i $1; done\n")
		for _, shell := range []string{"bash", "source"} {
			// The round before, with the other shell, may still be on the screen.
			term.enter("clear; "+shell+" "+script+" "+shell, "started=1-"+shell)
			term.press("C-c")
			term.await("host>")
			term.enter("echo status=$?", "status=130")
		}
	}
	w.openshell("sandbox", "list", "--names").prints("box")
}

func TestAMainProcessThatCannotBeLaunchedFailsTheCommand(t *testing.T) {
	w := newWorld(t)
	const cause = "could not be launched: nope: command not found"
	w.openshell("sandbox", "create", "--name", "box", "--detach", "--", "nope").exits(1).says(cause).omits("Created")
	w.openshell("sandbox", "start", "box").exits(1).says(cause).omits("Started")
	w.openshell("sandbox", "get", "box").ok().says("Phase: Error", "Exit code: 127", cause)
	w.openshell("logs", "box").ok().says(cause)
	w.openshell("sandbox", "create", "--no-keep", "--detach", "--", "nope").exits(1).says(cause)
	w.openshell("sandbox", "list", "--names").prints("box")
	w.openshell("sandbox", "create", "--detach", "--", "sh", "-c", "exit 127").ok()
}

func TestErrorsCanBeRedirectedOnATerminal(t *testing.T) {
	w := newWorld(t)
	w.terminal().enter("openshell run -- sh -c 'echo oops >&2' 2>err.txt; echo got=$(cat err.txt)", "got=oops")
}

// limited creates a sandbox with a limit, or reports false if this machine refuses that limit by name.
func (w *world) limited(flag, value string) (sandbox, bool) {
	w.t.Helper()
	created := w.openshell("sandbox", "create", "--detach", "--name", "box", flag, value)
	if strings.Contains(created.stderr, flag) {
		w.t.Log(created.exits(1).stderr)
		return sandbox{}, false
	}
	created.ok()
	return sandbox{w, "box"}, true
}

func TestAKillByTheMemoryLimitIsExplained(t *testing.T) {
	w := newWorld(t)
	const greedy = "b'x' * (256 << 20)"
	w.openshell("run", "--", "sh", "-c", "kill -9 $$").exits(137).omits("--memory")
	box, enforced := w.limited("--memory", "64Mi")
	if !enforced {
		return
	}
	box.python(greedy).exits(137).says("64 MiB", "--memory")
	w.openshell("run", "--memory", "64Mi", "--", need(t, "python3"), "-c", greedy).exits(137).says("--memory")
}

func TestExecAtTheLimitOnProcessesDoesNotCrash(t *testing.T) {
	box, enforced := newWorld(t).limited("--pids-limit", "16")
	if !enforced {
		return
	}
	box.python(`
import os
try:
    while os.fork(): pass
    os.closerange(0, 3); os.execvp("sleep", ["sleep", "1000"])
except BlockingIOError: print("full")`).prints("full")
	box.exec("echo", "alive").prints("alive")
	box.sh("for i in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16; do sleep 1000 & done").fails().says("fork").omits("goroutine", "runtime")
}

func TestRunWarnsIfThePolicyFileChanged(t *testing.T) {
	w := newWorld(t)
	w.write("p.yaml", "version: 1\n")
	w.openshell("run", "--policy", "p.yaml", "--", "true").ok().omits("changed")
	w.host(`openshell run --policy p.yaml -- sh -c 'echo ready; until [ -e go ]; do sleep 0.02; done' |
		{ read line; echo 'version: 1 # new' >q.yaml; mv q.yaml p.yaml; touch go; }`).says("p.yaml changed during the run")
}

func TestRunNamesAMissingInterpreter(t *testing.T) {
	w := newWorld(t)
	w.host(`mkdir -p v/bin ~/tools/py/bin; cp /bin/sh ~/tools/py/bin/python; ln -s ~/tools/py/bin/python v/bin/
		printf '#!%s/v/bin/python\necho ran\n' "$PWD" >v/bin/pip; printf '#!/bin/sh\r\n' >dos; chmod +x v/bin/pip dos`)
	installation := w.Home + "/tools/py"
	w.openshell("run", "--", "v/bin/pip").exits(127).says("interpreter " + installation + "/bin/python; add --mount " + installation + "\n").omits("PATH")
	w.openshell("run", "--mount", installation, "--", "v/bin/pip").prints("ran")
	w.openshell("run", "--", "./dos").exits(127).says("CRLF").omits("PATH")
}

func TestRunBlamesNoMountThatWasNotGiven(t *testing.T) {
	newWorld(t).host("cd /etc; ! openshell run -- true").says("cannot show /etc").omits("--mount /etc")
}
