package e2e

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestABoundaryBindsAutoModeAndStopsWhatALiftLeavesOutside(t *testing.T) {
	w := newWorld(t)
	curl := need(t, "curl")
	const toOther = "host: other.example.net, port: 443"
	w.serve(api, nil)
	other := w.serve("other.example.net", nil)
	ceiling := w.write("ceiling.yaml", rules(curl, `host: "*.example.com", port: 443`)+
		"filesystem_policy: {include_workdir: true, read_only: [/bin, /tools]}\n")
	w.openshell("boundary", "get").exits(1).says("has no boundary")

	old := w.sandbox(rules(curl, toOther), "--name", "old")
	w.openshell("boundary", "set", "--global", "--policy", ceiling).fails().says("--yes")
	w.openshell("boundary", "set", "--policy", ceiling).ok().says("1 sandbox(es) are outside", "old", "other.example.net:443")
	old.curl("https://other.example.net/before").prints("hello")
	// What `get` prints, `set` takes back.
	printed := w.openshell("boundary", "get").ok().says("# Outside: default/old")
	var again struct {
		Scope   string
		Outside []struct{ Sandbox string }
	}
	check(t, json.Unmarshal([]byte(w.openshell("boundary", "set", "--policy", w.write("again.yaml", printed.stdout), "-o", "json").ok().stdout), &again))
	equal(t, again.Scope+" "+again.Outside[0].Sandbox, "workspace old")

	box := w.sandbox("", "--approval-mode", "auto")
	box.setPolicy(rules(curl, toOther)).exits(1).says("other.example.net:443", "boundary of workspace default")
	box.curl("https://other.example.net/auto").fails()
	box.rule("get").ok().says("boundary of workspace default")
	box.approve(box.pending()).fails().says("other.example.net:443")
	w.eventually("auto mode opens a host within the boundary", func() bool { return box.curl(apiURL).code == 0 })
	box.curl("https://other.example.net/auto").fails()

	w.openshell("policy", "set", "--global", "--yes", "--policy", w.write("closed.yaml", "version: 1\n")).ok()
	w.openshell("policy", "delete", "--global", "--yes").ok().says("all traffic of sandbox old is denied")
	w.eventually("the supervisor has stopped it", func() bool { return strings.Contains(old.logs().stdout, "FAIL_CLOSED") })
	old.curl("https://other.example.net/stopped").fails()
	w.openshell("boundary", "delete").ok().says("auto mode is on", "default/box")
	w.eventually("its traffic goes on", func() bool { return old.curl("https://other.example.net/after").code == 0 })
	other.are(t, "GET /before", "GET /after")
}

func TestRunKeepsToABoundary(t *testing.T) {
	w := newWorld(t)
	curl := need(t, "curl")
	w.serve(api, nil)
	w.openshell("boundary", "set", "--policy", w.write("ceiling.yaml", rules(anyBinary, "host: "+api+", port: 443, allow_encoded_slash: true"))).ok()
	run := func(args string) result { return w.host("mkdir -p project; cd project; openshell run " + args) }
	run("--allow "+api+":443 -- "+curl+" -sS "+apiURL).prints("hello").says("does without", "/dev/shm")
	run("-- sh -c 'echo kept > file; cat file'").prints("kept")
	run("--allow other.example.net -- true || echo refused").prints("refused").says("other.example.net", "boundary", "any program", "--allow opens").omits("does without")
}
