// Package ocsf renders events as OCSF 1.8.0, and says what a query may ask of one.
//
// Any string in an event may come from a workload. The result is one line of printable ASCII all the same.
package ocsf

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"unicode/utf16"

	"github.com/openshell/openshell/internal/version"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	schemaVersion = "1.8.0"
	// other is every enumeration's value for what it does not list.
	other = 99
)

type object map[string]any

// put leaves out what is empty.
func (o object) put(key string, value any) object {
	switch v := value.(type) {
	case string:
		if v == "" {
			return o
		}
	case []string:
		if len(v) == 0 {
			return o
		}
	case object:
		if len(v) == 0 {
			return o
		}
	case int64:
		if v == 0 {
			return o
		}
	}
	o[key] = value
	return o
}

// enum sets a number and its caption.
func (o object) enum(key string, id int, caption string) { o[key+"_id"], o[key] = id, caption }

// record is an OCSF event in the making.
type record struct {
	object
	event           *auditv1.Event
	actor, unmapped object
	activity        int
	activityName    string
}

var severities = []string{"Unknown", "Informational", "Low", "Medium", "High", "Critical", "Fatal"}

// Marshal accepts any event, however incomplete. It adds no line break.
func Marshal(event *auditv1.Event) []byte {
	origin, class := event.GetOrigin(), ClassOf(event)
	r := &record{object: object{}, event: event, actor: object{}, unmapped: object{}, activity: other, activityName: "Message"}
	r.actor.put("user", object{}.put("name", userOf(origin, event)))
	r.addDetail()

	severity := int(event.GetSeverity())
	if severity < 0 || severity >= len(severities) {
		severity = 0
	}
	r.enum("severity", severity, severities[severity])
	// Only an id of 99 lets a name be our own, and only the base event has that type.
	typeName := r.activityName
	if r.activity == other && class != 0 {
		typeName = "Other"
	}
	maps.Copy(r.object, object{
		"class_uid": class, "class_name": Classes[class].Name, "category_uid": class / 1000, "category_name": Classes[class].Category,
		"activity_id": r.activity, "activity_name": r.activityName,
		"type_uid": int(class)*100 + r.activity, "type_name": Classes[class].Name + ": " + typeName,
		"time": event.GetTime().AsTime().UnixMilli(), "metadata": metadata(event), "device": device(origin),
	})
	r.unmapped.put("record", event.GetRecord().GetPosition()).put("cursor", event.GetRecord().GetCursor()).
		put("stream", origin.GetStream()).put("creator", origin.GetCreator())
	r.put("message", event.GetMessage()).put("actor", r.actor).put("unmapped", r.unmapped)

	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(r.object) // it holds only strings, numbers, lists and maps
	return printable(bytes.TrimSpace(text.Bytes()))
}

// printable escapes what JSON may leave as it is, though a terminal or a syslog server would act on it.
func printable(text []byte) []byte {
	if !slices.ContainsFunc(text, func(c byte) bool { return c > '~' }) {
		return text
	}
	var escaped []byte
	for _, r := range string(text) {
		if r <= '~' {
			escaped = append(escaped, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

func metadata(event *auditv1.Event) object {
	product := "OpenShell Gateway"
	if event.GetOrigin().GetSource() == auditv1.Source_SOURCE_SANDBOX {
		product = "OpenShell Sandbox Supervisor"
	}
	profiles := []string{"container", "host", "security_control"}
	if flowOf(event) != nil {
		profiles = append(profiles, "network_proxy")
	}
	m := object{"version": schemaVersion, "profiles": profiles, "product": object{"name": product, "vendor_name": "OpenShell", "version": version.Current}}
	if stored := event.GetRecord().GetStoreTime(); stored != nil {
		m["logged_time"] = stored.AsTime().UnixMilli()
	}
	if workspace := event.GetOrigin().GetWorkspace(); workspace != "-" {
		m.put("tenant_uid", workspace)
	}
	return m.put("uid", event.GetRecord().GetUid()).put("sequence", int64(event.GetSequence()))
}

// device holds the sandbox as its container, which the schema does not allow at the top.
func device(origin *auditv1.Origin) object {
	d := object{"name": cmp.Or(origin.GetSandboxName(), "gateway"), "os": object{"name": "Linux", "type_id": 200, "type": "Linux"}}.put("hostname", origin.GetHostname())
	if origin.GetSandboxUid() == "" {
		d.enum("type", 1, "Server")
		return d
	}
	d.enum("type", other, "Sandbox")
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(origin.GetLabels())) {
		labels = append(labels, key+"="+origin.GetLabels()[key])
	}
	return d.put("uid", origin.GetSandboxUid()).put("container", object{"uid": origin.GetSandboxUid()}.put("name", origin.GetSandboxName()).put("labels", labels))
}
