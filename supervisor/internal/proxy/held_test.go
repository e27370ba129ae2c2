package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
	"github.com/openshell/openshell/supervisor/internal/drafts"
	"github.com/openshell/openshell/supervisor/internal/guard"
	"github.com/openshell/openshell/supervisor/internal/standin"
)

// asking is a rig under --ask, whose gateway's part the test plays.
type asking struct {
	*rig
	tray      *drafts.Tray
	questions chan asked
	count     atomic.Int32
	version   int64
}

type asked struct {
	rule    string
	answers chan<- *sessionv1.Answer
}

func (q asked) refuse() { q.answers <- &sessionv1.Answer{Refusal: "no"} }

func newAsking(t *testing.T, binary, endpoint string) *asking {
	a := &asking{
		rig:  newRig(t, readOnly, func(w http.ResponseWriter, r *http.Request) { n, _ := io.Copy(io.Discard, r.Body); fmt.Fprint(w, n) }),
		tray: drafts.NewTray(), questions: make(chan asked, drafts.MaxHeld),
	}
	a.Guard.Questions = drafts.NewQuestions(a.tray, func(ctx context.Context, q *sessionv1.Question) (*sessionv1.Answer, error) {
		answers := make(chan *sessionv1.Answer, 1)
		a.count.Add(1)
		a.questions <- asked{q.GetDraft().GetRule(), answers}
		select {
		case answer := <-answers:
			return answer, nil
		case <-t.Context().Done():
			return &sessionv1.Answer{Refusal: "the test is over"}, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	})
	a.Guard.Questions.SetTimeout(time.Minute)
	a.allow(binary, endpoint)
	return a
}

// allow puts one rule in force. The rig's client is /bin/client.
func (a *asking) allow(binary, endpoint string) {
	parsed, _, err := policy.Parse("test", fmt.Appendf(nil,
		"{version: 1, network_policies: {test: {binaries: [{path: %s}], endpoints: [{host: %s, ports: [80, 443], %s}]}}}", binary, host, endpoint))
	a.check(err)
	engine, err := gate.New(parsed, gate.Options{})
	a.check(err)
	a.version++
	a.Guard.Load(a.t.Context(), guard.Revision{Version: a.version, Engine: engine})
	a.tray.SetPolicy(parsed)
}

// verdicts sums the trail up, once it has that many waits and verdicts.
func (a *asking) verdicts(n int) string {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		a.check(a.Journal.Flush(a.t.Context()))
		var words []string
		a.mu.Lock()
		for _, event := range a.events {
			switch network := event.GetNetwork(); {
			case network.GetActivity() == auditv1.Network_ACTIVITY_OTHER:
				words = append(words, "waits")
			case network.GetActivity() == auditv1.Network_ACTIVITY_OPEN:
				words = append(words, "connection "+network.GetDecision().GetVerdict().String())
			case event.GetHttp() != nil:
				words = append(words, event.GetHttp().GetMethod()+" "+event.GetHttp().GetDecision().GetVerdict().String())
			}
		}
		a.mu.Unlock()
		if len(words) >= n || time.Now().After(deadline) {
			return strings.ReplaceAll(strings.Join(words, ", "), "VERDICT_", "")
		}
	}
}

// send makes a request aside, and returns where its status and body will come.
func (a *asking) send(client *http.Client, method, path string, size int) <-chan string {
	reply := make(chan string, 1)
	go func() {
		request, _ := http.NewRequestWithContext(a.t.Context(), method, "https://"+host+path, bytes.NewReader(make([]byte, size)))
		response, err := client.Do(request)
		if err != nil {
			reply <- err.Error()
			return
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		reply <- fmt.Sprint(response.StatusCode, " ", string(body))
	}()
	return reply
}

func TestAHeldConnectionShakesHandsAndGoesOnWhenApproved(t *testing.T) {
	a := newAsking(t, "/bin/other", readOnly)
	conn := a.open(standin.Proxy)
	_, err := io.WriteString(conn, "CONNECT "+host+":443 HTTP/1.1\r\nHost: "+host+"\r\n\r\n")
	a.check(err)
	_, err = io.ReadFull(conn, make([]byte, len(established)))
	a.check(err)
	secure := tls.Client(conn, &tls.Config{RootCAs: a.roots, ServerName: host})
	a.check(secure.Handshake())
	contains(t, (<-a.questions).rule, "/bin/client", "read-only")
	equal(t, a.verdicts(1), "waits")

	a.allow("/bin/client", readOnly)
	equal(t, a.ask(secure, "GET /x HTTP/1.1\r\nHost: "+host+"\r\n\r\n"), "200 0")
	equal(t, a.verdicts(3), "waits, connection ALLOWED, GET ALLOWED")
}

func TestAHeldRequestIsJudgedInFullByTheNewRevision(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		a := newAsking(t, "/bin/other", readOnly)
		reply := a.send(a.client(http2), http.MethodPost, "/up", 300<<10)
		<-a.questions
		a.allow("/bin/client", readOnly)
		contains(t, (<-a.questions).rule, "POST", "/up")
		equal(t, a.arrived(), "")
		a.allow("/bin/client", full)
		equal(t, <-reply, "200 307200")
		equal(t, a.verdicts(4), "waits, connection ALLOWED, waits, POST ALLOWED")

		a.allow("/bin/client", readOnly)
		reply = a.send(a.client(http2), http.MethodPost, "/other", 1)
		<-a.questions
		a.allow("/bin/client", full+", deny_rules: [{method: POST, path: /other}]")
		contains(t, <-reply, "403", "blocked by deny rule")
		equal(t, a.arrived(), "POST "+host+"/up")
	}
}

