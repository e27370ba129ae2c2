package e2e

import (
	"bufio"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/openshell/openshell/e2e/internal/testnet"
)

// serveOuterProxy starts a proxy that wants a login, ends TLS under a CA of its own, and answers for every site.
func (w *world) serveOuterProxy(password string) *arrivals {
	private, err := testnet.NewCA()
	check(w.t, err)
	check(w.t, os.WriteFile(filepath.Join(w.Home, "roots.pem"), slices.Concat(w.Network.CA.PEM(), private.PEM()), 0o644))
	listener, err := w.Network.Listen("proxy.example.com", 3128)
	check(w.t, err)
	asked := &arrivals{}
	go http.Serve(listener, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { //nolint:errcheck // it ends with the network
		if login := r.Header.Get("Proxy-Authorization"); login != "Basic "+base64.StdEncoding.EncodeToString([]byte("corp:"+password)) {
			http.Error(rw, "bad login "+login, http.StatusProxyAuthRequired)
			return
		}
		asked.add(r.Method + " " + r.RequestURI)
		if r.Method != http.MethodConnect {
			fmt.Fprintln(rw, "through the proxy")
			return
		}
		conn, _, _ := http.NewResponseController(rw).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		answerInside(tls.Server(conn, &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			certificate, err := private.Issue(hello.ServerName)
			return &certificate, err
		}}))
	}))
	return asked
}

func answerInside(conn net.Conn) {
	defer conn.Close()
	if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nthrough the proxy"+request.Header.Get("Proxy-Authorization"))
	}
}

func TestW06OuterProxy(t *testing.T) {
	w := newWorld(t)
	asked, direct := w.serveOuterProxy("hunter2@"), w.serve(api, nil)
	w.serve("inside.example.com", nil)
	wild := w.Network.Address("a.wild.example.com")
	w.Network.Point("link.example.com", testnet.LinkLocal)
	w.Env = append(w.Env, "HTTPS_PROXY=http://corp:hunter2%40@proxy.example.com:3128", "NO_PROXY=inside.example.com")
	box := w.sandbox(rules(anyBinary, readAPI, "host: "+api+", port: 80", "host: unresolved.example.com, port: 443",
		"host: inside.example.com, port: 443", "host: link.example.com, port: 443", `host: "*.wild.example.com", port: 443`))

	box.curl("-X", "POST", apiURL).says("policy_denied")
	box.curl("https://other.example.com").fails()
	box.curl("https://link.example.com").fails()
	asked.are(t)

	box.curl(apiURL).prints("through the proxy")
	box.sh("env -i NO_PROXY='*' curl -sS " + apiURL).prints("through the proxy")
	box.curl("http://" + api + "/a?b").prints("through the proxy")
	box.curl("https://unresolved.example.com").prints("through the proxy")
	box.curl("https://a.wild.example.com").prints("through the proxy")
	box.curl("https://inside.example.com").prints("hello")
	box.curl("-x", "proxy.example.com:3128", apiURL).fails()
	asked.are(t, "CONNECT "+api+":443", "CONNECT "+api+":443", "GET http://"+api+"/a?b", "CONNECT unresolved.example.com:443", "CONNECT "+wild.String()+":443")
	direct.are(t)
	box.sh("env; cat /proc/*/environ 2>&1 || true").omits("hunter2", "proxy.example.com")
}

func TestOuterProxyLoginIsNeverShown(t *testing.T) {
	w := newWorld(t)
	w.serveOuterProxy("right")
	login := base64.StdEncoding.EncodeToString([]byte("corp:hunter2"))
	w.Env = append(w.Env, "HTTPS_PROXY=corp:hunter2@proxy.example.com:3128")
	box := w.sandbox(rules(anyBinary, readAPI, "host: "+api+", port: 80"))
	for _, url := range []string{apiURL, "http://" + api} {
		box.curl("-i", url).says("502", "refused the login").omits("hunter2", login)
	}
	box.logs().says("refused the login").omits("hunter2", login)

	w.openshell("gateway", "stop").ok()
	w.Env = append(w.Env, "HTTPS_PROXY=socks5://corp:hunter2@proxy.example.com")
	w.openshell("sandbox", "list").exits(1).says("HTTPS_PROXY").omits("hunter2")
	w.Env = w.Env[:len(w.Env)-1]
}
