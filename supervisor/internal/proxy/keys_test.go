package proxy

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
	"github.com/openshell/openshell/supervisor/internal/standin"
)

const (
	placeholder = "openshell:resolve:env:s1_KEY"
	realKey     = "0123456789-real-key"
	blanked     = "*******************"
	bearer      = "Authorization: Bearer " + placeholder + "\r\n"
)

func (r *rig) withKey() *rig {
	r.Keys.Configure([]*sessionv1.Credential{{Placeholder: placeholder, Reaches: []*sessionv1.Reach{{
		Anywhere: true, Bindings: []*sessionv1.Binding{{Host: host, Ports: []uint32{80, 443}, Path: "/v1/**"}},
	}}}})
	return r.lease(realKey)
}

func (r *rig) lease(value string) *rig {
	r.Keys.Fill(&sessionv1.CredentialLease{
		Duration: durationpb.New(time.Hour), Keys: map[string]*sessionv1.LeasedKey{placeholder: {Value: []byte(value)}},
	}, time.Now())
	return r
}

func TestKeyIsAddedLastAndNeverLogged(t *testing.T) {
	r := newRig(t, readOnly, nil).withKey()
	equal(t, r.ask(r.dial(80), "GET /v1/"+placeholder+headers+"\r\n"), "200 ")
	contains(t, r.ask(r.dial(80), "PUT /v1/"+placeholder+headers+"\r\n"), "403", "PUT /v1/[CREDENTIAL] not permitted")
	contains(t, r.ask(r.dial(80), "GET /v1/../v2"+headers+bearer+"\r\n"), "403", "credential_endpoint_mismatch")
	contains(t, r.ask(r.dial(80), "GET /v1/?k="+placeholder+"2"+headers+"\r\n"), "500", "credential_unavailable")
	equal(t, r.arrived(), "GET example.com/v1/"+realKey)
	contains(t, r.log(), "/v1/[CREDENTIAL]", "openshell.provider_credential.endpoint_mismatch")
	equal(t, strings.Contains(r.log(), realKey) || strings.Contains(r.log(), "s1_KEY"), false)
}

func TestKeyNeverGoesToAPublicAddressInClear(t *testing.T) {
	r := newRig(t, readOnly, nil).withKey()
	r.public = []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24")}
	r.load(readOnly)
	contains(t, r.ask(r.dial(80), "GET /v1/"+headers+bearer+"\r\n"), "403", "only over TLS")
	equal(t, r.arrived(), "")
}

func TestBodyIsRewrittenOnlyByOptIn(t *testing.T) {
	arrived := make(chan string, 1)
	r := newRig(t, full, func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		arrived <- string(body)
	}).withKey()
	post := func(body string) string {
		return r.ask(r.dial(80), fmt.Sprintf("POST /v1/%sContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s", headers, len(body), body))
	}
	post(placeholder)
	equal(t, <-arrived, placeholder)

	r.load(full + ", request_body_credential_rewrite: true")
	post("<" + placeholder + ">")
	equal(t, <-arrived, "<"+realKey+">")
	large := strings.Repeat("x", 2*maxRewrittenBytes)
	post(large)
	equal(t, <-arrived == large, true)
	contains(t, post(placeholder+" "+large), "403", "credential_placeholder_in_request_body")
	contains(t, post(placeholder+"2"), "403", "credential_placeholder_in_request_body")
}

func TestEchoIsMasked(t *testing.T) {
	for coding, pack := range map[string]func(io.Writer) io.WriteCloser{
		"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
	} {
		next := make(chan struct{})
		r := newRig(t, readOnly, func(w http.ResponseWriter, request *http.Request) {
			w.Header().Set("Content-Encoding", coding)
			w.Header().Set("Seen", request.Header.Get("Authorization")+" "+request.Header.Get("Accept-Encoding"))
			packed := pack(w)
			defer packed.Close()
			for _, piece := range []string{"first\n" + realKey[:10], realKey[10:] + "\n"} {
				fmt.Fprint(packed, piece)
				_ = packed.(interface{ Flush() error }).Flush()
				w.(http.Flusher).Flush()
				<-next
			}
			w.Header().Set(http.TrailerPrefix+"Late", realKey)
		}).withKey()
		conn := r.dial(80)
		fmt.Fprint(conn, "GET /v1/"+headers+bearer+"Accept-Encoding: br, gzip\r\n\r\n")
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		r.check(err)
		equal(t, response.Header.Get("Seen"), "Bearer "+blanked+" gzip")
		lines := bufio.NewScanner(response.Body)
		for _, want := range []string{"first", blanked} {
			lines.Scan()
			equal(t, lines.Text(), want)
			next <- struct{}{}
		}
		equal(t, lines.Scan(), false)
		response.Body.Close()
		equal(t, response.Trailer.Get("Late"), blanked)
	}
}

