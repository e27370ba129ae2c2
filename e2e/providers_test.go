package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// markedKey is what no sandbox, log or file may ever hold.
const markedKey = "mk-5ecret-0123456789abcdef"

// profile returns one with the id "api". The credential is the inside of a YAML flow mapping.
func profile(credential string, endpoints ...string) string {
	list := ""
	if len(endpoints) > 0 {
		list = "{" + strings.Join(endpoints, "}, {") + "}"
	}
	return fmt.Sprintf("id: api\ndisplay_name: API\nbinaries: [%q]\ncredentials: [{name: key, env_vars: [API_KEY], %s}]\nendpoints: [%s]\n", anyBinary, credential, list)
}

const inAuthorization = "auth_style: bearer"

// withKey runs the CLI with a key in its environment.
func (w *world) withKey(key string, args ...string) result {
	w.t.Helper()
	cmd := w.OpenShell(w.ctx, args...)
	cmd.Env = append(cmd.Env, "API_KEY="+key, "GITHUB_TOKEN="+key)
	return w.finish(cmd)
}

// provide imports a profile and makes the provider "api" from it, with the marked key.
func (w *world) provide(profile string) {
	w.t.Helper()
	w.openshell("profile", "import", "-f", w.write("profile.yaml", profile)).ok()
	w.withKey(markedKey, "provider", "create", "--name", "api", "--type", "api", "--from-existing").ok()
}

// serveKeys starts a server that notes each request's Authorization.
func (w *world) serveKeys(name string) *arrivals {
	keys := &arrivals{}
	w.serve(name, func(rw http.ResponseWriter, r *http.Request) {
		keys.add(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprintln(rw, "hello")
	})
	return keys
}

const callAPI = `curl -sS -H "Authorization: Bearer $API_KEY" `

// caller is one long-lived process that makes a keyed call, on one connection if it can, for each line that it is sent.
func (s sandbox) caller() (statusIs func(status string)) {
	process := s.start(s.execArgs(need(s.t, "python3"), "-uc", `
import http.client, os, sys
connection = http.client.HTTPSConnection("`+api+`")
for _ in sys.stdin:
    connection.request("GET", "/", headers={"Authorization": "Bearer " + os.environ["API_KEY"]})
    response = connection.getresponse()
    print(response.status, *(["credential_unavailable"] if b"credential_unavailable" in response.read() else []))`)...)
	return func(status string) {
		s.t.Helper()
		process.send("")
		process.expect(status)
	}
}

func TestW16GitClonesButPushesOnlyWhereARuleSays(t *testing.T) {
	w := newWorld(t)
	git := need(t, "git")
	w.host(`git init -qb main seed && git -C seed -c user.name=Test -c user.email=test@example.com commit -q --allow-empty -m First
		for name in app other; do git clone -q --bare seed site/acme/$name.git; done`)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{
		"GIT_PROJECT_ROOT=" + filepath.Join(w.Project, "site"), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent",
	}}
	w.serve("github.com", func(rw http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != markedKey {
			rw.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			rw.WriteHeader(http.StatusUnauthorized)
			return
		}
		// CGI takes no chunked body, and git sends a large push so.
		body, _ := io.ReadAll(r.Body)
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		backend.ServeHTTP(rw, r)
	})
	create := []string{"provider", "create", "--name", "gh", "--type", "github", "--from-existing"}
	w.withKey(markedKey, create...).exits(1).says("`openshell profile import --builtin github`")
	w.openshell("profile", "import", "--builtin", "github", "--global").ok()
	w.withKey(markedKey, create...).ok()
	box := w.sandbox("", "--provider", "gh")

	box.sh(`git clone -q https://github.com/acme/app.git && cd app && head -c 20M /dev/urandom >data && git add data &&
		git -c user.name=Test -c user.email=test@example.com commit -qm Second`).ok()
	box.sh("git -C app push -q").fails().says("403")
	box.logs().matches(`HTTP:GET \[MED\] DENIED .*/acme/app.git/info/refs \[policy:_provider_gh engine:l7\]`)

	box.setPolicy(rules(git, `host: github.com, port: 443, protocol: rest, enforcement: enforce, rules: [
      {allow: {method: GET, path: /acme/app.git/info/refs}}, {allow: {method: POST, path: /acme/app.git/git-receive-pack}}]`)).ok()
	box.sh("git -C app push -q").ok()
	box.sh("git -C app push -q https://x:$GITHUB_TOKEN@github.com/acme/other.git").fails().says("403")
	w.host("for name in app other; do git -C site/acme/$name.git log -1 --format=%s; done").prints("Second\nFirst")
	box.logs().matches(`DENIED .*/acme/other.git/info/refs .*engine:l7`)
	w.openshell("policy", "get", "--base").omits("_provider_gh")
	w.openshell("policy", "get", "--full").says("_provider_gh", "git-receive-pack")
}

