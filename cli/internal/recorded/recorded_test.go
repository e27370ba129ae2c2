package recorded

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	curl    = `flow {executable: "/bin/curl" pid: 7 host: "a.example.com" port: 443`
	allowed = `decision {verdict: VERDICT_ALLOWED engine: "opa"}`
	open    = `network {activity: ACTIVITY_OPEN ` + curl + ` ancestors: "/bin/sh" all_ancestors: true} ` + allowed + `}`
	get     = `http {` + curl + `} method: "GET" path: "/a" transfer {ip: "192.0.2.1"} ` + allowed + `}`
	slow    = `message: "under way: GET /a" network {activity: ACTIVITY_TRAFFIC ` + curl + `} ` + allowed + `}`
)

func fold(t *testing.T, texts ...string) *Traffic {
	t.Helper()
	traffic := new(Traffic)
	for _, text := range texts {
		event := new(auditv1.Event)
		if err := prototext.Unmarshal([]byte(text), event); err != nil {
			t.Fatal(err)
		}
		traffic.Add(event)
	}
	return traffic
}

func TestEventsFoldIntoFlows(t *testing.T) {
	for want, events := range map[string][]string{
		"[/bin/sh] passed=1 blind=false [192.0.2.1] GET /a x2;": {open, get, get},
		"[] passed=0 blind=false [192.0.2.1] GET /a x1;":        {get},
		"[/bin/sh] passed=1 blind=false [] GET /a x1;":          {open, slow},
		"[/bin/sh] passed=1 blind=false [192.0.2.1] GET /a x1;": {open, slow, get},
		"[/bin/sh] passed=2 blind=true [];":                     {open, open},
		"[/bin/sh] passed=1 blind=true [192.0.2.1] GET /a x1;":  {open, get, `network {activity: ACTIVITY_CLOSE ` + curl + `} transfer {} ` + allowed + `}`},
		"[/bin/sh] passed=2 blind=true [192.0.2.1] GET /a x1;":  {open, get, `network {activity: ACTIVITY_FAIL ` + curl + `}}`},
		"": {`network {activity: ACTIVITY_OPEN ` + curl + `} decision {verdict: VERDICT_ALLOWED engine: "owner"}}`, `network {activity: ACTIVITY_OTHER ` + curl + `}}`},
	} {
		var got strings.Builder
		for _, f := range fold(t, events...).Flows {
			fmt.Fprintf(&got, "%v passed=%d blind=%t %v", f.Ancestors, f.Passed(), f.Blind(), f.Addresses)
			for _, r := range f.Requests {
				fmt.Fprintf(&got, " %s %s x%d", r.Method, r.Path, r.Passed())
			}
			got.WriteString(";")
		}
		if got.String() != want {
			t.Errorf("got %q, want %q", &got, want)
		}
	}
}

func TestGapsAndThePeriod(t *testing.T) {
	traffic := fold(t, `time {seconds: 5} message: "9 older events were trimmed" diagnostic {target: "audit"}`,
		`time {seconds: 20} `+open, `time {seconds: 30} message: "dropped" finding {type: "openshell.audit.events_dropped"}`,
		`time {seconds: 10} message: "no gap" finding {type: "landlock-path-skipped"}`)
	if !slices.Equal(traffic.Gaps, []string{"9 older events were trimmed", "dropped"}) || traffic.From.Unix() != 10 || traffic.Until.Unix() != 30 {
		t.Errorf("got %q from %v to %v", traffic.Gaps, traffic.From, traffic.Until)
	}
}

func TestWhatDoesNotFitIsCounted(t *testing.T) {
	traffic := fold(t, open, get)
	traffic.size = maxBytes - entryBytes
	for _, path := range []string{"/a", "/b"} {
		flow := &auditv1.Flow{Executable: "/bin/curl", Pid: 7, Host: "a.example.com", Port: 443}
		traffic.Add(&auditv1.Event{Detail: &auditv1.Event_Http{Http: &auditv1.Http{Flow: flow, Method: "GET", Path: path}}})
	}
	if flow := traffic.Flows[0]; traffic.Overflow != 1 || len(flow.Requests) != 1 || !flow.Blind() {
		t.Errorf("overflow %d, and %+v", traffic.Overflow, flow)
	}
}
