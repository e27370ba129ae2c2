package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/supervisor/internal/standin"
)

const headers = " HTTP/1.1\r\nHost: " + host + "\r\n"

func TestMalformedRequestsGetAReplyThatNamesTheCause(t *testing.T) {
	for request, want := range map[string][]string{
		"GET /a%zz?key=hunter2" + headers + "\r\n":                                            {"400", "invalid_request_target", "invalid URL escape"},
		"GET /../a" + headers + "\r\n":                                                        {"400", "invalid_request_target"},
		"GET /a%2Fb" + headers + "\r\n":                                                       {"allow_encoded_slash"},
		"OPTIONS *" + headers + "\r\n":                                                        {"400", "invalid_request_target"},
		"GET / HTTP/1.1\r\n\r\n":                                                              {"400", "missing required Host header"},
		"GET /" + headers + "Host: other.test\r\n\r\n":                                        {"400", "too many Host headers"},
		"GET /" + headers + "hunter2\r\n\r\n":                                                 {"400", "malformed MIME header"},
		"GET /" + headers + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n":                  {"400", "Content-Length"},
		"GET /" + headers + "Transfer-Encoding: gzip\r\n\r\n":                                 {"400", "transfer encoding"},
		"GET /" + headers + "X: " + strings.Repeat("x", 17<<10) + "\r\n\r\n":                  {"431", "16 KiB"},
		"GET /" + headers + "X: " + strings.Repeat("x", 64<<10) + "\r\n\r\n":                  {"431", "16 KiB"},
		"GET / HTTP/3.0\r\nHost: " + host + "\r\n\r\n":                                        {"400", "protocol version"},
		"GET http://other.test/" + headers + "\r\n":                                           {"403", "request_authority_mismatch"},
		"CONNECT " + host + ":80" + headers + "\r\n":                                          {"403", "unsupported_l7_protocol"},
		"SSH-2.0-client\r\n":                                                                  {"403", "unsupported_l7_protocol", "protocol: tcp"},
		"GET /?_method=DELETE" + headers + "\r\n":                                             {"403", "method override"},
		"GET /" + headers + "X_HTTP_Method_Override: DELETE\r\n\r\n":                          {"403", "method override"},
		"GET /" + headers + "X-HTTP-Method-Override: DELETE\r\n\r\n":                          {"403", "method override"},
		"GET /" + headers + "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n":               {"403"},
		"POST /" + headers + "Content-Length: 9999999\r\n\r\n" + strings.Repeat("x", 9999999): {"403", "policy_denied"},
	} {
		t.Run(fmt.Sprintf("%.30s", request), func(t *testing.T) {
			r := newRig(t, readOnly, nil)
			contains(t, r.ask(r.dial(80), request), want...)
			equal(t, r.arrived(), "")
			contains(t, r.log(), "VERDICT_DENIED")
			equal(t, strings.Contains(r.log(), "hunter2"), false)
		})
	}
}

func TestEachRequestOnAConnectionIsJudged(t *testing.T) {
	r := newRig(t, readOnly, nil)
	for _, next := range [][2]string{{"DELETE /b" + headers + "\r\n", "policy_denied"}, {"nonsense\r\n\r\n", "malformed_request"}} {
		conn := tls.Client(r.dial(443), &tls.Config{ServerName: host, RootCAs: r.roots})
		equal(t, r.ask(conn, "GET /a"+headers+"\r\n"), "200 ")
		contains(t, r.ask(conn, next[0]), next[1])
	}
	equal(t, r.arrived(), "GET example.com/a, GET example.com/a")
}

func TestBodyCannotSmuggleARequest(t *testing.T) {
	r := newRig(t, readOnly, func(w http.ResponseWriter, request *http.Request) { _, _ = io.Copy(w, request.Body) })
	hidden := "DELETE /b" + headers + "\r\n"
	equal(t, r.ask(r.dial(80), fmt.Sprintf("GET /a%sContent-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", headers, len(hidden), hidden)), "200 "+hidden)
	equal(t, r.arrived(), "GET example.com/a")
}

func TestNothingIsAddedOrReinterpreted(t *testing.T) {
	r := newRig(t, readOnly, func(w http.ResponseWriter, request *http.Request) {
		w.Header()["Content-Type"] = nil
		_ = request.Header.Write(w)
	})
	equal(t, r.ask(r.dial(80), "GET /a?b;c=%41+d"+headers+
		"X-Forwarded-For: x\r\nProxy-Authorization: p\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: s\r\n\r\n"),
		"200 X-Forwarded-For: x\r\n")
	equal(t, r.arrived(), "GET example.com/a?b;c=%41+d")
}

func TestClientMayHalfCloseBeforeTheReply(t *testing.T) {
	r := newRig(t, readOnly, nil)
	conn := r.dial(80)
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	r.check(conn.CloseWrite())
	reply, _ := io.ReadAll(conn)
	contains(t, string(reply), "200 OK")
}

