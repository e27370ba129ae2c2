package ocsf

import (
	"bytes"
	"encoding/json"
	"testing"

	"pgregory.net/rapid"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

func TestAWorkloadsTextStaysText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.StringN(1, -1, -1), rapid.SampledFrom([]string{"\n{}", "\x1b[2J", "\u009b2J", "\x7f", "\u202e", "😀"})).Draw(t, "text")
		line := Marshal(&auditv1.Event{Detail: &auditv1.Event_Http{Http: &auditv1.Http{Flow: &auditv1.Flow{Executable: text, Host: text}, Method: text, Path: text}}})
		var read struct {
			Actor   struct{ Process struct{ Name string } }
			Request struct{ URL struct{ Path string } } `json:"http_request"`
		}
		if err := json.Unmarshal(line, &read); err != nil || read.Actor.Process.Name != text || read.Request.URL.Path != text ||
			bytes.ContainsFunc(line, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Fatalf("%q became %s: %v", text, line, err)
		}
	})
}
