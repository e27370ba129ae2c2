package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/openshell/openshell/e2e/internal/testnet"
	"github.com/openshell/openshell/policy"
)

func (w *world) runScript(script string, flags ...string) result {
	w.t.Helper()
	return w.openshell(append(append([]string{"run", "--fresh"}, flags...), "--", "sh", "-ec", script)...)
}

// learnedGrants returns each request that a file allows, as "program host request".
func (w *world) learnedGrants(file string) *arrivals {
	w.t.Helper()
	text, err := os.ReadFile(filepath.Join(w.Project, file))
	check(w.t, err)
	p, _, err := policy.Parse(file, text)
	check(w.t, err)
	grants := &arrivals{}
	for _, g := range p.Grants() {
		if g.Request != "" {
			grants.add(g.Binary + " " + g.Host + " " + g.Request)
		}
	}
	return grants
}

func TestLearnThenEnforceOnPipNpmAndGit(t *testing.T) {
	w := newWorld(t)
	index, files := w.servePip()
	registry, repository, elsewhere := w.serveNpm(), w.serveGit(), w.serve("elsewhere.example.com", nil)
	const work = pipInstall + "; " + npmInstall + "; " + gitClone + `; cat lib/demo.py tool/README; node -e 'require("@acme/demo")'`
	greetings := []string{"hello from demo", "hello from git", "hello from npm"}

	w.runScript(work, "--learn", "out.yaml").ok().says(greetings...).says("LEARNING", "wrote out.yaml").omits("DENIED", "INCOMPLETE", "note:")
	python, node := need(t, "python3"), need(t, "node")
	helper := need(t, "../lib/git-core/git-remote-https")
	w.learnedGrants("out.yaml").are(t,
		python+` files.pkg.example.com rest method="GET" path="/files/demo-*.whl"`,
		helper+` git.example.com rest method="GET" path="/acme/tool.git/info/refs"`,
		helper+` git.example.com rest method="POST" path="/acme/tool.git/git-upload-pack"`,
		node+` npm.example.com rest method="GET" path="/@acme%2Fdemo"`,
		node+` npm.example.com rest method="GET" path="/@acme/demo/-/demo-*.tgz"`,
		node+` npm.example.com rest method="GET" path="/greeting"`,
		node+` npm.example.com rest method="GET" path="/greeting/-/greeting-*.tgz"`,
		python+` pkg.example.com rest method="GET" path="/files/demo-*.whl"`,
		python+` pkg.example.com rest method="GET" path="/simple/demo/"`)
	w.openshell("policy", "lint", "out.yaml").ok().omits("warning")

	w.host("rm -rf lib node_modules package*.json tool")
	w.runScript(work, "--policy", "out.yaml").ok().says(greetings...).omits("DENIED", "LEARNING")

	// The very programs that were learned try what was not. A child is judged by its parent's rules.
	w.runScript(`set +e
		for url in `+pipIndex+`/simple/demo/ `+pipFiles+`/files/demo-1.0-py3-none-any.whl elsewhere.example.com/; do
			python3 -c 'import sys, urllib.request; urllib.request.urlopen(sys.argv[1], b"data")' https://$url 2>/dev/null
		done
		node -e 'child_process.spawnSync("curl", ["-d", "data", "https://`+npmRegistry+`/greeting"])'
		git -C tool push -q origin HEAD:refs/heads/new
		curl -s https://`+pipIndex+`/simple/demo/; true`, "--policy", "out.yaml").ok().says(
		"DENIED POST /simple/demo/ on "+pipIndex, "DENIED POST /files/demo-1.0-py3-none-any.whl on "+pipFiles, "DENIED POST /greeting on "+npmRegistry,
		"DENIED POST /acme/tool.git/git-receive-pack on "+gitHost, "DENIED elsewhere.example.com:443 by "+python, "DENIED "+pipIndex+":443 by "+need(t, "curl"))
	index.lack(t, "POST /simple/demo/")
	files.lack(t, "POST /files/demo-1.0-py3-none-any.whl")
	registry.lack(t, "POST /greeting")
	repository.lack(t, "POST /acme/tool.git/git-receive-pack")
	elsewhere.are(t)
}

