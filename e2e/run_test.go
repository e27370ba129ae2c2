package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestRunWorksOnTheLiveProjectAndLeavesNothing(t *testing.T) {
	w := newWorld(t)
	w.write("input", "hello")
	check(t, os.WriteFile(filepath.Join(w.Home, "secret"), nil, 0o644))
	got := w.openshell("run", "--env", "NAME=output", "--", "sh", "-c", `cp input $NAME; touch ~/.history; test ! -e ../secret && pwd`).prints(w.Project)
	got.require(got.stderr == "", "want a quiet run")
	w.host(`ls -A; cat output; find . ! -user $(id -u)`).prints("input\noutput\nhello")
	w.leavesNothing()
}

func TestRunListsDenialsWithTheFlagThatAllowsThem(t *testing.T) {
	w := newWorld(t)
	need(t, "curl")
	seen := w.serve(api, nil)
	script := []string{"--", "sh", "-c", "curl -sS -X POST " + apiURL + "/a%2Fb; curl -s https://other.example.com:8443; true"}
	w.openshell(append([]string{"run"}, script...)...).prints("").says("--allow "+api, "--allow other.example.com:8443")
	w.openshell(append([]string{"run", "--allow", api}, script...)...).prints("hello").says("--allow other.example.com:8443").omits(api)
	seen.are(t, "POST /a%2Fb")
}

func TestRunKeepsGitAndThePolicyReadOnly(t *testing.T) {
	w := newWorld(t)
	need(t, "git")
	w.write("config/policy.yaml", "version: 1\n")
	w.host("git init -q")
	w.openshell("run", "--policy", "config/policy.yaml", "--", need(t, "python3"), "-c", attempts+`
attempt("hook", lambda: open(".git/hooks/pre-commit", "w"))
attempt("git", lambda: os.rename(".git", "old"))
attempt("policy", lambda: open("config/policy.yaml", "a"))
attempt("unlink", lambda: os.unlink("config/policy.yaml"))
attempt("folder", lambda: os.rename("config", "old"))`).ok().says("folder E").omits(" ok")
	w.openshell("run", "--", "git", "status", "--short").prints("?? config/")
}

func TestRunLoadsNoPolicyUnasked(t *testing.T) {
	w := newWorld(t)
	seen := w.serve(api, nil)
	for _, name := range []string{"policy.yaml", "openshell.yaml", ".openshell/policy.yaml"} {
		w.write(name, rules(anyBinary, readAPI))
	}
	w.openshell("run", "--", need(t, "curl"), "-sS", apiURL).fails().says("403")
	seen.are(t)
}

func TestRunInTheHomeFolderNeedsAMount(t *testing.T) {
	w := newWorld(t)
	for _, dir := range []string{w.Home, "/"} {
		cmd := w.OpenShell(w.ctx, "run", "--", "true")
		cmd.Dir = dir
		w.finish(cmd).fails().says("--mount")
	}
	w.host("cd; openshell run --mount . -- ls").says("project")
}

func TestRunEndsWithItsClient(t *testing.T) {
	w := newWorld(t)
	command := w.start("run", "--", "sh", "-c", "trap '' HUP TERM; echo ready; sleep 1000")
	command.expect("ready")
	check(t, command.cmd.Process.Signal(syscall.SIGKILL))
	command.exits(-1)
	w.leavesNothing()
}

func TestRunOutlivesItsGateway(t *testing.T) {
	w := newWorld(t)
	check(t, syscall.Mkfifo(filepath.Join(w.Project, "go"), 0o666))
	command := w.start("run", "--", "sh", "-c", "echo before; cat go; exit 3")
	command.expect("before")
	w.killGateway()
	w.host("echo after >go")
	command.expect("after")
	command.exits(3)
	w.leavesNothing()
}
