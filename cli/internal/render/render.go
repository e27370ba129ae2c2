// Package render prints data as JSON, YAML and tables. Whatever strings the data
// holds, nothing that it prints can act on a terminal.
package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"

	"github.com/openshell/openshell/internal/safetext"
)

// JSON prints the value indented.
func JSON(w io.Writer, value any) error { return writeJSON(w, value, "  ") }

// JSONLine prints the value on one line.
func JSONLine(w io.Writer, value any) error { return writeJSON(w, value, "") }

func writeJSON(w io.Writer, value any, indent string) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	return writeEscaped(w, text.String(), func(r rune) string {
		if high, low := utf16.EncodeRune(r); high != unicode.ReplacementChar {
			return fmt.Sprintf(`\u%04x\u%04x`, high, low)
		}
		return fmt.Sprintf(`\u%04x`, r)
	})
}

// YAML prints what [JSON] would, with the same keys in the same order.
func YAML(w io.Writer, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	node, err := nextNode(decoder)
	if err != nil {
		return err
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(node); err != nil {
		return err
	}
	return writeEscaped(w, text.String(), func(r rune) string { return fmt.Sprintf(`\U%08x`, r) })
}

func nextNode(decoder *json.Decoder) (*yaml.Node, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch token := token.(type) {
	case json.Delim:
		node.Kind = map[json.Delim]yaml.Kind{'{': yaml.MappingNode, '[': yaml.SequenceNode}[token]
		for decoder.More() {
			child, err := nextNode(decoder)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = decoder.Token()
	case string:
		if token == "<<" || strings.ContainsFunc(token, unprintable) {
			// Only this style has escapes.
			node.Tag, node.Value, node.Style = "!!str", token, yaml.DoubleQuotedStyle
		} else {
			err = node.Encode(token)
		}
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}

// writeEscaped escapes what the encoders leave, such as C1 controls and bidi marks.
// These occur only inside quoted strings.
func writeEscaped(w io.Writer, text string, escape func(rune) string) error {
	var safe strings.Builder
	for _, r := range text {
		if r != '\n' && unprintable(r) {
			safe.WriteString(escape(r))
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := io.WriteString(w, safe.String())
	return err
}

func unprintable(r rune) bool { return !unicode.IsPrint(r) }

// Table prints rows in aligned columns.
func Table(w io.Writer, rows [][]string) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = safetext.Line(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for line := range strings.Lines(text.String()) {
		if _, err := fmt.Fprintln(w, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

// Fields prints "Label: value" for each pair whose value is not empty, after a prefix.
func Fields(w io.Writer, prefix string, pairs ...[2]string) error {
	for _, pair := range pairs {
		if pair[1] == "" {
			continue
		}
		if _, err := fmt.Fprintf(w, "%s%s: %s\n", prefix, pair[0], safetext.Line(pair[1])); err != nil {
			return err
		}
	}
	return nil
}

// ShellWord returns text as one word that a shell will neither split nor expand.
func ShellWord(text string) string {
	text = safetext.Line(text)
	plain := func(r rune) bool {
		return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) || strings.ContainsRune("-_./:@+,", r)
	}
	if text != "" && strings.TrimFunc(text, plain) == "" {
		return text
	}
	// A backslash is kept outside the quotes, inside which fish would give it a meaning.
	return "'" + strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`).Replace(text) + "'"
}
