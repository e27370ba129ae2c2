package document

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// YAML prints a non-empty map in block style. The output depends on no library's
// choices, so a hash of it stays the same from release to release.
func (n *Node) YAML() []byte { return n.appendBlock(nil, 0, false) }

// appendBlock writes a collection; inline means that its first line is already begun.
func (n *Node) appendBlock(out []byte, depth int, inline bool) []byte {
	for i, item := range n.Items {
		if i > 0 || !inline {
			out = appendIndent(out, depth)
		}
		if n.Kind == List {
			out = append(out, '-')
		} else {
			out = append(appendYAMLString(out, item.Key), ':')
		}
		switch {
		case len(item.Items) > 0 && n.Kind == List:
			out = item.appendBlock(append(out, ' '), depth+1, true)
		case len(item.Items) > 0:
			out = item.appendBlock(append(out, '\n'), depth+1, false)
		case item.Kind == String:
			out = append(appendYAMLString(append(out, ' '), item.Text), '\n')
		default:
			out = append(item.appendJSON(append(out, ' '), 0), '\n')
		}
	}
	return out
}

// yamlWords are read as something other than text by YAML 1.1 or 1.2.
var yamlWords = []string{"true", "false", "null", "yes", "no", "on", "off", "y", "n"}

func appendYAMLString(out []byte, s string) []byte {
	plain := s != "" && (s[0] == '/' || unicode.IsLetter(rune(s[0]))) &&
		!strings.ContainsFunc(s, func(r rune) bool { return !isWordChar(r) && !strings.ContainsRune("/.-*", r) }) &&
		!slices.Contains(yamlWords, strings.ToLower(s))
	if plain {
		return append(out, s...)
	}
	return appendQuoted(out, s)
}

// JSON prints the tree with one value on each line.
func (n *Node) JSON() []byte { return append(n.appendJSON(nil, 0), '\n') }

func (n *Node) appendJSON(out []byte, depth int) []byte {
	switch n.Kind {
	case Null:
		return append(out, "null"...)
	case Bool, Number:
		return append(out, n.Text...)
	case String:
		return appendQuoted(out, n.Text)
	}
	brackets := "[]"
	if n.Kind == Map {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i, item := range n.Items {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendIndent(append(out, '\n'), depth+1)
		if n.Kind == Map {
			out = append(appendQuoted(out, item.Key), ": "...)
		}
		out = item.appendJSON(out, depth+1)
	}
	if len(n.Items) > 0 {
		out = appendIndent(append(out, '\n'), depth)
	}
	return append(out, brackets[1])
}

func appendIndent(out []byte, depth int) []byte {
	for range depth {
		out = append(out, "  "...)
	}
	return out
}

// appendQuoted uses only the escapes that YAML and JSON share, and hides nothing from a reader.
func appendQuoted(out []byte, s string) []byte {
	out = append(out, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			out = append(out, '\\', byte(r))
		case r <= 0xFFFF && !unicode.IsPrint(r):
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = append(out, string(r)...)
		}
	}
	return append(out, '"')
}