func TestW17PlaceholderInABodyStaysText(t *testing.T) {
	w := newWorld(t)
	got := &arrivals{}
	w.serve(api, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got.add(fmt.Sprint(r.Header.Get("Authorization"), " ", bytes.Contains(body, []byte("API_KEY=openshell:resolve:env:")), " ", bytes.Contains(body, []byte(markedKey))))
	})
	w.provide(profile(inAuthorization, writeAPI))
	w.openshell("run", "--provider", "api", "--", "sh", "-c", "env | "+callAPI+"-f --data-binary @- "+apiURL).ok()
	got.are(t, "Bearer "+markedKey+" true false")
}

func TestW18RunningProcessFollowsUpdatesAndDetach(t *testing.T) {
	w := newWorld(t)
	keys := w.serveKeys(api)
	w.provide(profile(inAuthorization, readAPI))
	box := w.sandbox(rules(anyBinary, readAPI))
	box.sh(`echo "[$API_KEY]"`).prints("[]")
	w.openshell("sandbox", "provider", "attach", "box", "api", "--wait").ok().says("ready")
	statusIs := box.caller()
	want := []string{markedKey}
	statusIs("200")
	for i := range 10 {
		want = append(want, fmt.Sprint("replaced-", i))
		w.withKey(want[i+1], "provider", "update", "api", "--from-existing", "--wait").ok()
		statusIs("200")
	}
	w.openshell("provider", "delete", "api").exits(1).says("openshell sandbox provider detach box api")

	w.openshell("sandbox", "provider", "detach", "box", "api").ok().says("revoked")
	statusIs("500 credential_unavailable")
	box.sh(`echo "[$API_KEY]"`).prints("[]")
	w.openshell("sandbox", "provider", "attach", "box", "api", "--wait").ok()
	statusIs("500 credential_unavailable")
	keys.are(t, want...)
}

func TestDetachClosesAStreamThatUsedTheKey(t *testing.T) {
	w := newWorld(t)
	events := make(chan string)
	w.serve(api, eventStream(events))
	w.provide(profile(inAuthorization, readAPI))
	box := w.sandbox(rules(anyBinary, readAPI), "--provider", "api")
	stream := w.start(box.execArgs("sh", "-c", callAPI+"-N "+apiURL+" 2>&- || echo cut")...)
	events <- "event"
	stream.expect("event")
	w.openshell("sandbox", "provider", "detach", "box", "api").ok()
	stream.expect("cut")
}

func TestKeyGoesNowhereElse(t *testing.T) {
	w := newWorld(t)
	keys, others := w.serveKeys(api), w.serveKeys("other.example.com")
	w.provide(profile(inAuthorization, readAPI+", path: /v1/**", "host: "+api+", port: 80, protocol: rest, access: read-only"))
	box := w.sandbox(rules(anyBinary, readAPI, "host: other.example.com, port: 443"), "--provider", "api")
	for _, request := range []string{"https://other.example.com/v1/", apiURL + "/v2/", "http://" + api + "/", apiURL + "/v1/?title=$API_KEY", apiURL + `/v1/ -A "$API_KEY"`} {
		box.sh(callAPI+"-i "+request).says("403", "credential_endpoint_mismatch")
	}
	box.logs().says("type:openshell.provider_credential.endpoint_mismatch", "engine:credential-binding").omits("openshell:resolve", "API_KEY")

	// One sandbox's placeholder means nothing in another.
	held := strings.TrimSpace(box.sh("echo $API_KEY").ok().stdout)
	w.sandbox("", "--name", "second", "--provider", "api").sh("API_KEY=" + held + "; " + callAPI + apiURL + "/v1/").says("credential_unavailable")
	box.sh(callAPI + apiURL + "/v1/").prints("hello")
	keys.are(t, markedKey)
	others.are(t)
}

func TestHostThatGetsKeysMustBeInspected(t *testing.T) {
	w := newWorld(t)
	w.serveKeys(api)
	w.provide(profile(inAuthorization, readAPI))
	refused := w.openshell("run", "--provider", "api", "--allow", api, "--", "true").exits(1).says("--policy", "protocol: rest")
	_, rule, _ := strings.Cut(refused.stderr, "--policy:")
	w.openshell("run", "--provider", "api", "--policy", w.write("suggested.yaml", rule), "--", "sh", "-c", callAPI+apiURL).prints("hello")

	uninspected := rules(anyBinary, "host: "+api+", port: 443")
	w.sandbox(uninspected, "--name", "plain")
	w.openshell("sandbox", "provider", "attach", "plain", "api").exits(1).says("must be inspected")
	box := w.sandbox("", "--provider", "api")
	box.setPolicy(uninspected).exits(1).says("must be inspected")
	w.openshell("policy", "set", "--global", "--yes", "--policy", w.write("global.yaml", uninspected)).ok()
	w.eventually("the global policy is in force", func() bool { return box.curl("-I", apiURL).code != 0 })
	box.logs().says("engine:credentials", "openshell.credentials.traffic_uninspectable")
}

