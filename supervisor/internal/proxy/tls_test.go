package proxy

import (
	"bytes"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"testing"
)

func TestOnlyTheServersLegNeedsAPostQuantumExchange(t *testing.T) {
	r := newRig(t, readOnly, func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.WriteString(w, request.TLS.CurveID.String())
	})
	for want, offered := range map[tls.CurveID][]tls.CurveID{
		tls.X25519: nil, tls.CurveP384: {tls.CurveP384}, tls.X25519MLKEM768: {tls.X25519MLKEM768},
	} {
		conn := tls.Client(r.dial(443), &tls.Config{ServerName: host, RootCAs: r.roots, CurvePreferences: offered})
		contains(t, r.ask(conn, "GET / HTTP/1.1\r\nHost: "+host+"\r\n\r\n"), "200 X25519MLKEM768")
		if got := conn.ConnectionState().CurveID; got != want {
			t.Errorf("a client that offers %v got %v", offered, got)
		}
	}
}

func TestJoinedRecordsArriveWholeAndWithoutWaitingForMore(t *testing.T) {
	burst := make([]byte, 3<<20+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(burst)
	arrived := make(chan struct{}, 1)
	r := newRig(t, readOnly, func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/sized" {
			w.Header().Set("Content-Length", strconv.Itoa(2*len(burst)))
		}
		for range 2 {
			_, _ = w.Write(burst)
			_ = http.NewResponseController(w).Flush()
			select {
			case <-arrived:
			case <-t.Context().Done():
			}
		}
	})
	for _, path := range []string{"/sized", "/chunked"} {
		response, err := r.client(false).Get("https://" + host + path)
		r.check(err)
		for range 2 {
			got := make([]byte, len(burst))
			if _, err := io.ReadFull(response.Body, got); err != nil || !bytes.Equal(got, burst) {
				t.Fatalf("%s: the bytes differ (%v)", path, err)
			}
			arrived <- struct{}{}
		}
		response.Body.Close()
	}
}