func TestEarlyReplyReachesAClientThatIsStillSending(t *testing.T) {
	r := newRig(t, full, func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.Header().Set("Connection", "close")
		http.Error(w, "too large", http.StatusRequestEntityTooLarge)
	})
	equal(t, r.ask(r.dial(80), "PUT /"+headers+"Content-Length: 100\r\n\r\nsome"), "413 too large\n")
}

func TestTruncatedResponseIsNotPassedOffAsWhole(t *testing.T) {
	r := newRig(t, readOnly, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "part")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	response, err := r.client(false).Get("https://" + host)
	r.check(err)
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err == nil {
		t.Errorf("read %q with no error", body)
	}
}

func TestBodiesStreamBothWaysWithTrailers(t *testing.T) {
	for _, scheme := range []string{"http", "https"} {
		for _, http2 := range []bool{false, true} {
			r := newRig(t, full+", deny_rules: [{method: '*', path: /closed}]", func(w http.ResponseWriter, request *http.Request) {
				_ = http.NewResponseController(w).EnableFullDuplex()
				w.(http.Flusher).Flush()
				for lines := bufio.NewScanner(request.Body); lines.Scan(); w.(http.Flusher).Flush() {
					fmt.Fprintln(w, lines.Text())
				}
				w.Header().Set(http.TrailerPrefix+"Spoke", request.Proto)
			})
			client := r.client(http2)
			body, send := io.Pipe()
			response, err := client.Post(scheme+"://"+host+"/echo", "text/plain", body)
			r.check(err)
			replies := bufio.NewScanner(response.Body)
			for _, word := range []string{"one", "two"} {
				refused, err := client.Get(scheme + "://" + host + "/closed")
				r.check(err)
				refused.Body.Close()
				equal(t, refused.StatusCode, http.StatusForbidden)
				fmt.Fprintln(send, word)
				replies.Scan()
				equal(t, replies.Text(), word)
			}
			send.Close()
			equal(t, replies.Scan(), false)
			response.Body.Close()
			equal(t, response.Trailer.Get("Spoke"), response.Proto)
			equal(t, response.ProtoMajor == 2, http2)
			equal(t, r.arrived(), "POST example.com/echo")
		}
	}
}

func TestUpgradedStreamEndsWithItsRule(t *testing.T) {
	r := newRig(t, full, func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.Copy(conn, buffered)
	})
	conn := r.dial(80)
	equal(t, r.ask(conn, "GET /"+headers+"Connection: Upgrade\r\nUpgrade: echo\r\n\r\n"), "101 ")
	fmt.Fprintln(conn, "ping")
	line, _ := bufio.NewReader(conn).ReadString('\n')
	equal(t, line, "ping\n")
	r.load(readOnly)
	_, err := conn.Read(make([]byte, 1))
	equal(t, err != nil && !timedOut(err), true)
}

func TestProxyAddress(t *testing.T) {
	r := newRig(t, readOnly, nil)
	contains(t, r.ask(r.open(standin.Proxy), "CONNECT other.test:443 HTTP/1.1\r\nHost: other.test:443\r\n\r\n"),
		"403", `"detail":"CONNECT other.test:443 not permitted by policy"`, `"reason":"endpoint other.test:443 is not allowed by any policy"`)
	contains(t, r.ask(r.open(standin.Proxy), "CONNECT example.com HTTP/1.0\r\n\r\n"), "400", "needs a port")
	contains(t, r.ask(r.open(standin.Proxy), "GET /"+headers+"\r\n"), "400", "absolute URL")
	contains(t, r.ask(r.open(standin.Proxy), "GET ftp://example.com/"+headers+"\r\n"), "400", "unsupported_proxy_scheme")

	shared := r.open(standin.Proxy)
	equal(t, r.ask(shared, "GET http://example.com/a"+headers+"\r\n"), "200 ")
	contains(t, r.ask(shared, "GET http://other.test/b"+headers+"\r\n"), "403", "GET other.test:80/b not permitted by policy")

	// What follows CONNECT in the same packet belongs to the tunnel, and is judged there.
	eager := r.open(standin.Proxy)
	fmt.Fprint(eager, "CONNECT example.com:80"+headers+"\r\nDELETE /c"+headers+"\r\n")
	reply, _ := io.ReadAll(eager)
	contains(t, string(reply), "200 Connection established", "403 Forbidden")
	equal(t, r.arrived(), "GET example.com/a")
}

func TestMoreBytesNeverChangeWhatWasSniffed(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"GET", "X", " ", "/", "HTTP/", "\r\n", "\x16", "\x03", "\x00", strings.Repeat("a", 20)})
	rapid.Check(t, func(t *rapid.T) {
		head, first := []byte(strings.Join(rapid.SliceOf(pieces).Draw(t, "head"), "")), undecided
		for n := range len(head) + 1 {
			if kind := sniff(head[:n]); first == undecided {
				first = kind
			} else if kind != first {
				t.Fatalf("%q was %v and is now %v", head[:n], first, kind)
			}
		}
	})
}