func TestEchoThatCannotBeMaskedIsNotPassedOn(t *testing.T) {
	for _, reply := range []string{"HTTP/1.1 200 OK\r\nContent-Encoding: br\r\n\r\n" + realKey, realKey + "\r\n\r\n"} {
		r := newRig(t, readOnly, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, reply)
		}).withKey()
		got := r.ask(r.dial(80), "GET /v1/"+headers+bearer+"\r\n")
		contains(t, got, "502")
		equal(t, strings.Contains(got+r.log(), realKey), false)
	}
}

func TestCompressedGRPCMessagesAreUnpacked(t *testing.T) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	fmt.Fprint(writer, "first")
	writer.Close()
	wire := append(binary.BigEndian.AppendUint32([]byte{1}, uint32(packed.Len())), packed.String()+"\x00\x00\x00\x00\x04next"...)
	got, err := io.ReadAll(&grpcReader{src: bytes.NewReader(wire)})
	equal(t, fmt.Sprint(string(got), err), "\x00\x00\x00\x00\x05first\x00\x00\x00\x00\x04next<nil>")
}

func TestDetachEndsWhatUsesTheKey(t *testing.T) {
	r := newRig(t, readOnly, func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/v1/stream" {
			w.(http.Flusher).Flush()
			<-request.Context().Done()
		}
	}).withKey()
	kept, streaming := r.dial(80), r.dial(80)
	equal(t, r.ask(kept, "GET /v1/"+headers+bearer+"\r\n"), "200 ")
	fmt.Fprint(streaming, "GET /v1/stream"+headers+bearer+"\r\n")
	response, err := http.ReadResponse(bufio.NewReader(streaming), nil)
	r.check(err)
	defer response.Body.Close()

	r.Keys.Configure(nil)
	_, err = io.ReadAll(response.Body)
	equal(t, err, io.ErrUnexpectedEOF)
	contains(t, r.ask(kept, "GET /v1/"+headers+bearer+"\r\n"), "500", "no provider that is attached")
}

func TestHostThatGetsKeysMustBeInspected(t *testing.T) {
	r := newRig(t, "tls: skip", nil).withKey()
	const connect = "CONNECT example.com:443" + headers + "\r\n"
	contains(t, r.ask(r.open(standin.Proxy), connect), "403", "uninspected_credentials")
}

func TestOpaqueEndpointGetsNoKey(t *testing.T) {
	r := newRig(t, "tls: skip, allow_uninspected_credentials: true", nil).withKey()
	contains(t, r.ask(r.open(standin.Proxy), "GET https://example.com/v1/../admin"+headers+bearer+"\r\n"), "403", "credential_endpoint_mismatch")
	equal(t, r.ask(r.open(standin.Proxy), "GET https://example.com//other.test/x"+headers+"\r\n"), "200 ")
	equal(t, r.arrived(), "GET example.comhttps://example.com//other.test/x")
}

func TestHostThatGetsKeysTakesNoUnknownUpgrade(t *testing.T) {
	r := newRig(t, full, nil).withKey()
	contains(t, r.ask(r.dial(80), "GET /v1/"+headers+"Connection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: a\r\nSec-WebSocket-Version: 8\r\n\r\n"),
		"403", "uninspected_credentials")
	equal(t, r.arrived(), "")
}

func TestStreamMasksAKeyThatCameLater(t *testing.T) {
	const laterKey = "9876543210-next-key"
	for name, c := range map[string]struct {
		hadKey       bool
		coding, want string
	}{
		"after an update": {hadKey: true, want: blanked + blanked + "<nil>"},
		"after an attach": {want: blanked + blanked + "<nil>"},
		"compressed":      {coding: "br", want: "unexpected EOF"},
	} {
		t.Run(name, func(t *testing.T) {
			changed := make(chan struct{})
			r := newRig(t, readOnly, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Encoding", c.coding)
				w.(http.Flusher).Flush()
				<-changed
				fmt.Fprint(w, laterKey)
				w.Header().Set(http.TrailerPrefix+"Late", laterKey)
			})
			if c.hadKey {
				r.withKey()
			}
			conn := r.dial(80)
			fmt.Fprint(conn, "GET /v1/"+headers+"\r\n")
			response, err := http.ReadResponse(bufio.NewReader(conn), nil)
			r.check(err)
			defer response.Body.Close()
			r.withKey().lease(laterKey)
			close(changed)
			body, err := io.ReadAll(response.Body)
			equal(t, fmt.Sprint(string(body), response.Trailer.Get("Late"), err), c.want)
		})
	}
}

func TestUnknownUpgradeEndsOnceItsHostGetsKeys(t *testing.T) {
	r := newRig(t, full, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: other\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	})
	conn := r.dial(80)
	equal(t, r.ask(conn, "GET /v1/"+headers+"Connection: upgrade\r\nUpgrade: other\r\n\r\n"), "101 ")
	r.withKey().load(full)
	fmt.Fprint(conn, "x")
	n, _ := conn.Read(make([]byte, 1))
	equal(t, n, 0)
	contains(t, r.log(), "cut off because the policy changed")
}
