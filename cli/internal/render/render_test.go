package render

import (
	"encoding/json"
	"io"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/testenv"
)

var awkward = rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
	"", "true", "null", "no", "1.0", "<<", "- a", "a: b", "\x1b[2J", "\u009b", "\u202e", "\U000e0001", "a\nb", "$(id)", "`id`", "'", `\'`, "*", "~", "a;b", "!",
}))

func TestDataSurvivesAndCannotActOnATerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key, value := awkward.Draw(t, "key"), awkward.Draw(t, "value")
		data := map[string]any{key: []any{value, true, nil, map[string]any{}}}
		for _, format := range []struct {
			print func(io.Writer, any) error
			read  func([]byte, any) error
		}{{JSON, json.Unmarshal}, {JSONLine, json.Unmarshal}, {YAML, yaml.Unmarshal}} {
			var text strings.Builder
			var back map[string]any
			if err := format.print(&text, data); err != nil {
				t.Fatal(err)
			}
			if err := format.read([]byte(text.String()), &back); err != nil || !reflect.DeepEqual(back, data) {
				t.Fatalf("%q reads back as %q, %v", &text, back, err)
			}
			if strings.ContainsFunc(strings.ReplaceAll(text.String(), "\n", ""), unprintable) {
				t.Fatalf("%q is not plain", &text)
			}
		}
	})
}

func TestTablesAndFieldsEscapeTheirValues(t *testing.T) {
	var text strings.Builder
	_ = Table(&text, [][]string{{"NAME", "PHASE"}, {"a\tb\n", ""}})
	_ = Fields(&text, "# ", [2]string{"Absent", ""}, [2]string{"Error", "x\nversion: 2"})
	if want := "NAME          PHASE\na\\u{9}b\\u{a}\n# Error: x\\u{a}version: 2\n"; text.String() != want {
		t.Errorf("got %q", &text)
	}
}

func TestAShellReadsAShellWordAsItIs(t *testing.T) {
	shell := testenv.Program(t, "sh")
	rapid.Check(t, func(t *rapid.T) {
		script, want := `printf '%s\n' start`, "start\n"
		for _, word := range rapid.SliceOf(awkward).Draw(t, "words") {
			script, want = script+" "+ShellWord(word), want+safetext.Line(word)+"\n"
		}
		if got, err := exec.Command(shell, "-c", script).Output(); err != nil || string(got) != want {
			t.Fatalf("%s printed %q, %v", script, got, err)
		}
	})
}
