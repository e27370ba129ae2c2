package e2e

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"path/filepath"
	"strings"

	"github.com/openshell/openshell/e2e/internal/testnet"
)

// The hosts that packages and code come from, and shell commands that fetch from them.
const (
	pipIndex    = "pkg.example.com"
	pipFiles    = "files.pkg.example.com"
	npmRegistry = "npm.example.com"
	gitHost     = "git.example.com"

	// pipInstall puts demo.py in lib. It tries nothing twice.
	pipInstall = "pip install --retries 0 --no-cache-dir --disable-pip-version-check --index-url https://" + pipIndex + "/simple --target lib demo"
	// npmInstall fetches @acme/demo, which prints "hello from npm", and its dependency greeting.
	npmInstall = "npm install --fetch-retries 0 --no-audit --no-fund --no-update-notifier --registry https://" + npmRegistry + " @acme/demo"
	// gitClone makes the folder tool, whose README says "hello from git".
	gitClone = "git clone -q https://" + gitHost + "/acme/tool.git"
)

// servePip starts a Python index that keeps its files on a second host.
func (w *world) servePip() (index, files *arrivals) {
	w.t.Helper()
	need(w.t, "pip")
	packages := testnet.PackageIndex()
	index = w.serve(pipIndex, func(rw http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/files/") {
			http.Redirect(rw, r, "https://"+pipFiles+r.URL.Path, http.StatusFound)
			return
		}
		packages.ServeHTTP(rw, r)
	})
	return index, w.serve(pipFiles, packages.ServeHTTP)
}

// serveNpm starts a registry with @acme/demo, its dependency, and a stand-in for ms that knows only minutes.
func (w *world) serveNpm() *arrivals {
	w.t.Helper()
	need(w.t, "npm")
	store, mux := w.t.TempDir(), http.NewServeMux()
	for name, p := range map[string]struct{ dependencies, code string }{
		"@acme/demo": {`{"greeting": "1.0.0"}`, `console.log(require("greeting"))`},
		"greeting":   {`{}`, `module.exports = "hello from npm"`},
		"ms":         {`{}`, `module.exports = text => parseInt(text) * 60000`},
	} {
		fields := fmt.Sprintf(`"name": %q, "version": "1.0.0", "dependencies": %s`, name, p.dependencies)
		file := filepath.Base(name) + "-1.0.0.tgz"
		w.host(fmt.Sprintf(`cd %s; mkdir -p package; echo '{%s}' >package/package.json; echo '%s' >package/index.js; tar czf %s package`, store, fields, p.code, file))
		tarball := "/" + name + "/-/" + file
		mux.HandleFunc("GET "+tarball, func(rw http.ResponseWriter, r *http.Request) { http.ServeFile(rw, r, filepath.Join(store, file)) })
		mux.HandleFunc("GET /"+strings.ReplaceAll(name, "/", "%2F"), func(rw http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(rw, `{"name": %q, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {%s, "dist": {"tarball": %q}}}}`,
				name, fields, "https://"+npmRegistry+tarball)
		})
	}
	return w.serve(npmRegistry, mux.ServeHTTP)
}

// serveGit puts a repository behind git's own HTTP server, which takes pushes too.
func (w *world) serveGit() *arrivals {
	w.t.Helper()
	git, store := need(w.t, "git"), w.t.TempDir()
	w.host(`cd ` + store + `; git init -q work; echo hello from git >work/README; git -C work add .
		git -C work -c user.name=Test -c user.email=user@example.com commit -qm Start
		git clone -q --bare work acme/tool.git; git -C acme/tool.git config http.receivepack true`)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + store, "GIT_HTTP_EXPORT_ALL=1"}}
	return w.serve(gitHost, backend.ServeHTTP)
}