func TestCredentialBinding(t *testing.T) {
	w := newWorld(t)
	w.Env = append(w.Env, "OPENSHELL_POLICY_VALIDATION_FAILURE_MODE=retain_last_valid")
	keys := w.serveKeys(api)
	w.provide(profile(inAuthorization))
	w.openshell("run", "--provider", "api", "--", "true").ok().says("nowhere to go")
	box := w.sandbox("", "--provider", "api")
	w.openshell("sandbox", "provider", "status", "box", "api").says("withheld", "credential_binding")
	box.setPolicy(rules(anyBinary, readAPI+", credential_binding: {provider: absent}")).exits(1).says("not attached")
	box.setPolicy(rules(anyBinary, readAPI+", credential_binding: {provider: api}")).ok()
	box.sh(callAPI + apiURL).prints("hello")

	// The detach goes through, and what is left of the policy is invalid.
	w.openshell("sandbox", "provider", "detach", "box", "api").ok().says("revoked", "credential_binding")
	box.curl(apiURL).fails()
	box.setPolicy(rules(anyBinary, readAPI)).ok()
	box.curl(apiURL).prints("hello")
	keys.are(t, markedKey, "")
}

func TestExpiredKeyIsNotSent(t *testing.T) {
	w := newWorld(t)
	keys := w.serveKeys(api)
	w.provide(profile(inAuthorization, readAPI))
	statusIs := w.sandbox("", "--provider", "api").caller()
	statusIs("200")
	w.openshell("provider", "update", "api", "--credential-expires-at", "API_KEY=2020-01-01T00:00:00Z", "--wait").ok()
	statusIs("500 credential_unavailable")
	w.openshell("provider", "update", "api", "--credential-expires-at", "API_KEY=0", "--wait").ok()
	statusIs("200")
	keys.are(t, markedKey, markedKey)
}

func TestCutOffSupervisorLosesItsKeys(t *testing.T) {
	w := newWorld(t)
	w.Env = append(w.Env, "OPENSHELL_CREDENTIAL_LEASE=3s")
	w.serveKeys(api)
	w.provide(profile(inAuthorization, readAPI))
	box := w.sandbox("", "--provider", "api", "--mount", w.Project+":/project:rw", "--", "sh", "-c",
		"while sleep 0.1; do "+callAPI+apiURL+" >/project/next 2>&1; mv /project/next /project/last; done")
	lastCallSaid := func(text string) {
		w.eventually("a call says "+text, func() bool {
			last, _ := os.ReadFile(filepath.Join(w.Project, "last"))
			return strings.Contains(string(last), text)
		})
	}
	lastCallSaid("hello")
	w.openshell("gateway", "stop").ok()
	lastCallSaid("credential_unavailable")
	w.openshell("gateway", "start").ok()
	lastCallSaid("hello")

	supervisor := box.pid("supervisor")
	check(t, syscall.Kill(supervisor, syscall.SIGSTOP))
	w.openshell("sandbox", "provider", "detach", "box", "api", "--timeout", "1", "-o", "json").exits(1).
		says(`"wait_outcome": "timed_out"`).matches(`its lease ends at 20\d\d-`)
	check(t, syscall.Kill(supervisor, syscall.SIGCONT))
	w.openshell("sandbox", "provider", "status", "box", "api", "--wait").ok().says("revoked")
}

func TestOneBrokenSandboxBlocksNoChangeOfAKey(t *testing.T) {
	w := newWorld(t)
	keys := w.serveKeys(api)
	w.provide(strings.Replace(profile(inAuthorization+", required: true", readAPI), "[API_KEY]", "[API_KEY, OTHER_NAME]", 1))
	w.openshell("profile", "import", "-f", w.write("bound.yaml", "{id: bound, display_name: Bound}")).ok()
	w.openshell("provider", "create", "--name", "bound", "--type", "bound").ok()
	w.openshell("provider", "update", "api", "--credential", "OTHER_NAME=second-key").ok()
	w.sandbox(rules(anyBinary, "host: b.example.com, port: 443, credential_binding: {provider: bound}"), "--name", "broken", "--provider", "api", "--provider", "bound")
	w.openshell("sandbox", "provider", "detach", "broken", "bound").ok()
	statusIs := w.sandbox("", "--provider", "api").caller()
	update := func(args ...string) {
		w.openshell(append([]string{"provider", "update", "api"}, args...)...).ok()
		w.openshell("sandbox", "provider", "status", "box", "api", "--wait").ok()
	}

	w.openshell("provider", "update", "api", "--credential", "API_KEY=").exits(1).says("requires")
	update("--credential", "OTHER_NAME=third-key")
	statusIs("200")
	update("--credential-expires-at", "OTHER_NAME=2020-01-01T00:00:00Z")
	statusIs("500 credential_unavailable")
	keys.are(t, "third-key")
}
