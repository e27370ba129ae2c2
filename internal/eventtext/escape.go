package eventtext

import (
	"slices"
	"strings"

	"github.com/openshell/openshell/internal/safetext"
)

var (
	wordEscapes  = strings.NewReplacer(`\`, `\\`, `[`, `\[`, `]`, `\]`, " ", `\u{20}`)
	titleEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`)
	lineBreaks   = strings.NewReplacer("\r", " ", "\n", " ")
)

// word escapes a value so that it holds no space and no bare bracket.
func word(value string) string { return safetext.Line(wordEscapes.Replace(value)) }

func text(value string) string { return safetext.Line(lineBreaks.Replace(value)) }

func title(value string) string {
	return `"` + safetext.Line(titleEscapes.Replace(safetext.Clip(value, maxMessage))) + `"`
}

// join, tagged and bracket leave no trace of an absent part.
func join(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

func tagged(tag, value string) string {
	if value == "" {
		return ""
	}
	return tag + ":" + value
}

func bracket(parts ...string) string {
	if inside := join(parts...); inside != "" {
		return "[" + inside + "]"
	}
	return ""
}
