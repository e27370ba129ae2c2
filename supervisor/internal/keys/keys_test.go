package keys

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	held  = marker + "s1_KEY"
	value = `real"key&1`
)

var (
	api      = []*sessionv1.Binding{{Host: "*.example.com", Ports: []uint32{443}, Path: "/v1/**"}}
	anywhere = &sessionv1.Reach{Bindings: api, Anywhere: true}
	bound    = Destination{Server: Server{Host: "api.example.com", Port: 443}, Path: "/v1/a", Protected: true}
)

func lease(key *sessionv1.LeasedKey) *sessionv1.CredentialLease {
	return &sessionv1.CredentialLease{Duration: durationpb.New(time.Hour), Keys: map[string]*sessionv1.LeasedKey{held: key}}
}

func newRing(reaches ...*sessionv1.Reach) *Ring {
	r := &Ring{}
	r.Configure([]*sessionv1.Credential{{Variable: "KEY", Placeholder: held, Reaches: reaches}})
	r.Fill(lease(&sessionv1.LeasedKey{Value: []byte(value)}), time.Now())
	return r
}

// send returns a request "TARGET" or "TARGET\nNAME: VALUE" as it would leave, or the code of its refusal.
func send(r *Ring, to Destination, request string) string {
	target, field, _ := strings.Cut(strings.ReplaceAll(request, "$", held), "\n")
	path, query, _ := strings.Cut(target, "?")
	name, text, _ := strings.Cut(field, ": ")
	header := http.Header{name: {text}}
	use := r.Use(to, func() {})
	defer use.End()
	path, query, err := use.Head("GET", path, query, header)
	if err != nil {
		return err.Code
	}
	return strings.TrimSuffix(strings.TrimSuffix(path+"?"+query, "?")+"\n"+name+": "+header[name][0], "\n: ")
}

func basic(login string) string {
	return "/\nAuthorization: Basic " + base64.StdEncoding.EncodeToString([]byte(login))
}

func expect(t *testing.T, r *Ring, cases map[string]string) {
	t.Helper()
	for request, want := range cases {
		if got := send(r, bound, request); got != want {
			t.Errorf("%q: got %q, want %q", request, got, want)
		}
	}
}

func TestSubstitution(t *testing.T) {
	expect(t, newRing(anywhere), map[string]string{
		"/\nAuthorization: Bearer $":                  "/\nAuthorization: Bearer " + value,
		"/\nX-Key: $":                                 "/\nX-Key: " + value,
		"/\nX-Key: xoxb-OPENSHELL-RESOLVE-ENV-s1_KEY": "/\nX-Key: " + value,
		basic("git:" + held):                          basic("git:" + value),
		"/bot$/send?a=%41+b&k=$":                      "/botreal%22key&1/send?a=%41+b&k=real%22key%261",
		"/?k=openshell%3Aresolve%3aenv%3As1_KEY":      "/?k=real%22key%261",

		"/\nCookie: sid=$":                   CodeUnavailable,
		"/\nX-Key: $x":                       CodeUnavailable,
		"/\nX-Key: " + marker + "KEY":        CodeUnavailable,
		"/\nX-Key: %6fpenshell:resolve:env:": CodeUnavailable,
		"/\nOpenshell-Resolve-Env-S1_key: 1": CodeUnavailable,
		"/?$=1":                              CodeUnavailable,
		"/?k=1;title=$":                      CodeUnavailable,
		basic("git:" + marker + "s2_KEY"):    CodeUnavailable,
	})
}

func TestKeyGoesOnlyWhereItsProfileSays(t *testing.T) {
	expect(t, newRing(&sessionv1.Reach{Bindings: api, Header: "x-api-key", QueryParam: "key", PathTemplate: "/bot{credential}/send"}), map[string]string{
		"/\nAuthorization: token $": "/\nAuthorization: token " + value,
		"/\nX-Api-Key: $":           "/\nX-Api-Key: " + value,
		"/bot$?key=$":               "/botreal%22key&1?key=real%22key%261",
		"/\nUser-Agent: $":          CodeMismatch,
		"/?title=$":                 CodeMismatch,
		"/files/$":                  CodeMismatch,
		"/bot$/$":                   CodeMismatch,
	})
}

func TestKeyGoesOnlyToItsBinding(t *testing.T) {
	entered := &sessionv1.Reach{Anywhere: true, Bindings: []*sessionv1.Binding{{Host: "api.example.com", Ports: []uint32{443, 80}}}}
	for name, change := range map[string]func(*Destination){
		"host":                        func(d *Destination) { d.Host = "example.org" },
		"host added after it was set": func(d *Destination) { d.Host = "new.example.com" },
		"port":                        func(d *Destination) { d.Port = 80 },
		"path":                        func(d *Destination) { d.Path = "/v2/a" },
		"in clear":                    func(d *Destination) { d.Protected = false },
	} {
		to := bound
		change(&to)
		if got := send(newRing(anywhere, entered), to, "/\nAuthorization: $"); got != CodeMismatch {
			t.Errorf("%s: got %q", name, got)
		}
	}
	expect(t, newRing(&sessionv1.Reach{AnyDestination: true, Anywhere: true}), map[string]string{"/?k=$": CodeMismatch})
}

func TestBodies(t *testing.T) {
	use := newRing(anywhere).Use(bound, func() {})
	defer use.End()
	for kind, want := range map[string]string{
		"application/json; charset=utf-8":   `k=real\"key\u00261`,
		"application/x-www-form-urlencoded": "k=real%22key%261",
		"text/plain":                        "k=" + value,
		"application/octet-stream":          "",
	} {
		got, err := use.Body([]byte("k="+held), true, http.Header{"Content-Type": {kind}}, true)
		if string(got) != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v", kind, got, err)
		}
	}
}

