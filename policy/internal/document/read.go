package document

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

func readYAML(text string) (*Node, *Error) {
	var root *Node
	var spent budget
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errorAt(start, `the document is empty; a policy needs at least "version: 1", and a profile its id and display_name`)
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(text, err)
		}
		n := &Node{}
		if err := fromYAML(n, doc.Content[0], &spent, 0); err != nil {
			return nil, err
		}
		switch {
		case n.Kind == Null: // a stray "---"
		case root != nil:
			return nil, errorAt(n.At, `a second document starts here; remove the "---" above it, or split the file`)
		default:
			root = n
		}
	}
}

func fromYAML(n *Node, y *yaml.Node, spent *budget, depth int) *Error {
	n.At = Position{y.Line, y.Column}
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	if y.Style&yaml.TaggedStyle != 0 && y.Tag != "!!str" {
		return errorAt(n.At, "YAML tag %s is not supported; remove it, or quote a value that starts with !", Quote(y.Tag))
	}
	switch y.Kind {
	case yaml.SequenceNode:
		n.Kind = List
	case yaml.MappingNode:
		n.Kind = Map
	default:
		n.Kind, n.Text = scalarKind(y), y.Value
	}
	if err := spent.spend(n, depth); err != nil {
		return err
	}
	for rest := y.Content; len(rest) > 0; rest = rest[1:] {
		item := &Node{}
		if n.Kind == Map {
			key := rest[0]
			item.Key, item.KeyAt, rest = key.Value, Position{key.Line, key.Column}, rest[1:]
			if key.Kind != yaml.ScalarNode {
				return errorAt(item.KeyAt, "a key must be plain text; if this is a {{template}}, fill it in first")
			}
			if key.Tag == "!!merge" {
				return errorAt(item.KeyAt, `the merge key "<<" is not supported; repeat the fields, or use an alias for a whole value`)
			}
		}
		if err := fromYAML(item, rest[0], spent, depth+1); err != nil {
			return err
		}
		n.Items = append(n.Items, item)
	}
	return nil
}

func scalarKind(y *yaml.Node) Kind {
	switch tag := y.ShortTag(); {
	case tag == "!!null":
		return Null
	case tag == "!!bool":
		return Bool
	case tag == "!!int" || tag == "!!float" || y.Style == 0 && isJSONNumber(y.Value):
		return Number
	}
	return String
}

func isJSONNumber(s string) bool {
	return s != "" && strings.ContainsRune("-0123456789", rune(s[0])) && json.Valid([]byte(s))
}

// syntaxError adds the likely remedy to the library's message, which has a line at best.
func syntaxError(text string, err error) *Error {
	at, message := start, strings.TrimPrefix(err.Error(), "yaml: ")
	if m := regexp.MustCompile(`^line (\d+): (.*)`).FindStringSubmatch(message); m != nil {
		at.Line, _ = strconv.Atoi(m[1])
		message = m[2]
	}
	if len(message) > maxQuotedBytes {
		message = message[:maxQuotedBytes] + "..."
	}
	if strings.Contains(message, "max depth") {
		return errorAt(at, "the document is nested more than %d levels deep; flatten it", maxDepth)
	}
	var bad *json.SyntaxError
	if regexp.MustCompile(`^\s*\{\s*["/]`).MatchString(text) && errors.As(json.Unmarshal([]byte(text), new(struct{})), &bad) {
		c := cursor{text: text, at: start}
		return errorAt(c.seek(max(int(bad.Offset)-1, 0)), "not valid JSON: %v; check commas, quotes and brackets, and remove any comments", bad)
	}
	for _, slip := range []struct{ expr, remedy string }{
		{"(?m)^(```)", "remove the Markdown code fence"},
		{`(?m)^\s*(//|/\*\s)`, "remove this comment: JSON has none, and those of YAML start with #"},
		{`(?m)^ *(\t)[ \t]*[^ \t\n#]`, "indent with spaces, not tabs"},
		{`(?m)^[^#\n]*?(\x{A0})`, "replace the no-break space with an ordinary one"},
		{`(?m)^[^#"'\n]*?(?:: +|- +|[\[,] *)(\*)(?:[^\w]|$)`, "put a value that starts with * in quotes"},
		{`(?m)^[ -]*[a-z_]+(:)(?:[^\s/]|/[^/])`, spaceAfterColon},
		{`(?m)^[^#\n]*?([“”‘’])`, "replace the curly quotes with straight ones"},
		{`(?m)^[^#\n]*\{[^#}\n]*: +[^\s"',}?]+(\?)`, "inside { }, put a value that has ? in quotes"},
	} {
		if m := regexp.MustCompile(slip.expr).FindStringSubmatchIndex(text); m != nil {
			c := cursor{text: text, at: start}
			return errorAt(c.seek(m[2]), "not valid YAML: %s; %s", message, slip.remedy)
		}
	}
	return errorAt(at, "not valid YAML: %s; check the indentation and quotes at or just after this line", message)
}

// jsonReader builds a tree from text that is known to be valid JSON.
type jsonReader struct {
	*json.Decoder
	cursor cursor
	spent  budget
}

func readJSON(text string) (*Node, *Error) {
	r := jsonReader{Decoder: json.NewDecoder(strings.NewReader(text)), cursor: cursor{text: text, at: start}}
	r.UseNumber()
	root := &Node{}
	return root, r.value(root, 0)
}

func (r *jsonReader) token() (json.Token, Position) {
	rest := strings.TrimLeft(r.cursor.text[r.InputOffset():], " \t\n,:")
	at := r.cursor.seek(len(r.cursor.text) - len(rest))
	token, _ := r.Token() // valid JSON has no bad token
	return token, at
}

func (r *jsonReader) value(n *Node, depth int) *Error {
	var token json.Token
	token, n.At = r.token()
	switch t := token.(type) {
	case bool:
		n.Kind, n.Text = Bool, strconv.FormatBool(t)
	case json.Number:
		n.Kind, n.Text = Number, t.String()
	case string:
		n.Kind, n.Text = String, t
	case json.Delim:
		n.Kind = List
		if t == '{' {
			n.Kind = Map
		}
	}
	if err := r.spent.spend(n, depth); err != nil || n.Kind < List {
		return err
	}
	for r.More() {
		item := &Node{}
		if n.Kind == Map {
			token, item.KeyAt = r.token()
			item.Key, _ = token.(string)
		}
		if err := r.value(item, depth+1); err != nil {
			return err
		}
		n.Items = append(n.Items, item)
	}
	r.token() // the closing bracket
	return nil
}
