package e2e

import (
	"database/sql"
	"path/filepath"
	"testing"

	_ "modernc.org/sqlite"
)

func TestW19SymlinkInBinaries(t *testing.T) {
	w := newWorld(t)
	python := need(t, "python3")
	seen := w.serve(api, nil)
	box := w.sandbox("")
	box.exec("/usr/bin/python3", "-m", "venv", "--without-pip", "venv").ok()
	box.setPolicy(rules("/sandbox/venv/bin/python", readAPI)).ok().says("symlink", python)
	box.exec("venv/bin/python", "-c", `import urllib.request; urllib.request.urlopen("`+apiURL+`")`).fails().says("403")
	box.logs().says("binary '" + python + "' not allowed in policy 'test'")
	seen.are(t)
}

func TestW31BasePolicyRoundTrips(t *testing.T) {
	w := newWorld(t)
	for name, policy := range map[string]string{"plain": "", "ruled": rules(anyBinary, readAPI)} {
		box := w.sandbox(policy, "--name", name)
		box.setPolicy(w.openshell("policy", "get", name, "--base").ok().stdout).ok().says("Policy unchanged (version 1")
	}
}

func TestW32StartUpSectionsStay(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	box := w.sandbox("version: 1\nfilesystem_policy: {read_only: [/usr, /bin, /lib, /etc], read_write: [/dev/null, /var/tmp]}\nlandlock: {compatibility: hard_requirement}")
	box.setPolicy(rules(anyBinary, readAPI)).ok()
	box.curl(apiURL).prints("hello")
	w.openshell("policy", "get", "--base").says("/var/tmp", "hard_requirement", api)
	box.setPolicy("version: 1\nlandlock: {compatibility: best_effort}").exits(1).says("landlock.compatibility", "hard_requirement", "best_effort")
	box.curl(apiURL).prints("hello")
}

func TestUpdateAndRollback(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	box := w.sandbox("")
	add := []string{"policy", "update", "--rule-name", "api", "--binary", need(t, "curl"), "--add-endpoint", api + ":443:read-only:rest:enforce"}
	w.openshell(append(add, "--dry-run")...).ok().says(api)
	box.curl(apiURL).fails()
	w.openshell(append(add, "--wait")...).ok()
	box.curl(apiURL).prints("hello")
	w.openshell("policy", "update", "--remove-rule", "api", "--wait").ok()
	box.curl(apiURL).fails()
	box.setPolicy(w.openshell("policy", "get", "--rev", "2", "--base").ok().stdout).ok()
	box.curl(apiURL).prints("hello")
	w.openshell("policy", "list").matches(`^4 .*Loaded`).matches(`^3 .*Superseded`)
}

func TestGlobalPolicyReplacesEachSandboxsOwn(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	box := w.sandbox(rules(anyBinary, readAPI))
	global := []string{"policy", "set", "--global", "--policy", w.write("global.yaml", "version: 1")}
	w.openshell(global...).exits(1).says("--yes")
	w.openshell(append(global, "--yes")...).ok()
	w.eventually("the global policy is in force", func() bool { return box.curl(apiURL).code != 0 })
	box.setPolicy(rules(anyBinary, writeAPI)).exits(1).says("global")
	w.openshell("policy", "delete", "--global", "--yes").ok()
	w.eventually("its own policy is back", func() bool { return box.curl(apiURL).code == 0 })
}

func TestSettings(t *testing.T) {
	w := newWorld(t)
	w.sandbox("")
	const key = "proposal_approval_mode"
	w.openshell("settings", "set", "box", "--key", key, "--value", "auto").ok().omits("no effect")
	w.openshell("settings", "set", "--global", "--yes", "--key", key, "--value", "manual").ok()
	w.openshell("settings", "get", "box").says(key + " = manual (global)")
	w.openshell("settings", "delete", "box", "--key", key).exits(1).says("managed globally")
	w.openshell("settings", "delete", "--global", "--yes", "--key", key).ok()
	w.openshell("settings", "get", "box").says(key + " = auto (sandbox)")
}

func TestPollDelivery(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	w.openshell("gateway", "start", "--config-delivery-mode", "poll", "--poll-interval", "1s").ok()
	box := w.sandbox("")
	box.setPolicy(rules(anyBinary, readAPI)).ok()
	box.curl(apiURL).prints("hello")
}

func TestRevisionEndsOnlyWhatItForbids(t *testing.T) {
	w := newWorld(t)
	events := make(chan string)
	w.serve(api, eventStream(events))
	w.serveEcho("echo.example.com", 7, "")
	const echo = "host: echo.example.com, port: 7, protocol: tcp"
	box := w.sandbox(rules(anyBinary, readAPI, echo))
	stream := w.start(box.execArgs(need(t, "curl"), "-sN", apiURL+"/stream")...)
	tcp := w.start(box.execArgs("bash", "-c", "exec 3<>/dev/tcp/echo.example.com/7; cat <&0 >&3 2>&- & cat <&3; echo closed")...)
	bothWork := func() {
		events <- "event"
		stream.expect("event")
		tcp.send("ping")
		tcp.expect("ping")
	}
	bothWork()
	box.setPolicy(rules(anyBinary, writeAPI, echo, "host: new.example.com, port: 443")).ok()
	bothWork()

	box.setPolicy(rules(anyBinary, writeAPI+", deny_rules: [{method: GET, path: /stream}]", echo)).ok()
	const curlPartialTransfer = 18
	stream.exits(curlPartialTransfer)
	tcp.send("ping")
	tcp.expect("ping")

	box.setPolicy("version: 1").ok()
	tcp.expect("closed")
	box.logs().says("cut off because the policy changed", "NET:CLOSE")
}

// Only a damaged database, or a newer gateway, can send a supervisor a policy that it cannot load.
func TestRevisionThatFailsToLoad(t *testing.T) {
	for mode, keepsWorking := range map[string]bool{"fail_closed": false, "retain_last_valid": true} {
		t.Run(mode, func(t *testing.T) {
			w := newWorld(t)
			w.Env = append(w.Env, "OPENSHELL_POLICY_VALIDATION_FAILURE_MODE="+mode)
			w.serve(api, nil)
			box := w.sandbox(rules(anyBinary, readAPI))
			w.openshell("gateway", "stop").ok()
			db, err := sql.Open("sqlite", filepath.Join(w.State, "gateway.db"))
			check(t, err)
			_, err = db.Exec(`UPDATE revisions SET policy = 'version: 2'`)
			check(t, err)
			check(t, db.Close())

			box.awaitPhase("Ready")
			if works := box.curl(apiURL).code == 0; works != keepsWorking {
				t.Errorf("traffic flows: %v", works)
			}
			box.logs().matches(`CONFIG:(FAIL_CLOSED|RETAINED_PREVIOUS_POLICY) \[HIGH\]`)
			w.openshell("policy", "list").matches(`^1 .*Failed`)
			box.setPolicy(rules(anyBinary, writeAPI)).ok()
			box.curl("-X", "POST", apiURL).prints("hello")
		})
	}
}

func TestWhatCannotBeEnforcedIsRefusedByName(t *testing.T) {
	w := newWorld(t)
	w.sandbox("").setPolicy(rules(anyBinary, "host: "+api+", port: 443, credential_signing: sigv4, signing_service: s3, protocol: rest, access: full")).
		exits(1).says("credential_signing")
	w.openshell("policy", "list").omits("\n2 ")
}