func TestARefusalIsTheOrdinaryDenial(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		a := newAsking(t, "/bin/other", readOnly)
		client := a.client(http2)
		reply := a.send(client, http.MethodGet, "/x", 0)
		(<-a.questions).refuse()
		contains(t, <-reply, "403", `"error":"policy_denied"`, "GET "+host+":443/x not permitted by policy")
		equal(t, a.verdicts(2), "waits, connection DENIED")

		// The refusal does not stick to the client's connection.
		a.allow("/bin/client", readOnly)
		equal(t, <-a.send(client, http.MethodGet, "/x", 0), "200 0")

		reply = a.send(client, http.MethodPut, "/x", 0)
		(<-a.questions).refuse()
		held := <-reply
		a.Guard.Questions.SetTimeout(0)
		equal(t, held, <-a.send(client, http.MethodPut, "/x", 0))
	}
}

func TestAnApprovalThatLiftsNothingEndsTheWait(t *testing.T) {
	a := newAsking(t, "/bin/client", readOnly)
	reply := a.send(a.client(false), http.MethodPut, "/x", 0)
	(<-a.questions).answers <- &sessionv1.Answer{PolicyVersion: a.version}
	contains(t, <-reply, "403")
	contains(t, a.log(), "approved, but is not in force")
}

func TestWhatMakesNoDraftNeverAsks(t *testing.T) {
	a := newAsking(t, "/bin/client", full+", deny_rules: [{method: DELETE, path: /**}]")
	contains(t, <-a.send(a.client(false), http.MethodDelete, "/x", 0), "403")
	client := []*runtimev1.Executable{{Path: []byte("/bin/client"), Sha256: make([]byte, 32)}}
	changed := []*runtimev1.Executable{{Path: []byte("/bin/client"), Sha256: bytes.Repeat([]byte{1}, 32)}}
	for to, caller := range map[string][]*runtimev1.Executable{"169.254.7.7:80": client, "203.0.113.9:6443": client, "203.0.113.9:80": changed, "203.0.113.9:81": nil} {
		at := netip.MustParseAddrPort(to)
		_, outcome := a.Open(t.Context(), &runtimev1.ConnectAttempt{Address: at.Addr().AsSlice(), Port: uint32(at.Port()), Executables: caller})
		equal(t, outcome, runtimev1.ConnectVerdict_OUTCOME_DENIED)
	}
	equal(t, strings.Contains(a.verdicts(6), "waits"), false)
}

func TestBytesAreHeldWhereThereIsNoRequest(t *testing.T) {
	a := newAsking(t, "/bin/other", "tls: skip")
	conn := a.dial(443)
	names := make(chan string, 1)
	go func() {
		secure := tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
		if err := secure.Handshake(); err != nil {
			names <- err.Error()
			return
		}
		names <- fmt.Sprint(secure.ConnectionState().PeerCertificates[0].Subject.Organization)
	}()
	<-a.questions
	a.allow("/bin/client", "tls: skip")
	equal(t, <-names, "[Acme Co]") // httptest's own certificate

	for _, said := range []string{"", "\x00\x01"} {
		conn = a.dial(5000)
		_, err := io.WriteString(conn, said)
		a.check(err)
		(<-a.questions).refuse()
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("after %q got %v, want a reset", said, err)
		}
	}
}

