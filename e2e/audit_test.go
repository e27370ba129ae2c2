package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/ocsf/ocsf-toolkit/eventschema"
	"github.com/ocsf/ocsf-toolkit/jsonio"
)

func (w *world) export(args ...string) result {
	w.t.Helper()
	return w.openshell(append([]string{"audit", "export"}, args...)...).ok()
}

// fields returns, for each exported event, the values at some dotted paths.
func (r result) fields(paths ...string) (events []string) {
	for line := range strings.Lines(r.stdout) {
		var event any
		check(r.t, json.Unmarshal([]byte(line), &event))
		var values []string
		for _, path := range paths {
			value := event
			for key := range strings.SplitSeq(path, ".") {
				inside, _ := value.(map[string]any)
				value = inside[key]
			}
			values = append(values, fmt.Sprint(value))
		}
		events = append(events, strings.Join(values, " "))
	}
	return events
}

// daemon runs a program until it is killed or the test ends, and returns once it has printed a line with ready.
func (w *world) daemon(ready, program string, args ...string) (cmd *exec.Cmd, kill func()) {
	w.t.Helper()
	cmd = w.Command(w.ctx, program, args...)
	output, err := cmd.StdoutPipe()
	check(w.t, err)
	cmd.Stderr = cmd.Stdout
	check(w.t, cmd.Start())
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	w.t.Cleanup(kill)
	said := ""
	for lines := bufio.NewScanner(output); !strings.Contains(said, ready); said += lines.Text() + "\n" {
		if !lines.Scan() {
			w.t.Fatalf("%s ended:\n%s", program, said)
		}
	}
	go func() { _, _ = io.Copy(io.Discard, output) }()
	return cmd, kill
}

// auditApart may be called again, after kill.
func (w *world) auditApart() (kill func()) {
	w.Env = append(w.Env, "OPENSHELL_AUDIT_ADDRESS=unix:"+w.Home+"/audit/audit.sock")
	_, kill = w.daemon("OPENSHELL_AUDIT_ADDRESS=", w.Bin+"/openshell-audit", "--dir", w.Home+"/audit")
	return kill
}

func (w *world) awaitAudit() {
	w.eventually("the audit service is back", func() bool { return w.openshell("audit", "status").code == 0 })
}