// Whatever a client sends, the server sees only what the rules allow.
// Fuzz it with -fuzzminimizetime 0: its coverage depends on timing, so minimising stalls.
func FuzzClientBytes(f *testing.F) {
	f.Add("GET /open/a" + headers + "\r\nGET /open/../b" + headers + "\r\n")
	f.Add("GET /open/a" + headers + "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\nPUT /open/a" + headers + "\r\n")
	f.Add("GET http://example.com/open/%2e%2e/b HTTP/1.0\n\n")
	f.Add("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00")
	f.Fuzz(func(t *testing.T, sent string) {
		r := newRig(t, "protocol: rest, enforcement: enforce, rules: [{allow: {method: GET, path: /open/**}}]",
			func(_ http.ResponseWriter, request *http.Request) {
				method := strings.ToUpper(request.Method)
				if (method != "GET" && method != "HEAD") || !strings.HasPrefix(request.URL.Path, "/open/") || strings.Contains(request.URL.Path, "/../") {
					t.Errorf("the server got %s %s", request.Method, request.RequestURI)
				}
			})
		conn := r.dial(80)
		_, _ = io.WriteString(conn, sent)
		_ = conn.CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
	})
}

func TestHostCheckCannotBeSteppedRoundOnWebPorts(t *testing.T) {
	const foreign = "GET / HTTP/1.1\r\nHost: other.test\r\n\r\n"
	r := newRig(t, "allow_encoded_slash: true", nil)
	contains(t, r.ask(r.dial(80), strings.Repeat("X", maxMethodBytes+1)+" /"+headers+"\r\n"+foreign), "403")

	// The pause is the input here: it is longer than a client is given on other ports.
	slow := r.dial(80)
	fmt.Fprint(slow, foreign[:2])
	<-time.After(2 * sniffWait)
	contains(t, r.ask(slow, foreign[2:]), "403", "request_authority_mismatch")
	equal(t, r.arrived(), "")
}

func TestOpaqueEndpointGetsAnOrdinaryRequestLine(t *testing.T) {
	r := newRig(t, "tls: skip", nil)
	equal(t, r.ask(r.open(standin.Proxy), "GET http://example.com/a?x=1"+headers+"\r\n"), "200 ")
	equal(t, r.arrived(), "GET example.com/a?x=1")
}

func TestProxyAddressRefusesHTTP2(t *testing.T) {
	r := newRig(t, readOnly, nil)
	conn := r.open(standin.Proxy)
	_, _ = conn.Write(http2Preface)
	reply, _ := io.ReadAll(conn)
	equal(t, string(reply), "")
	contains(t, r.log(), "the proxy speaks HTTP/1.1")
}

func TestServersResetIsNotPassedOffAsAnEnd(t *testing.T) {
	reset := func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n")
		abort(conn)
	}
	for _, endpoint := range []string{"protocol: tcp", readOnly} {
		conn := newRig(t, endpoint, reset).dial(80)
		fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
		if got, err := io.ReadAll(conn); err == nil && !strings.Contains(string(got), " 502 ") {
			t.Errorf("%s: read %q with no error", endpoint, got)
		}
	}
}

func TestRevocationDoesNotWaitForAClientThatIsNotReading(t *testing.T) {
	stalled := make(chan struct{})
	r := newRig(t, readOnly, func(w http.ResponseWriter, _ *http.Request) {
		defer close(stalled)
		for control := http.NewResponseController(w); ; {
			_ = control.SetWriteDeadline(time.Now().Add(300 * time.Millisecond))
			if _, err := w.Write(make([]byte, 1<<20)); err != nil {
				return
			}
		}
	})
	fmt.Fprint(r.dial(80), "GET /a"+headers+"\r\n")
	<-stalled
	r.load(readOnly + ", deny_rules: [{method: GET, path: /a}]")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	r.check(r.requests.Acquire(ctx, maxRequests))
}

func TestHalfClosedConnectionEndsOnceSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silent, _ := io.Pipe()
		began := time.Now()
		splice(t.Context(), halfConn{io.NopCloser(strings.NewReader(""))}, halfConn{silent})
		equal(t, time.Since(began), halfClosedIdle)
	})
}

type halfConn struct{ io.ReadCloser }

func (halfConn) Write(p []byte) (int, error) { return len(p), nil }
func (halfConn) CloseWrite() error           { return nil }

// A server may end its reply properly because we hung up on it.
func TestCancelledStreamNeverEndsCleanly(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	w := httptest.NewRecorder()
	equal(t, streamBody(ctx, w, http.NewResponseController(w), -1, http.NoBody), context.Canceled)
}
