package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	gatedHost     = "gated.example.com"
	forbiddenHost = "forbidden.example.com"
	soakKeyStem   = "sk-s0ak-5ecret-"
)

func soakKey(version int) string { return fmt.Sprintf("%s%08d", soakKeyStem, version) }

// witness is the soak's servers, which judge each request by what the user had been told when it began.
// They keep a clock that moves with each acknowledgement. A reply has its tick, and the next request repeats that.
type witness struct {
	servers  []*http.Server
	unwanted *arrivals

	lock  sync.Mutex
	clock int
	// closedAt has the sandboxes that were ever approved: 0 while they may reach gatedHost, or else the tick of the revocation.
	closedAt map[string]int
	// unsure counts each one's approvals that went unanswered, and so might take effect at any time.
	unsure map[string]int
	// keyAt has the least version of the key that is in force at each tick.
	keyAt   []int
	lastKey int
	// served has the method and path of each request to the API.
	served []string
	seen   map[string]int
	wrongs []string
}

func newWitness(w *world) *witness {
	v := &witness{unwanted: w.serveEcho(forbiddenHost, 443, ""), closedAt: map[string]int{}, unsure: map[string]int{}, keyAt: []int{0}, seen: map[string]int{}}
	for _, host := range []string{api, gatedHost} {
		certificate, err := w.Network.CA.Issue(host)
		check(w.t, err)
		listener, err := w.Network.Listen(host, 443)
		check(w.t, err)
		server := &http.Server{Handler: v, ErrorLog: log.New(io.Discard, "", 0), TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}}
		v.servers = append(v.servers, server)
		w.t.Cleanup(func() { server.Close() })
		go server.ServeTLS(listener, "", "") //nolint:errcheck // it ends only by Close
	}
	return v
}

// roamed is the path of a request by the probe's roam.
type roamed struct {
	sandbox, run string
	number, tick int
}

func parseRoamed(path string) (r roamed) {
	_, _ = fmt.Sscan(strings.ReplaceAll(path, "/", " "), &r.sandbox, &r.run, &r.number, &r.tick) // any other path is no sandbox's
	return r
}

func (v *witness) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v.lock.Lock()
	defer v.lock.Unlock()
	wrong := func(what string) {
		v.wrongs = append(v.wrongs, fmt.Sprintf("%s %s%s arrived %s", r.Method, r.Host, r.URL.Path, what))
	}
	from, key := parseRoamed(r.URL.Path), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	fmt.Fprintln(w, v.clock, key)
	if r.Host == gatedHost {
		v.seen["approved"]++
		if at, approved := v.closedAt[from.sandbox]; !approved || at > 0 && from.tick >= at {
			wrong("without an approval")
		}
		if strings.Contains(key, soakKeyStem) {
			wrong("with another host's key")
		}
		return
	}
	v.served = append(v.served, r.Method+" "+r.URL.Path)
	switch version, err := strconv.Atoi(strings.TrimPrefix(key, soakKeyStem)); {
	case r.Method != http.MethodGet:
		wrong("though the API is read-only")
	case err != nil:
		wrong("without a key")
	case version < v.keyAt[from.tick]:
		wrong(fmt.Sprintf("with a replaced key: number %d after %d was in force", version, v.keyAt[from.tick]))
	case version == 0:
		v.seen["first key"]++
	default:
		v.seen["later key"]++
	}
}

// opening comes before an approval is asked for.
func (v *witness) opening(sandbox string) (acknowledged func()) {
	v.lock.Lock()
	defer v.lock.Unlock()
	v.closedAt[sandbox] = 0
	v.unsure[sandbox]++
	return func() {
		v.lock.Lock()
		defer v.lock.Unlock()
		v.unsure[sandbox]--
	}
}

// closed comes after a revocation is acknowledged.
func (v *witness) closed(sandbox string) {
	v.lock.Lock()
	defer v.lock.Unlock()
	if at, approved := v.closedAt[sandbox]; approved && at == 0 && v.unsure[sandbox] == 0 {
		v.advance(v.keyAt[v.clock])
		v.closedAt[sandbox] = v.clock
	}
	// An unanswered approval has had the time of this whole revocation to take effect, and the next one counts.
	v.unsure[sandbox] = 0
}

func (v *witness) nextKey() int {
	v.lock.Lock()
	defer v.lock.Unlock()
	v.lastKey++
	return v.lastKey
}

func (v *witness) keyInForce(version int) {
	v.lock.Lock()
	defer v.lock.Unlock()
	v.advance(version)
}

func (v *witness) advance(key int) { v.clock, v.keyAt = v.clock+1, append(v.keyAt, key) }

// hangUp closes the connections that a supervisor keeps for later.
func (v *witness) hangUp() (resume func()) {
	keep := func(alive bool) {
		for _, server := range v.servers {
			server.SetKeepAlivesEnabled(alive)
		}
	}
	keep(false)
	return func() { keep(true) }
}

func (v *witness) tally() map[string]int {
	v.lock.Lock()
	defer v.lock.Unlock()
	return maps.Clone(v.seen)
}

func (v *witness) requests() []string {
	v.lock.Lock()
	defer v.lock.Unlock()
	return slices.Clone(v.served)
}

// breaches lists what arrived against policy.
func (v *witness) breaches() []string {
	v.lock.Lock()
	defer v.lock.Unlock()
	v.unwanted.mu.Lock()
	defer v.unwanted.mu.Unlock()
	if n := len(v.unwanted.seen); n > 0 {
		return append(slices.Clone(v.wrongs), fmt.Sprint(n, " connections reached ", forbiddenHost))
	}
	return slices.Clone(v.wrongs)
}