func TestOneRecordSaysWhatWentWhereAndWhoAllowedIt(t *testing.T) {
	w := newWorld(t)
	w.serveKeys(api)
	w.serveEcho("db.example.com", 5432, "hi")
	w.serve("new.example.com", nil)
	w.serve("docs.example.com", func(rw http.ResponseWriter, _ *http.Request) { _, _ = rw.Write(make([]byte, 70_000)) })
	w.provide(profile(inAuthorization, writeAPI))
	box := w.sandbox(rules(anyBinary, "host: db.example.com, port: 5432, protocol: tcp", strings.Replace(readAPI, api, "docs.example.com", 1)), "--provider", "api", "--label", "team=red")
	box.sh("head -c 50000 /dev/urandom | " + callAPI + "--data-binary @- " + apiURL + "/up?private=1; curl -so /dev/null https://docs.example.com/big").ok()
	box.python(`import socket; s = socket.create_connection(("db.example.com", 5432)); s.sendall(b"12345"); s.shutdown(1); s.makefile().read()`).ok()
	box.set("proposal_approval_mode", "auto")
	w.eventually("auto mode has approved", func() bool { return box.curl("https://new.example.com").code == 0 })
	w.openshell("sandbox", "delete", "box").ok()
	w.openshell("gateway", "stop").ok()

	me := w.export("--class", "auth").fields("user.name")[0]
	record := func(class, host string, paths ...string) string {
		t.Helper()
		all := w.export("box", "--class", class, "--host", host, "--verdict", "allowed").omits(markedKey, "private=1").fields(paths...)
		return all[len(all)-1]
	}
	equal(t, record("http", api, "metadata.tenant_uid", "actor.user.name", "device.container.labels", "actor.process.name", "dst_endpoint.ip", "unmapped.providers",
		"http_response.code", "policy.version", "unmapped.grant.origin", "unmapped.grant.author"),
		fmt.Sprint("default ", me, " [team=red] /usr/bin/curl ", w.Network.Address(api), " [api] 200 1 profile ", me))
	result{t: t, stdout: record("http", api, "traffic.bytes_out")}.matches(`^50\d{3}$`)
	result{t: t, stdout: record("http", "docs.example.com", "traffic.bytes_in", "unmapped.grant")}.matches(`^70\d{3} .*author:` + me + ` .*origin:user request:rest method="GET"`)
	equal(t, record("net", "db.example.com", "activity_name", "traffic.bytes_out", "traffic.bytes_in", "dst_endpoint.ip", "unmapped.grant.author"),
		fmt.Sprint("Close 5 7 ", w.Network.Address("db.example.com"), " ", me))
	equal(t, record("net", "new.example.com", "activity_name", "unmapped.grant.origin", "unmapped.grant.author", "policy.version"), "Close approval auto mode 2")
	equal(t, len(w.export("--actor", "auto mode", "--class", "net").fields()), 2)
	w.export("--class", "finding").prints("")
	equal(t, record("http", w.Network.Address(api).String(), "dst_endpoint.domain"), api)
	changes := result{t: t, stdout: strings.Join(w.export("--class", "config").fields("state", "unmapped.changes"), "\n")}
	changes.matches(`PROFILE_IMPORTED .*endpoints = .*"` + api).matches(`SUBMITTED .*network_policies\.\w+ = .*"db.example.com"`).matches(`APPROVED \[network_policies\.\w+ = .*"new.example.com"`)
	w.openshell("audit", "export", "--since", "1h", "--until", "2h").exits(2).says("swap them")
	box.logs().says("HTTP:POST", "NET:CLOSE", "[sent:5 received:7]", "LIFECYCLE:REMOVE")
	w.openshell("logs", "never").exits(1).says("not found")
}

