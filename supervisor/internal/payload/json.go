// Package payload reads GraphQL, JSON-RPC and MCP out of what a workload sends. A
// message that two servers could read differently is not read at all.
package payload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

const (
	// maxDepth bounds the nesting of JSON, and with it the stack; maxValues bounds its tree.
	maxDepth  = 128
	maxValues = 100_000
)

// reading lets a few messages be parsed at once. A tree is many times the size of its text.
var reading = make(chan struct{}, 4)

func takeTurn() (done func()) {
	reading <- struct{}{}
	return func() { <-reading }
}

// Request is the part of an HTTP request that may say what is being asked.
type Request struct {
	Method, Query string
	Header        http.Header
	Body          []byte
}

// Read returns what a request says in an endpoint's protocol, or why that cannot be told.
func Read(protocol policy.Protocol, r Request) *gate.Message {
	defer takeTurn()()
	m := &gate.Message{Protocol: protocol}
	err := checkEncoding(r)
	switch {
	case err != nil:
	case protocol == policy.GraphQL:
		err = readGraphQL(m, r)
	case protocol == policy.MCP:
		err = readMCP(m, r)
	default:
		err = readCalls(m, r)
	}
	return finish(m, err)
}

// finish uses only our own words: the reason goes to the log, and a body may hold secrets.
func finish(m *gate.Message, err error) *gate.Message {
	if err != nil {
		return &gate.Message{Protocol: m.Protocol, Unreadable: err.Error()}
	}
	return m
}

func checkEncoding(r Request) error {
	for _, coding := range r.Header["Content-Encoding"] {
		if !strings.EqualFold(coding, "identity") {
			return errors.New("an encoded body cannot be inspected; send it without Content-Encoding")
		}
	}
	types := r.Header["Content-Type"]
	if len(types) == 0 {
		return nil
	}
	_, parameters, err := mime.ParseMediaType(types[0])
	if err != nil || len(types) > 1 {
		return errors.New("it needs one valid Content-Type")
	}
	if charset := strings.ToLower(parameters["charset"]); charset != "" && charset != "utf-8" && charset != "utf8" {
		return errors.New("its charset must be UTF-8")
	}
	return nil
}

func mediaType(r Request) string {
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return kind
}

// jsonBody returns the objects of a body that is one, or a batch of them.
func jsonBody(r Request) (objects []object, batch bool, err error) {
	switch kind := mediaType(r); {
	case kind == "application/json", strings.HasSuffix(kind, "+json"), kind == "application/json-rpc":
	// curl -d sends JSON as a form, and servers accept it. Without "=" it cannot also be one.
	case (kind == "" || kind == "application/x-www-form-urlencoded" || kind == "text/plain") && !bytes.ContainsRune(r.Body, '='):
	default:
		return nil, false, errors.New("its body must be sent as Content-Type: application/json")
	}
	value, err := parseJSON(r.Body)
	if err != nil {
		return nil, false, err
	}
	items, batch := value.([]any)
	if !batch {
		items = []any{value}
	}
	for _, item := range items {
		o, ok := item.(object)
		if !ok {
			return nil, false, errors.New("its body must be a JSON object, or a list of them")
		}
		objects = append(objects, o)
	}
	if len(objects) == 0 {
		return nil, false, errors.New("its batch is empty")
	}
	return objects, batch, nil
}

type object map[string]any

var errNotJSON = errors.New("it is not valid JSON in UTF-8")

// parseJSON refuses a repeated key: some servers take the first, and others the last.
func parseJSON(data []byte) (any, error) {
	if !utf8.Valid(data) {
		return nil, errNotJSON
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	value, err := parseValue(decoder, 0, new(int))
	if err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errNotJSON
	}
	return value, nil
}

func parseValue(decoder *json.Decoder, depth int, count *int) (any, error) {
	if *count++; *count > maxValues {
		return nil, fmt.Errorf("its JSON has more than %d values", maxValues)
	}
	first, err := decoder.Token()
	if err != nil {
		return nil, errNotJSON
	}
	opening, nested := first.(json.Delim)
	if !nested {
		return first, nil
	}
	if depth == maxDepth {
		return nil, fmt.Errorf("its JSON is nested more than %d levels deep", maxDepth)
	}
	members, items := object{}, []any{}
	for decoder.More() {
		var key string
		if opening == '{' {
			token, err := decoder.Token()
			if err != nil {
				return nil, errNotJSON
			}
			key, _ = token.(string)
		}
		value, err := parseValue(decoder, depth+1, count)
		if err != nil {
			return nil, err
		}
		if opening == '[' {
			items = append(items, value)
		} else if _, repeated := members[key]; repeated {
			return nil, errors.New("its JSON has a duplicate key")
		} else {
			members[key] = value
		}
	}
	if _, err := decoder.Token(); err != nil {
		return nil, errNotJSON
	}
	if opening == '[' {
		return items, nil
	}
	return members, nil
}

// member returns the value of a key that decides something; null counts as absent. It
// refuses another spelling, which Go's decoder, or a C string, would take for the key.
func member[T any](o object, key string) (value T, err error) {
	for other := range o {
		if stem, _, _ := strings.Cut(other, "\x00"); other != key && strings.EqualFold(stem, key) {
			return value, fmt.Errorf("its JSON has another spelling of the key %q", key)
		}
	}
	if o[key] == nil {
		return value, nil
	}
	value, ok := o[key].(T)
	if text, isText := o[key].(string); !ok || isText && strings.ContainsRune(text, 0) {
		return value, fmt.Errorf("the value of %q is not of the expected kind", key)
	}
	return value, nil
}
