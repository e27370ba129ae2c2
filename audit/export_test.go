package audit

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/openshell/openshell/internal/mtls/mtlstest"
)

// splunk stands in for an HTTP Event Collector with indexer acknowledgement, that takes 100 events at once.
type splunk struct {
	mu      sync.Mutex
	outages int
	taken   []int
	indexed []int
}

func (s *splunk) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.outages--; {
	case r.Header.Get("Authorization") != "Splunk secret-token" || r.Header.Get("X-Splunk-Request-Channel") == "":
		http.Error(w, "not "+r.Header.Get("Authorization"), http.StatusForbidden)
	case s.outages >= 0:
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path == "/services/collector/ack":
		fmt.Fprintf(w, `{"acks": {"0": %v}}`, s.outages%3 == 0)
		if s.outages%3 == 0 {
			s.indexed = append(s.indexed, s.taken...)
		}
	case r.URL.Path == "/services/collector/event":
		s.taken = nil
		for lines := json.NewDecoder(r.Body); lines.More(); {
			var line struct {
				Event struct{ Unmapped struct{ Record int } }
			}
			_ = lines.Decode(&line)
			s.taken = append(s.taken, line.Event.Unmapped.Record)
		}
		if len(s.taken) > 100 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
		fmt.Fprint(w, `{"text": "Success", "code": 0, "ackId": 0}`)
	}
}

func (f fixture) await(holds func() bool) {
	f.Helper()
	for ticks, deadline := time.Tick(10*time.Millisecond), time.Now().Add(time.Minute); !holds(); <-ticks {
		if time.Now().After(deadline) {
			status, _ := f.GetTrailStatus(f.Context(), nil)
			f.Fatalf("gave up: %v", status)
		}
	}
}

func TestASinkCatchesUpOverTLSAndDelaysNoOther(t *testing.T) {
	authority, hec, token := mtlstest.NewAuthority(t), &splunk{outages: 1}, t.TempDir()+"/token"
	server, client := httptest.NewUnstartedServer(hec), authority.Client()
	server.TLS, _ = authority.Server("127.0.0.1").Server()
	server.TLS.GetConfigForClient, server.TLS.NextProtos = nil, nil
	server.StartTLS()
	defer server.Close()
	must(t, os.WriteFile(token, []byte("wrong-token\n"), 0o600))
	f := start(t, Config{}, "sinks:", "- {name: archive, type: file, folder: out}",
		fmt.Sprintf("- {name: hec, type: splunk_hec, url: %q, token_file: %s, ca_file: %s, cert_file: %s, key_file: %s}", server.URL, token, client.Authority, client.Certificate, client.Key))
	// The first record is that of the settings.
	f.add(from("a", "1"), counting(1, 200, 0))
	f.await(func() bool {
		return f.exporters[1].report().GetPosition() == 201 && f.exporters[2].report().GetError() != ""
	})
	if cause := f.exporters[2].report().GetError(); !strings.Contains(cause, "403") || strings.Contains(cause, "wrong-token") {
		t.Errorf("got %q", cause)
	}
	must(t, os.WriteFile(token, []byte("secret-token\n"), 0o600))
	f.await(func() bool { return f.exporters[2].report().GetPosition() == 201 })
	f.Close()
	f = start(t, f.config)
	f.add(from("a", "1"), counting(201, 201, 0))
	f.await(func() bool { return f.exporters[2].report().GetPosition() == 203 })
	hec.mu.Lock()
	defer hec.mu.Unlock()
	if len(hec.indexed) != 203 || !slices.IsSorted(hec.indexed) || len(slices.Compact(hec.indexed)) != 203 {
		t.Errorf("indexed: %v", hec.indexed)
	}
}

func TestFilesRotateAndLoseATornLine(t *testing.T) {
	f := start(t, Config{}, "sinks: [{name: archive, type: file, folder: out, file_size: 5KB, files: 2}]")
	var names []string
	for n := 1; n <= 7; n++ {
		f.add(from("a", "1"), counting(n, n, 1000))
		f.await(func() bool { return f.exporters[1].report().GetPosition() == int64(n+1) })
		names, _ = filepath.Glob(f.config.Dir + "/out/*")
		if text, _ := os.ReadFile(names[len(names)-1]); n < 7 {
			must(t, os.WriteFile(names[len(names)-1], append(text, `{"torn`...), 0o600))
		}
	}
	var kept []string
	for _, name := range names {
		text, _ := os.ReadFile(name)
		for line := range strings.Lines(string(text)) {
			var event struct{ Message string }
			must(t, json.Unmarshal([]byte(line), &event))
			kept = append(kept, event.Message)
		}
	}
	if len(names) != 2 || strings.Join(kept, " ") != "5 6 7" {
		t.Errorf("%v hold %v", names, kept)
	}
}
