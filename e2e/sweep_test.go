package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestMarkedKeyIsNowhereAfterAFullRun(t *testing.T) {
	w := newWorld(t)
	keys, strayBytesRead := &arrivals{}, make(chan struct{})
	w.serve(api, func(rw http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		if r.Method == http.MethodHead {
			// A body after HEAD is stray bytes, which net/http likes to log.
			conn, _, _ := http.NewResponseController(rw).Hijack()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n", password)
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
			close(strayBytesRead)
			return
		}
		keys.add(password)
		rw.Header().Set("Location", r.RequestURI)
		rw.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(rw)
		defer packed.Close()
		fmt.Fprintln(packed, r.RequestURI, r.Header, password)
	})
	w.provide(profile("required: true", writeAPI, "host: down.example.com, port: 443, protocol: rest, access: full"))
	w.Network.Address("down.example.com")
	box := w.sandbox(rules(anyBinary, "host: other.example.com, port: 443"), "--provider", "api", "--mount", w.Project+":/project:rw")
	w.serve("other.example.com", nil)

	var seen strings.Builder
	note := func(r result) { seen.WriteString(r.stdout + r.stderr) }
	for _, host := range []string{api, "down.example.com", "other.example.com"} {
		note(box.sh(`curl -v -u "me:$API_KEY" -H "X-Key: $API_KEY" "https://` + host + `/$API_KEY?key=$API_KEY" 2>&1 | tee -a seen /tmp/seen`).ok())
	}
	keys.are(t, markedKey)
	note(box.sh(`curl -I -u "me:$API_KEY" ` + apiURL).ok())
	<-strayBytesRead
	if !strings.Contains(seen.String(), strings.Repeat("*", len(markedKey))) {
		t.Fatal("no echo was masked, so this run proves nothing about echoes")
	}
	note(box.sh(`env; cat /proc/*/environ /proc/*/cmdline /run/openshell/* 2>&1; tar c /sandbox /tmp /etc/hosts 2>&1 || true`))
	note(w.withKey(markedKey+"\nmore", "provider", "update", "api", "--from-existing").fails())
	note(w.openshell("provider", "update", "api", "--credential", markedKey).fails())
	note(w.openshell("provider", "update", "api", "--credential", markedKey+"=x").fails())
	note(w.openshell("provider", "update", "api", "--credential", "API_KEY", markedKey).fails())
	for _, slip := range []string{"-credential=API_KEY=", "---credential=API_KEY=", "--from-existing=", "--timeout="} {
		note(w.openshell("provider", "update", "api", slip+markedKey).exits(2))
	}
	for _, command := range []string{
		"logs box -n 5000", "logs box -o json", "sandbox get box -o json", "policy get box --full", "settings get box",
		"provider get api -o json", "provider list -o yaml", "sandbox provider list box", "profile export api", "provider rotate-store-key",
	} {
		note(w.openshell(strings.Fields(command)...).ok())
	}
	// The gateway was started by a command that had the key in its environment.
	w.openshell("gateway", "stop").ok()
	w.withKey(markedKey, "sandbox", "list").ok()
	box.sh(callAPI + "-f " + apiURL).ok()

	places := map[string][]byte{"the commands' output": []byte(seen.String())}
	commandLines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	environments, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range slices.Concat(w.stateFiles(), commandLines, environments) {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			places[path], _ = os.ReadFile(path)
		}
	}
	if len(places[filepath.Join(w.State, "credstore/credentials.db")]) == 0 || len(environments) == 0 {
		t.Fatal("the sweep does not reach the store, or the processes")
	}
	forms := []string{markedKey, hex.EncodeToString([]byte(markedKey))}
	for skip := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(markedKey[skip:][:21])))
	}
	for place, content := range places {
		for _, form := range forms {
			if bytes.Contains(content, []byte(form)) {
				t.Errorf("%s holds the key, as %s", place, form)
			}
		}
	}
}