func TestLearningAddsAScopedPackageToALearnedFile(t *testing.T) {
	w := newWorld(t)
	w.serveNpm()
	const get = "curl -fsS -o /dev/null https://" + npmRegistry
	w.runScript(get+"/greeting", "--learn", "out.yaml").ok()
	w.runScript(get+"/@acme%2fdemo", "--policy", "out.yaml", "--learn", "out.yaml").ok().omits("DENIED")
	w.runScript(get+"/greeting; "+get+"/@acme%2fdemo", "--policy", "out.yaml").ok().omits("DENIED")
}

func TestLearningLeavesTheFloorDeniesAndKeysAlone(t *testing.T) {
	w := newWorld(t)
	curl := need(t, "curl")
	w.Network.Point("inside.example.com", testnet.Private)
	w.Network.Point("link.example.com", testnet.LinkLocal)
	inside, link := w.serve("inside.example.com", nil), w.serve("link.example.com", nil)
	keyed, public, own := w.serveKeys(api), w.serveKeys("new.example.com"), w.serve("own.example.com", nil)
	w.provide(profile(inAuthorization, readAPI))
	w.write("p.yaml", "# Mine.\n"+rules(curl, "host: own.example.com, port: 443, protocol: rest, enforcement: enforce, access: read-only, deny_rules: [{method: POST, path: /admin}]"))

	w.runScript(`set +e; exec >/dev/null
		for url in inside.example.com link.example.com `+testnet.Private.String()+` `+api+`; do curl -s http://$url/; done
		`+callAPI+apiURL+`; `+callAPI+`-d x `+apiURL+`/write; `+callAPI+`https://new.example.com/key
		curl -s https://new.example.com/plain; curl -s -H 'X-HTTP-Method-Override: DELETE' https://own.example.com/override
		curl -s -d x https://own.example.com/admin; curl -s -d x https://own.example.com/notes`,
		"--provider", "api", "--policy", "p.yaml", "--learn", "p.yaml").ok().omits(markedKey, "changed during the run", "INCOMPLETE").
		says("DENIED inside.example.com:80", "DENIED link.example.com:80", "DENIED "+testnet.Private.String(), "DENIED "+api+":80",
			"DENIED POST /write", "DENIED GET /key", "DENIED GET /override", "DENIED POST /admin", "p.yaml.bak")
	inside.are(t)
	link.are(t)
	keyed.are(t, markedKey)
	public.are(t, "")
	own.are(t, "POST /notes")
	w.host("cat p.yaml").says("# Mine.", "/plain", "/notes").omits(api, "inside", "link", "/key", "/override", "filesystem_policy")
	w.host("cat p.yaml.bak").says("# Mine.").omits("learned_")
}

// startLearning returns a run that fetches each URL that it is sent and prints the status, and its sandbox.
func (w *world) startLearning() (*running, sandbox) {
	w.t.Helper()
	run := w.start("run", "--learn", "out.yaml", "--", need(w.t, "python3"), "-uc", `
import http.client, sys
conn = http.client.HTTPSConnection("`+api+`")
for path in sys.stdin:
    try:
        conn.request("GET", path.strip()); reply = conn.getresponse(); reply.read(); print(reply.status)
    except OSError:
        conn.close(); print("refused")`)
	run.send("/first")
	run.expect("200")
	var listed struct{ Sandboxes []struct{ Name string } }
	check(w.t, json.Unmarshal([]byte(w.openshell("sandbox", "list", "-o", "json").ok().stdout), &listed))
	return run, sandbox{w, listed.Sandboxes[0].Name}
}

func TestLearningIsSaidEverywhereAndSurvivesAnInterrupt(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	run, box := w.startLearning()
	for _, noun := range []string{"sandbox", "policy"} {
		w.openshell(noun, "get", box.name).ok().matches(`^ *Learning: +on`).says("warning: LEARNING")
		w.openshell(noun, "get", box.name, "-o", "json").ok().matches(`^ +"LEARNING: `)
	}
	w.eventually("the request is in the trail", func() bool { return strings.Contains(box.logs().stdout, "HTTP:GET") })
	box.logs().matches(`CONFIG:LEARNING \[HIGH\]`).matches(`NET:OPEN .*ALLOWED .*engine:learn\]`).matches(`HTTP:GET .*ALLOWED .*/first .*engine:l7-learn\]`)
	check(t, run.cmd.Process.Signal(syscall.SIGINT))
	run.exits(-1) // it ends by the signal, as its command did
	w.host("cat out.yaml").says("path: /first").omits("INCOMPLETE")
}

