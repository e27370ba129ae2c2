package safetext

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestLine(t *testing.T) {
	for in, want := range map[string]string{
		"/usr/bin/curl": "/usr/bin/curl",
		"naïve 日本":      "naïve 日本",
		"a\nb":          `a\u{a}b`,
		"\x1b[2J":       `\u{1b}[2J`,
		"\u009b2J":      `\u{9b}2J`,
		"\x9b2J":        `\u{fffd}2J`,
		"x\u202ey":      `x\u{202e}y`,
	} {
		if got := Line(in); got != want {
			t.Errorf("Line(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestAnyBytesBecomeBoundedPrintableText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) + rapid.String().Draw(t, "text")
		if line := Line(s); !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) {
			t.Fatalf("Line gave %q", line)
		}
		limit := rapid.IntRange(0, 20).Draw(t, "limit")
		if clipped := Clip(s, limit); !utf8.ValidString(clipped) || len(clipped) > limit+len("...") {
			t.Fatalf("Clip gave %q", clipped)
		}
	})
}
