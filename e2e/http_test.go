package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/openshell/openshell/e2e/internal/testnet"
)

// eventStream sends whatever the test feeds it, and nothing until then.
func eventStream(events <-chan string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for {
			w.(http.Flusher).Flush()
			select {
			case event, open := <-events:
				if !open {
					return
				}
				fmt.Fprintln(w, event)
			case <-r.Context().Done():
				return
			}
		}
	}
}

func TestW08EventsArePassedOnAsTheyArrive(t *testing.T) {
	w := newWorld(t)
	events := make(chan string)
	w.serve(api, eventStream(events))
	box := w.sandbox(rules(anyBinary, readAPI))
	client := w.start(box.execArgs(need(t, "python3"), "-uc", `
import urllib.request
response = urllib.request.urlopen("`+apiURL+`")
print(response.headers["Content-Type"])
for line in response: print(line.decode().strip())`)...)
	client.expect("text/event-stream")
	for i := range 5 {
		event := fmt.Sprint("data: ", i)
		events <- event
		client.expect(event)
	}
	close(events)
	client.exits(0)
}

func TestW10ScopedNpmPackage(t *testing.T) {
	w := newWorld(t)
	need(t, "npm")
	w.write("package/package.json", `{"name": "@acme/demo", "version": "1.0.0"}`)
	w.write("package/index.js", `console.log("hello from npm")`)
	w.host("tar czf demo.tgz package")
	seen := w.serve(api, func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/demo.tgz" {
			http.ServeFile(rw, r, filepath.Join(w.Project, "demo.tgz"))
			return
		}
		fmt.Fprint(rw, `{"name": "@acme/demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "@acme/demo", "version": "1.0.0", "dist": {"tarball": "`+apiURL+`/demo.tgz"}}}}`)
	})
	box := w.sandbox(rules(need(t, "node"), readAPI))
	install := []string{"npm", "install", "--registry", apiURL, "--no-audit", "--no-fund", "--no-update-notifier", "@acme/demo"}

	box.exec(install...).fails().says("allow_encoded_slash")
	box.logs().matches(`HTTP:GET \[MED\] DENIED .*allow_encoded_slash`)
	seen.are(t)

	box.setPolicy(rules(need(t, "node"), readAPI+", allow_encoded_slash: true")).ok()
	box.exec(install...).ok()
	box.exec("node", "-e", `require("@acme/demo")`).prints("hello from npm")
	seen.are(t, "GET /@acme%2Fdemo", "GET /demo.tgz")
}

func TestW11Uploads(t *testing.T) {
	w := newWorld(t)
	need(t, "curl")
	w.serve(api, func(rw http.ResponseWriter, r *http.Request) {
		sum := sha256.New()
		_, _ = io.Copy(sum, r.Body)
		fmt.Fprintf(rw, "%x  -\n", sum.Sum(nil))
	})
	box := w.sandbox(rules(anyBinary, writeAPI))
	for _, size := range []string{"200K", "32M"} {
		want := strings.TrimSpace(box.sh("head -c " + size + " /dev/urandom | tee body | sha256sum").ok().stdout)
		for _, how := range []string{"-T body -H Expect:", "-T - -H Expect: <body", "-T body -H 'Expect: 100-continue'"} {
			box.sh("curl -sS " + apiURL + "/upload " + how).prints(want)
		}
	}
}

// A supervisor that collected the body first would never finish this.
func TestW11BodyIsNotCollected(t *testing.T) {
	w := newWorld(t)
	arrived := make(chan string, 2)
	w.serve(api, func(_ http.ResponseWriter, r *http.Request) {
		for range cap(arrived) {
			var word string
			_, _ = fmt.Fscanln(r.Body, &word)
			arrived <- word
		}
	})
	box := w.sandbox(rules(anyBinary, writeAPI))
	client := w.start(box.execArgs(need(t, "python3"), "-c", `
import http.client, sys
connection = http.client.HTTPSConnection("`+api+`")
connection.request("PUT", "/", iter(sys.stdin.buffer.readline, b""))
print(connection.getresponse().status)`)...)
	for _, word := range []string{"first", "second"} {
		client.send(word)
		w.eventually(word+" arrives", func() bool { return len(arrived) > 0 })
		if got := <-arrived; got != word {
			t.Fatalf("got %q, want %q", got, word)
		}
	}
	client.stdin.Close()
	client.expect("200")
}

