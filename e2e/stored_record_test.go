package e2e

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

var recordRelease = flag.String("record-release", "", "a folder that TestWhatEachReleaseStoredOpensWhole leaves this version's fixtures in")

// storedQuestions are asked when a fixture is recorded, and again by every later version.
var storedQuestions = []string{
	"workspace list", "workspace member list --workspace web", "workspace quota get web", "token list --workspace web",
	"profile list", "provider list", "sandbox template list", "settings get --global", "settings get box",
	"sandbox get box", "policy get box --base", "policy get box --rev 1 --base", "policy list box", "rule get box", "rule history box",
	"sandbox get pictured", "home list", "gateway list", "boundary get --workspace web", "audit export",
}

var testHome = regexp.MustCompile(`/[^"\s]*/openshell-user\d+`)

// answer returns a command's JSON, the same whichever home folder it was asked in.
func (w *world) answer(question string) json.RawMessage {
	var text string
	if args := strings.Fields(question); args[0] == "audit" {
		text = "[" + strings.ReplaceAll(strings.TrimSpace(w.openshell(args...).ok().stdout), "\n", ",") + "]"
	} else {
		text = w.openshell(append(args, "-o", "json")...).ok().stdout
	}
	return json.RawMessage(testHome.ReplaceAllString(text, "~"))
}

// storeOneOfEverything uses the product, and ends as a loss of power would: with events in a spool and a sandbox on record as running.
func (w *world) storeOneOfEverything(answersFile string) {
	w.Env = append(w.Env, "TZ=UTC")
	w.serveKeys(api)
	w.provide(profile(inAuthorization, readAPI))
	w.write("policy.yaml", rules(anyBinary, "host: docs.example.com, port: 443"))
	// The image has no program, so that the fixture is small and fits any processor.
	w.write("image.tar", string(tree{
		"/bin": "-> usr/bin", "/lib": "-> usr/lib", "/lib64": "-> usr/lib64", "/tmp/": "", "/app/kept": "from the image\n", "/app/removed": "x",
	}.pack(w)))
	w.write("image.yaml", "version: 1\nfilesystem_policy: {include_workdir: true, read_only: [/usr, /etc], read_write: [/app, /tmp, /dev/null]}\n")
	w.host(`openshell workspace create --name web --label team=a
		openshell workspace member add --workspace web --subject reviewer --role admin
		openshell workspace quota set web --sandboxes 7
		openshell boundary set --workspace web --policy policy.yaml
		openshell token create --workspace web --name ci --scope sandbox:read
		openshell settings set --global --key proposal_approval_mode --value manual --yes
		openshell sandbox template create build --env MODE=ci
		openshell gateway add https://gateway.example.com:8443 --name office
		openshell gateway select local
		openshell sandbox create --name pictured --detach --from ./image.tar --mount /usr --policy image.yaml -- sleep infinity
		openshell sandbox exec pictured --no-login-shell -- sh -c 'echo changed >/app/added; rm /app/removed'
		openshell sandbox stop pictured
		rm image.tar
		openshell run -- sh -c 'echo kept >~/note'
		openshell sandbox create --name box --detach --template build --provider api --policy policy.yaml --label kind=old
		openshell settings set box --key agent_policy_proposals_enabled --value true
		openshell service expose box 8000 site
		openshell sandbox exec box -- sh -c 'echo mine >~/note; ` + callAPI + apiURL + `/early'`)
	box := sandbox{w, "box"}
	for host, decision := range map[string][]string{"approved": {"approve"}, "rejected": {"reject", "--reason", "Too wide"}} {
		box.curl("https://" + host + ".example.com").fails()
		w.openshell(append([]string{"rule", decision[0], "box", "--chunk-id", box.pending().ID}, decision[1:]...)...).ok()
	}
	box.curl("https://pending.example.com").fails()

	w.host("openshell sandbox create --name timed --detach")
	timed := sandbox{w, "timed"}
	timed.curl("https://timed.example.com").fails()

	late := w.start(box.execArgs("sh", "-c", "echo ready; until test -e ~/go; do sleep 0.05; done; "+callAPI+apiURL+"/spooled; sleep infinity")...)
	late.expect("ready")
	answers := map[string]json.RawMessage{}
	for _, question := range storedQuestions {
		answers[question] = w.answer(question)
	}
	encoded, err := json.Marshal(answers)
	check(w.t, err)
	check(w.t, os.WriteFile(answersFile, encoded, 0o644))

	folder := filepath.Join(w.State, "local/sandboxes", box.get().ID)
	processes := []int{box.pid("supervisor"), box.pid("runtime"), timed.pid("supervisor"), timed.pid("runtime"), late.cmd.Process.Pid}
	check(w.t, late.cmd.Process.Signal(syscall.SIGSTOP))
	// Its end falls to whichever version opens this.
	timed.rule("approve", "--chunk-id", timed.pending().ID, "--ttl", "3s").ok()
	w.openshell("gateway", "stop").ok()
	w.host("touch " + folder + "/home/go")
	w.eventually("an event is in the spool", func() bool {
		return w.finish(w.Command(w.ctx, "grep", "-rqs", "/spooled", folder+"/spool")).code == 0
	})
	for _, pid := range processes {
		_ = syscall.Kill(pid, syscall.SIGKILL) // a runtime may have followed its supervisor
	}
}