func TestKeyEndsWithItsLeaseExpiryOrAttachment(t *testing.T) {
	for name, c := range map[string]struct {
		end     func(*Ring)
		cutsOff bool
	}{
		"lease":    {func(*Ring) { time.Sleep(time.Hour); synctest.Wait() }, true},
		"detached": {func(r *Ring) { r.Configure(nil) }, true},
		"expired": {func(r *Ring) {
			r.Fill(lease(&sessionv1.LeasedKey{Value: []byte(value), ExpireTime: timestamppb.Now()}), time.Now())
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRing(anywhere)
				ctx, cancel := context.WithCancel(t.Context())
				use := r.Use(bound, cancel)
				if _, _, err := use.Head("GET", "/"+held, "", nil); err != nil {
					t.Fatal(err)
				}
				context.AfterFunc(ctx, use.End)
				c.end(r)
				expect(t, r, map[string]string{"/$": CodeUnavailable})
				if cutOff := ctx.Err() != nil; cutOff != c.cutsOff {
					t.Errorf("the open exchange was cut off: %v", cutOff)
				}
				if r.Mask(bound.Server).Text(value) == value {
					t.Error("the old value is no longer masked")
				}
			})
		})
	}
}

func TestRingNeverPrintsAValue(t *testing.T) {
	if text := fmt.Sprintf("%+v", newRing(anywhere).keys[held]); strings.Contains(text, value) {
		t.Error(text)
	}
}

func checkRequest(t interface{ Fatalf(string, ...any) }, r *Ring, request string) {
	got := send(r, bound, request)
	target, field, _ := strings.Cut(got, "\n")
	if hasMarker(target) || hasMarker(field) {
		t.Fatalf("a placeholder goes out: %q", got)
	}
	if !strings.Contains(request, "real") && (strings.Contains(target, "real") || strings.Contains(field, "real") && !strings.EqualFold(strings.Split(field, ":")[0], "Authorization")) {
		t.Fatalf("the key is outside Authorization: %q", got)
	}
}

func TestNoPlaceholderLeavesAndNoKeyStrays(t *testing.T) {
	r := newRing(&sessionv1.Reach{Bindings: api})
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"$", marker, aliasMarker, "s1_KEY", "%6f", "penshell:resolve:env:", "Bearer ", "k=", "&", "/"}), 0, 4),
		func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{"Authorization", "Cookie"}).Draw(t, "name")
		checkRequest(t, r, "/"+text.Draw(t, "path")+"?"+text.Draw(t, "query")+"\n"+name+": "+text.Draw(t, "value"))
	})
}

func FuzzHead(f *testing.F) {
	r := newRing(&sessionv1.Reach{Bindings: api})
	f.Add("/a?k=$", "Bearer $")
	f.Fuzz(func(t *testing.T, target, text string) {
		for _, name := range []string{"Authorization", "Cookie"} {
			checkRequest(t, r, strings.ReplaceAll(target, "\n", "")+"\n"+name+": "+text)
		}
	})
}

func TestValueIsGoodOnlyUnderTheReachItWasEnteredFor(t *testing.T) {
	r := newRing(anywhere)
	r.Configure([]*sessionv1.Credential{{Placeholder: held, Reaches: []*sessionv1.Reach{anywhere}, Entry: "wider"}})
	expect(t, r, map[string]string{"/$": CodeUnavailable})
	r.Fill(lease(&sessionv1.LeasedKey{Value: []byte("older")}), time.Now())
	expect(t, r, map[string]string{"/$": CodeUnavailable})
	r.Fill(lease(&sessionv1.LeasedKey{Value: []byte("newer"), Entry: "wider"}), time.Now())
	expect(t, r, map[string]string{"/$": "/newer"})
}

func TestOnlyAUserOrTheKeysOwnProfileCanAskForItInABody(t *testing.T) {
	rewriting := func(path string) *sessionv1.Reach {
		return &sessionv1.Reach{Bindings: append([]*sessionv1.Binding{{Host: bound.Host, Ports: []uint32{443}, Path: path, InMessages: true}}, api...)}
	}
	for entered, want := range map[string]string{bound.Path: value, "/v1/login": ""} {
		use := newRing(rewriting(bound.Path), rewriting(entered)).Use(bound, func() {})
		if got, _ := use.Message([]byte(held), false); string(got) != want {
			t.Errorf("entered for %s: got %q", entered, got)
		}
		if got, err := use.Body([]byte(held), true, http.Header{"Content-Type": {"text/plain"}}, false); err == nil {
			t.Errorf("a key for messages went into a body: %q", got)
		}
		use.End()
	}
}

func FuzzBody(f *testing.F) {
	r := newRing(anywhere)
	f.Add(`{"k": "$"}`)
	f.Fuzz(func(t *testing.T, text string) {
		body := []byte(strings.ReplaceAll(text, "$", held))
		use := r.Use(bound, func() {})
		defer use.End()
		asBody, bodyErr := use.Body(body, true, http.Header{"Content-Type": {"application/json"}}, true)
		asMessage, messageErr := use.Message(body, true)
		if bodyErr == nil && hasMarker(string(asBody)) || messageErr == nil && hasMarker(string(asMessage)) {
			t.Fatalf("a placeholder is left in %q", body)
		}
		if !hasMarker(string(body)) && (bodyErr != nil || string(asBody) != string(body)) {
			t.Fatalf("%q has no placeholder, and was changed or refused", body)
		}
	})
}