func TestEveryKindOfEventIsValidOCSF(t *testing.T) {
	w := newWorld(t)
	w.serveKeys(api)
	w.serve("other.example.com", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	w.serveEcho("db.example.com", 5432, "hi")
	w.provide(profile(inAuthorization, readAPI))
	box := w.sandbox(rules(anyBinary, "host: other.example.com, port: 443, protocol: rest, enforcement: audit, access: read-only", "host: absent.example.com, port: 443", "host: db.example.com, port: 5432, protocol: tcp")+
		"filesystem_policy: {read_only: [/usr, /lib, /etc, /proc, /absent]}\n", "--provider", "api")
	box.sh(`set +e; ` + callAPI + apiURL + `; ` + callAPI + `https://other.example.com; curl -X PURGE ` + apiURL + `; curl -H 'Host: x' ` + apiURL + `
		curl -m 1.5 -d x https://other.example.com; curl https://absent.example.com; curl https://denied.example.com; curl --noproxy '*' -m 0.2 telnet://db.example.com:5432`)
	box.approve(box.proposals()[0])
	box.exec("env", "-C", "/tmp", "python3", "-c", `import shutil, subprocess
shutil.copy("/usr/bin/curl", "./\x1b[2J\n{}\u009b"); subprocess.run(["./\x1b[2J\n{}\u009b", "-g", "`+apiURL+`/\u009b2J%0a", "http://\u009bx.example.com"])`)
	w.openshell("settings", "set", "box", "--key", "absent", "--value", "1").exits(1)
	w.finish(w.Command(w.ctx, need(t, "unshare"), "-Urpf", toolsDir+"/probe", "health", "unix:"+w.State+"/gateway.sock")).exits(1)
	w.finish(w.Command(w.ctx, toolsDir+"/probe", "health", "unix:"+w.State+"/gateway.sock")).prints("SERVING")
	box.setPolicy(rules("/bin/sh", readAPI))
	check(t, syscall.Kill(box.pid("supervisor"), syscall.SIGKILL))
	w.openshell("sandbox", "delete", "box").ok()
	w.openshell("audit", "checkpoint").ok()

	schema, err := eventschema.New(filepath.Join(os.Getenv(buildVariable), "ocsf.json"))
	check(t, err)
	validator, err := schema.NewEventProcessorPipeline(eventschema.NewValidation())
	check(t, err)
	all := w.export().omits("\x1b", "\u009b").says(`\u001b[2J\n{}\u009b`, "landlock-path-skipped", "endpoint_mismatch", `"provider":"api"`, "authority_mismatch", "unclean_end", `"Observed"`, `"APPROVED"`, "UNAUTHENTICATED")
	box.logs().omits("\x1b", "\u009b", "\n{}")
	// The last shows that the validator can fail.
	lines := slices.Collect(strings.Lines(all.stdout))
	lines = append(lines, strings.Replace(lines[0], `"device"`, `"container"`, 1))
	for i, line := range lines {
		event, err := jsonio.DecodeObject(strings.NewReader(line))
		check(t, err)
		report, err := validator.ProcessEvent(event)
		check(t, err)
		if faults := len(report.Validation.Errors) + len(report.Validation.Warnings); (faults > 0) != (i == len(lines)-1) {
			t.Errorf("%s%+v", line, report.Validation)
		}
	}
	kinds := all.fields("class_name", "activity_name")
	for _, kind := range []string{
		"Network Activity: Open", "Network Activity: Close", "Network Activity: Fail", "Network Activity: Traffic", "HTTP Activity: Get", "HTTP Activity: Request",
		"Process Activity: Launch", "Process Activity: Terminate", "Detection Finding: Create", "Device Config State Change: Log", "Application Lifecycle: Install",
		"Application Lifecycle: Start", "Application Lifecycle: Remove", "Authentication: Logon", "API Activity: Call", "Base Event: Checkpoint", "Base Event: Diagnostic",
	} {
		if !slices.Contains(kinds, strings.Replace(kind, ":", "", 1)) {
			t.Errorf("no event is of the type %s", kind)
		}
	}
}

func TestVerifyAndExportedCheckpoints(t *testing.T) {
	w := newWorld(t)
	w.runs("true").ok()
	w.host("openshell gateway stop; test ! -e " + w.State + "/audit; openshell settings set --global --yes --key ocsf_json_enabled --value true")
	w.runs("true").ok()
	w.host("openshell gateway stop; cat " + w.State + "/audit/*.jsonl >kept; grep -c Launch kept").matches("^1$")
	w.openshell("audit", "verify", "--checkpoint", "kept").ok().says("1 matched")
	edit := func(statement string) {
		w.openshell("gateway", "stop").ok()
		w.finish(w.Command(w.ctx, need(t, "python3"), "-c", "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])", w.State+"/audit.db", statement)).ok()
	}
	edit("DELETE FROM batches WHERE first_position > 12")
	w.openshell("audit", "verify").ok().says("--checkpoint")
	w.openshell("audit", "verify", "--checkpoint", "kept").exits(1).says("is missing", "once reached")
	edit("DELETE FROM batches WHERE first_position = 2")
	w.openshell("audit", "verify", "-o", "json").exits(1).says(`"record": 2`, `"kind": "missing"`)
}

func TestTailResumesAfterTheGatewayIsKilled(t *testing.T) {
	w := newWorld(t)
	box := w.sandbox("")
	tail := w.start("audit", "export", "box", "--tail", "--class", "net")
	for _, host := range []string{"one.example.com", "two.example.com"} {
		box.curl("https://" + host)
		if !tail.lines.Scan() || !strings.Contains(tail.lines.Text(), host) {
			t.Fatalf("got %s, want %s", tail.lines.Text(), host)
		}
		w.killGateway()
	}
	equal(t, len(w.export("--class", "net", "--cursor", w.export("--class", "net").fields("unmapped.cursor")[0]).fields()), 1)
}

func TestAFullSpoolDropsOrBlocksAndDeletionDrainsIt(t *testing.T) {
	for _, mode := range []string{"drop", "block"} {
		t.Run(mode, func(t *testing.T) {
			w := newWorld(t)
			w.serve(api, nil)
			kill := w.auditApart()
			box := w.sandbox(rules(anyBinary, readAPI))
			box.set("audit_spool_mib", "1")
			box.set("audit_spool_full", mode)
			w.eventually("the settings are in force", func() bool { return strings.Count(box.logs().stdout, "CONFIG:LOADED") >= 3 })
			kill()
			const sent = 1000
			served := strings.Count(box.curl(fmt.Sprintf("%s/%s[1-%d]", apiURL, strings.Repeat("x", 1000), sent)).stdout, "hello")
			w.openshell("logs", "--cursor", "", "absent").exits(1).says("start openshell-audit")
			w.openshell("sandbox", "delete", "box").ok()
			w.auditApart()
			w.awaitAudit()
			stored, dropped := len(w.export("--class", "http").fields()), 0
			for _, count := range w.export("--class", "finding").omits("unclean_end").fields("unmapped.evidence.count") {
				n, _ := strconv.Atoi(count)
				dropped += n
			}
			// The ends of two processes are dropped too.
			if blocked := mode == "block"; blocked && (served >= sent || stored != served || dropped > 0) || !blocked && (served != sent || stored >= sent || stored+dropped != sent+2) {
				t.Errorf("%d requests were served, %d stored and %d events dropped", served, stored, dropped)
			}
		})
	}
}

func TestAShellWithoutTheVariableBeginsNoSecondTrail(t *testing.T) {
	w := newWorld(t)
	plain := slices.Clone(w.Env)
	w.host("! OPENSHELL_AUDIT_DB_URL=postgres://a@127.0.0.1:1/mistyped openshell audit status")
	w.auditApart()
	w.openshell("audit", "status").ok().says("Store: "+w.Home+"/audit/audit.db", "Settings: "+w.Home+"/audit/audit.yaml")
	w.openshell("gateway", "stop").ok()
	w.Env = plain
	w.runs("true").fails().says("OPENSHELL_AUDIT_ADDRESS", "remove "+w.State+"/audit-place.json")
	check(t, os.Remove(w.State+"/audit-place.json"))
	w.openshell("audit", "status").ok().says("Store: " + w.State + "/audit.db")
}

func TestAFullDiskSaysSoAndLosesNothing(t *testing.T) {
	w := newWorld(t)
	w.Env = append(w.Env, "OPENSHELL_AUDIT_ADDRESS=unix:"+w.Home+"/socket/audit.sock")
	holder, _ := w.daemon("ready", need(t, "unshare"), "-Urm", "sh", "-ec", "mkdir ~/small; mount -t tmpfs -o size=4m none ~/small; echo ready; exec sleep infinity")
	small := fmt.Sprintf("/proc/%d/root%s/small", holder.Process.Pid, w.Home)
	serve := func() (kill func()) {
		_, kill = w.daemon("ADDRESS=", need(t, "nsenter"), "-t", fmt.Sprint(holder.Process.Pid), "-U", "-m", "--preserve-credentials",
			w.Bin+"/openshell-audit", "--dir", w.Home+"/small", "--listen", "unix:"+w.Home+"/socket/audit.sock")
		return kill
	}
	kill := serve()
	box := w.sandbox("")
	box.logs()
	w.host("! cat /dev/zero >" + small + "/filler")
	box.set("proposal_approval_mode", "manual")
	box.curl("https://meanwhile.example.com")
	w.openshell("audit", "status").exits(1).says("disk is full", "free some space")
	kill()
	check(t, os.Remove(small+"/filler"))
	serve()
	w.awaitAudit()
	box.logs().says("meanwhile.example.com", "proposal_approval_mode")
	w.openshell("audit", "verify").ok()
}
