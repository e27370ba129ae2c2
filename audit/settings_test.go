package audit

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMistakesInTheSettingsAreNamed(t *testing.T) {
	for text, cause := range map[string]string{
		"":                                       "version: 1",
		"version: 2\nnew: true":                  "upgrade",
		"version: 1\nretension: {}":              `line 2: unknown key "retension"`,
		"version: 1\nretention: {total_size: 5}": "total_size",
		"version: 1\nretention: {control_age: 999999d}": "too much",
		"version: 1\n---\nsinks: []":                    "one document",
		"version: 1\nsinks: [{name: a, type: file, folder: b}, {name: c, type: file, folder: ./b/}]": "sink a writes to that folder too",
		"version: 1\nsinks: secret":                                                        "wrong kind",
		"version: 1\nsinks: [{name: files, type: file}]":                                   "name of its own",
		"version: 1\nsinks: [{name: a, type: kafka}]":                                      "not one of",
		"version: 1\nsinks: [{name: a, type: otlp, token: secret}]":                        `unknown key "token"`,
		"version: 1\nsinks: [{name: a, type: otlp, url: 'http://a.example.com'}]":          "in clear",
		"version: 1\nsinks: [{name: a, type: otlp, url: 'https://u:secret@a'}]":            "login",
		"version: 1\nsinks: [{name: a, type: syslog, url: 'udp://a:514'}]":                 "tls://",
		"version: 1\nsinks: [{name: a, type: syslog, url: 'tls://a', index: b}]":           "index has no meaning",
		"version: 1\nsinks: [{name: a, type: otlp, url: 'https://a', token_file: secret}]": "names no file",
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(dir+"/audit.yaml", []byte(text), 0o600))
		if _, err := Open(t.Context(), Config{Dir: dir, File: dir + "/audit.yaml"}); !strings.Contains(fmt.Sprint(err), cause) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", text, err, cause)
		}
	}
}

func TestLimitsAreReadAsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hours, mib := rapid.Int64Range(1, 1e6).Draw(t, "hours"), rapid.Int64Range(1, 1e9).Draw(t, "MiB")
		got, err := parseSettings(fmt.Appendf(nil, "version: 1\nretention: {sandbox_age: %dh, control_size: %d MiB}", hours, mib), "/")
		if err != nil || got.sandbox != (limit{time.Duration(hours) * time.Hour, defaults.sandbox.size}) || got.control != (limit{defaults.control.age, mib << 20}) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func FuzzParseSettings(f *testing.F) {
	f.Add("version: 1\nretention: {sandbox_age: 1d, total_size: 9GB}\nsinks: [{name: a, type: file, folder: b, file_size: 1MiB}]")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parseSettings([]byte(text), "/")
		if err == nil && (min(s.sandbox.size, s.control.size, s.totalSize) <= 0 || min(s.sandbox.age, s.control.age, s.checkpointEvery) <= 0 || len(s.sinks) > maxSinks) {
			t.Fatalf("got %+v", s)
		}
	})
}