func TestLearningEndsAndIsRefusedUnderACeiling(t *testing.T) {
	for name, set := range map[string][]string{
		"global policy": {"policy", "set", "--global", "--yes"},
		"boundary":      {"boundary", "set", "--yes"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			seen := w.serve(api, nil)
			run, box := w.startLearning()
			ceiling := w.write("../ceiling.yaml", "version: 1\nfilesystem_policy: {include_workdir: true, read_only: [/], read_write: [/tmp, /dev, /var/tmp, /sandbox, "+w.Project+"]}\n")
			w.openshell(append(set, "--policy", ceiling)...).ok()
			w.eventually("learning has ended", func() bool {
				return !strings.Contains(w.openshell("sandbox", "get", box.name).ok().stdout, "Learning:")
			})
			for range 2 { // on the connection that was open, and on a new one
				run.send("/later")
				run.expect("refused")
			}
			w.eventually("the trail says so", func() bool { return strings.Contains(box.logs().stdout, "CONFIG:LEARNING_ENDED") })
			check(t, run.stdin.Close())
			run.exits(1)
			w.host("cat out.yaml").says("path: /first", "# INCOMPLETE: learning ended")
			seen.are(t, "GET /first")

			w.runScript("touch ran", "--learn", "other.yaml").exits(1).says("learn", name)
			w.host("ls").prints("out.yaml")
		})
	}
}

func TestLearningWebSocketsAndOtherProtocols(t *testing.T) {
	w := newWorld(t)
	seen := w.serve(api, func(rw http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(rw, r, nil); err == nil {
			_ = conn.Close(4321, "bye")
		}
	})
	w.serveEcho("db.example.com", 5432, "hello from db\n")
	const work = `/tools/probe websocket wss://` + api + `/live </dev/null || true
		python3 -c 'import socket; print(socket.create_connection(("db.example.com", 5432)).recv(99))'`
	tools := "--mount=" + toolsDir + ":/tools"
	w.runScript(work, tools, "--learn", "out.yaml").ok().says("hello from db", "may carry any message", "was not HTTP", "db.example.com port 5432, uninspected").omits("DENIED")
	w.runScript(work, tools, "--policy", "out.yaml").ok().says("hello from db").omits("DENIED")

	// The trail tells of such a connection only when it closes, which here is after the command has ended.
	const lingering = `python3 -uc 'import os, signal, socket
s = socket.create_connection(("db.example.com", 5432)); print(s.recv(99)); os.fork() or signal.pause()'`
	w.runScript(lingering, "--learn", "open.yaml").ok().says("hello from db", "port 5432, uninspected")
	seen.are(t, "GET /live", "GET /live")
}

func TestLearnedFileIsSafeFromTheCommand(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	w.host("echo precious >../precious; mkdir conf; echo old >conf/out.yaml; ln -s .. up")
	for path, cause := range map[string]string{"none/out.yaml": "no such file", "conf": "is a folder", "up/precious": "through the symlink"} {
		w.runScript("touch ran", "--learn", path).exits(1).says(cause, "Nothing has run")
	}
	w.runScript("touch ran", "--learn", "out.yaml", "--ask").exits(2).says("--ask")
	w.openshell("run", "--learn", "env", "touch", "ran").exits(2).says("needs a file")
	w.host("test ! -e ran")
	w.runScript("mistyped", "--learn", "conf/out.yaml").exits(127).says("left as it is")
	w.host("cat conf/*").prints("old")

	w.runScript("curl -s "+apiURL+"/seen; ln -sf "+w.Home+"/precious conf/out.yaml; exit 3", "--learn", "conf/out.yaml").exits(3).says("did not succeed", "out.yaml.changed")
	w.host("cat ../precious conf/out.yaml.bak; grep -o /seen conf/out.yaml").prints("precious\nold\n/seen")

	w.Env = append(w.Env, "TMPDIR="+w.Home)
	w.runScript("curl -s "+apiURL+"/again; mv conf moved; ln -s "+w.Home+" conf", "--learn", "conf/out.yaml").exits(1).says("moved or replaced")
	w.host("test ! -e ../out.yaml; ! grep -r /again moved; grep -o /again ../openshell-learned*/out.yaml").prints("/again")
}