func TestW13ClientsTrustTheSandboxUnaided(t *testing.T) {
	w := newWorld(t)
	need(t, "git")
	w.host(`git init -q source && cd source && echo hello >file && git add file &&
		git -c user.name=Test -c user.email=test@example.com commit -qm First &&
		git clone -q --bare . ../site/repo.git && git -C ../site/repo.git update-server-info && cp file ../site/`)
	files := http.FileServer(http.Dir(filepath.Join(w.Project, "site"))).ServeHTTP
	w.serve(api, files)
	w.serve("pinned.example.com", files)
	box := w.sandbox(rules(anyBinary, readAPI, "host: pinned.example.com, port: 443, tls: skip"))

	for host, issuer := range map[string]string{api: "OpenShell sandbox box", "pinned.example.com": testnet.Issuer} {
		url := "https://" + host + "/file"
		box.curl("-v", url).prints("hello").matches("issuer: .*" + issuer)
		box.python(`import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode())`, url).prints("hello")
		box.exec(need(t, "node"), "-e", `https.get("`+url+`", r => r.pipe(process.stdout))`).prints("hello")
		box.exec("/tools/probe", "get", url).prints("hello")
		box.sh("git clone -q https://" + host + "/repo.git " + host + " && cat " + host + "/file").prints("hello")
	}
	box.logs().says("GET http://api.example.com:443/file").omits("http://pinned.example.com")
}

func TestW14Java(t *testing.T) {
	w := newWorld(t)
	need(t, "javac")
	w.serve(api, nil)
	w.write("Fetch.java", `
import java.net.URI;
import java.net.http.*;
public class Fetch {
	public static void main(String[] args) throws Exception {
		var request = HttpRequest.newBuilder(URI.create(args[0])).build();
		System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
		URI.create(args[0]).toURL().openStream().transferTo(System.out);
	}
}`)
	box := w.sandbox(rules(need(t, "java"), readAPI), "--mount", w.Project+":/project")
	box.exec("java", "/project/Fetch.java", apiURL).prints("hello\nhello")
	box.logs().says("HTTP:GET [INFO] ALLOWED")
}

// These are the flags that Python sets by default from 3.13 on.
func TestW15StrictX509(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	w.sandbox(rules(anyBinary, readAPI)).python(`
import ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
print(urllib.request.urlopen("` + apiURL + `", context=context).read().decode())`).prints("hello")
}

func TestServerWithAnUntrustedCertificateGetsNothing(t *testing.T) {
	w := newWorld(t)
	seen := w.serve(api, nil)
	stranger, err := testnet.NewCA()
	check(t, err)
	check(t, os.WriteFile(filepath.Join(w.Home, "roots.pem"), stranger.PEM(), 0o644))
	w.sandbox(rules(anyBinary, readAPI)).curl("-ik", apiURL).says("502", "unknown authority")
	seen.are(t)
}

func TestAuditModeForwardsAndSaysSo(t *testing.T) {
	w := newWorld(t)
	seen := w.serve(api, nil)
	box := w.sandbox(rules(anyBinary, "host: "+api+", port: 443, protocol: rest, access: read-only"))
	box.curl("-X", "DELETE", apiURL+"/item?token=hunter2").prints("hello")
	seen.are(t, "DELETE /item?token=hunter2")
	box.logs().matches(`HTTP:DELETE \[INFO\] ALLOWED .*\[audit:would_deny\]`).omits("hunter2")
}

func TestServerGetsThePathThatWasJudged(t *testing.T) {
	w := newWorld(t)
	seen := w.serve(api, nil)
	box := w.sandbox(rules(anyBinary, readAPI+`, deny_rules: [{method: "*", path: "/admin/**"}]`))
	for _, path := range []string{"/admin/x", "/docs/../admin/x", "//admin//x", "/%61dmin/x", "/docs/..;/admin/x"} {
		box.curl("--path-as-is", apiURL+path).says("blocked by deny rule")
	}
	box.curl("--path-as-is", apiURL+"/admin/../docs/./%61").prints("hello")
	seen.are(t, "GET /docs/a")
}
