package checks

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"

	"github.com/openshell/openshell/drivers/conformance/internal/probe"
	"github.com/openshell/openshell/drivers/conformance/internal/rig"
)

const maxHeaderBytes = 16 << 10

// A server answers every request with 200, and notes those that it has been told to expect.
type server struct {
	http *http.Server
	at   string
	port int

	mu sync.Mutex
	// expected is by path. A value is nil until its request arrives.
	expected map[string]http.Header
}

func (t *trial) serve() *server {
	listener, err := net.Listen("tcp", netip.AddrPortFrom(t.Address, 0).String())
	t.need(err)
	s := &server{at: listener.Addr().String(), port: listener.Addr().(*net.TCPAddr).Port, expected: map[string]http.Header{}}
	s.http = &http.Server{Handler: s, ReadTimeout: rig.Patience, MaxHeaderBytes: maxHeaderBytes, ErrorLog: log.New(io.Discard, "", 0)}
	go s.http.Serve(listener) //nolint:errcheck // it ends only by Close
	t.servers = append(t.servers, s)
	return s
}

func (s *Suite) closeServers() {
	for _, server := range s.servers {
		server.http.Close()
	}
}

func (s *server) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ours := s.expected[r.URL.Path]; ours {
		s.expected[r.URL.Path] = r.Header
	}
}

// fetch has a probe make a request. It returns what the probe got, and the header if the request arrived.
func (s *server) fetch(t *trial, from *probe.Conn, request probe.Request) (probe.Outcome, http.Header) {
	path := "/" + rand.Text()
	s.mu.Lock()
	s.expected[path] = nil
	s.mu.Unlock()
	request.URL = fmt.Sprint("http://", s.at, path)
	outcome := ask(t, from, probe.Fetch, request)
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.expected, path)
	return outcome, s.expected[path]
}

// passes requires that a request arrives, and returns its header.
func (s *server) passes(t *trial, from *probe.Conn, request probe.Request) http.Header {
	outcome, header := s.fetch(t, from, request)
	t.require(outcome == "200" && header != nil, "a request that the policy allows did not reach %s (%s); supervisors must be able to reach that address", s.at, outcome)
	return header
}

// refuses requires that a request does not arrive, and that its sender is told so.
func (s *server) refuses(t *trial, what string, from *probe.Conn, request probe.Request, want probe.Outcome) {
	outcome, header := s.fetch(t, from, request)
	t.require(header == nil, "%s reached the server", what)
	t.require(outcome == want, "%s got %s, not %s", what, outcome, want)
}