func TestAClientThatLeavesIsNotForwardedAndItsRetryJoins(t *testing.T) {
	for _, binary := range []string{"/bin/other", "/bin/client"} {
		for _, size := range []int{0, 10 << 10} {
			a := newAsking(t, binary, readOnly)
			admitted := strings.Count(binary, "client")
			conn := tls.Client(a.dial(443), &tls.Config{RootCAs: a.roots, ServerName: host})
			_, err := fmt.Fprintf(conn, "POST /x HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", host, size, make([]byte, size))
			a.check(err)
			<-a.questions
			conn.Close()
			contains(t, a.verdicts(2+admitted), "DENIED")

			reply := a.send(a.client(false), http.MethodPost, "/x", size)
			equal(t, strings.Count(a.verdicts(3+2*admitted), "waits"), 2)
			a.allow("/bin/client", full)
			contains(t, <-reply, "200")
			equal(t, a.count.Load(), 1)
			equal(t, a.arrived(), "POST "+host+"/x")
		}
	}
}

func TestHeldFlowsAreBounded(t *testing.T) {
	a := newAsking(t, "/bin/other", readOnly)
	addr, _ := a.Names.Address(host)
	try := func(port uint16) runtimev1.ConnectVerdict_Outcome {
		carry, outcome := a.Open(t.Context(), &runtimev1.ConnectAttempt{
			Address: addr.AsSlice(), Port: uint32(port), Executables: []*runtimev1.Executable{{Path: []byte("/bin/client"), Sha256: make([]byte, 32)}},
		})
		if carry != nil {
			t.Cleanup(func() { carry(nil) })
		}
		return outcome
	}
	first, port := a.dial(443), uint16(7000)
	for ; try(port) == runtimev1.ConnectVerdict_OUTCOME_ALLOWED; port++ {
	}
	equal(t, port, 7031) // with the first, 32 questions
	for range drafts.MaxHeld - 32 {
		equal(t, try(443), runtimev1.ConnectVerdict_OUTCOME_ALLOWED)
	}
	equal(t, try(443), runtimev1.ConnectVerdict_OUTCOME_DENIED)
	first.Close()
	a.verdicts(drafts.MaxHeld + 3)
	equal(t, try(443), runtimev1.ConnectVerdict_OUTCOME_ALLOWED)
}

func TestTheStreamsOfAHeldConnectionAreBounded(t *testing.T) {
	a := newAsking(t, "/bin/other", readOnly)
	a.check(a.requests.Acquire(t.Context(), maxRequests-1))
	defer a.requests.Release(maxRequests - 1)
	client := a.client(true)
	first, second := a.send(client, http.MethodGet, "/x", 0), a.send(client, http.MethodGet, "/x", 0)
	var reply string
	select {
	case reply = <-first:
		first = second
	case reply = <-second:
	case <-time.After(time.Minute):
	}
	contains(t, reply, "requests under way")
	a.allow("/bin/client", readOnly)
	equal(t, <-first, "200 0")
}

func TestHeldStreamsDelayNoOther(t *testing.T) {
	a := newAsking(t, "/bin/client", "protocol: rest, enforcement: enforce, rules: [{allow: {method: POST, path: /open}}]")
	client := a.client(true)
	equal(t, <-a.send(client, http.MethodPost, "/open", 0), "200 0")
	var held []<-chan string
	for i := range http2Window/http2StreamWindow - 1 {
		held = append(held, a.send(client, http.MethodPost, fmt.Sprint("/held", i), 1<<20))
		<-a.questions
	}
	// One more could take the last of the connection's window.
	contains(t, <-a.send(client, http.MethodPost, "/more", 1<<20), "403")
	equal(t, <-a.send(client, http.MethodPost, "/open", 1<<20), "200 1048576")
	a.allow("/bin/client", full)
	for _, reply := range held {
		equal(t, <-reply, "200 1048576")
	}
}

func TestWithoutAGatewayTheWaitEndsInADenialAndADraft(t *testing.T) {
	a := newAsking(t, "/bin/client", readOnly)
	denials := make(chan proposal.Denial, 1)
	a.Guard.OnDenial = func(d proposal.Denial) { denials <- d }
	a.Guard.Questions = drafts.NewQuestions(a.tray, func(context.Context, *sessionv1.Question) (*sessionv1.Answer, error) { return nil, errors.New("away") })
	a.Guard.Questions.SetTimeout(time.Millisecond)
	contains(t, <-a.send(a.client(false), http.MethodPut, "/x", 0), "403")
	equal(t, (<-denials).Path, "/x")
}
