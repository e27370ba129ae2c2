package payload

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

// maxTokens bounds the work on one document, and the depth of the parser's stack.
const maxTokens = 15_000

// idKeys are where the common servers look for the id of a stored operation.
var idKeys = []string{"id", "documentId", "doc_id", "queryId", "operationId"}

// requestKeys are all that can say which operation runs.
var requestKeys = append([]string{"query", "operationName", "extensions"}, idKeys...)

func readGraphQL(m *gate.Message, r Request) error {
	inURL, err := queryParameters(r.Query, requestKeys...)
	if err != nil {
		return err
	}
	var requests []object
	switch {
	case r.Method == http.MethodGet && len(r.Body) == 0:
		if text, ok := inURL["extensions"].(string); ok {
			if inURL["extensions"], err = parseJSON([]byte(text)); err != nil {
				return err
			}
		}
		requests = []object{inURL}
	case r.Method != http.MethodPost:
		return errors.New("it must be a POST, or a GET without a body")
	case len(inURL) > 0:
		return errors.New("it names an operation both in its URL and in its body")
	case mediaType(r) == "application/graphql":
		requests = []object{{"query": string(r.Body)}}
	default:
		if requests, m.Batch, err = jsonBody(r); err != nil {
			return err
		}
	}
	for _, request := range requests {
		if err := addOperations(m, request); err != nil {
			return err
		}
	}
	return nil
}

// queryParameters returns those of the keys that a query has, in any case or with [brackets].
func queryParameters(query string, keys ...string) (object, error) {
	found := object{}
	for pair := range strings.SplitSeq(query, "&") {
		if strings.Contains(pair, ";") {
			return nil, errors.New(`its URL has a ";", where some servers start a new parameter; write %3B`)
		}
		rawName, rawValue, _ := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(rawName)
		value, valueErr := url.QueryUnescape(rawValue)
		if nameErr != nil || valueErr != nil {
			return nil, errors.New("its URL has a broken percent escape")
		}
		stem, _, _ := strings.Cut(strings.Trim(name, " []"), "[")
		if !slices.ContainsFunc(keys, func(key string) bool { return strings.EqualFold(key, stem) }) {
			continue
		}
		if _, repeated := found[name]; repeated || !slices.Contains(keys, name) {
			return nil, errors.New("its URL repeats a parameter that decides what is asked, or spells one oddly")
		}
		found[name] = value
	}
	return found, nil
}

// addOperations adds everything that a server might run for one request.
func addOperations(m *gate.Message, request object) error {
	document, documentErr := member[string](request, "query")
	name, nameErr := member[string](request, "operationName")
	ids, idErr := persistedIDs(request)
	if err := errors.Join(documentErr, nameErr, idErr); err != nil {
		return err
	}
	if document == "" && len(ids) == 0 {
		return errors.New("it has no query")
	}
	sum := sha256.Sum256([]byte(document))
	for _, id := range ids {
		// A document's own hash only registers that document.
		if document == "" || id != hex.EncodeToString(sum[:]) {
			m.Operations = append(m.Operations, gate.Operation{PersistedID: id})
		}
	}
	if document == "" {
		return nil
	}
	operation, err := selectOperation(document, name)
	m.Operations = append(m.Operations, operation)
	return err
}

func persistedIDs(request object) (ids []string, err error) {
	extensions, extensionsErr := member[object](request, "extensions")
	persisted, persistedErr := member[object](extensions, "persistedQuery")
	hash, hashErr := member[string](persisted, "sha256Hash")
	ids, err = []string{hash}, errors.Join(extensionsErr, persistedErr, hashErr)
	for _, key := range idKeys {
		id, idErr := member[string](request, key)
		ids, err = append(ids, id), errors.Join(err, idErr)
	}
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" }), err
}

func selectOperation(text, name string) (gate.Operation, error) {
	// Parsers disagree on whether these end a comment, and so on what is code.
	if strings.Contains(text, "#") && strings.ContainsAny(strings.ReplaceAll(text, "\r\n", "\n"), "\r\u0085\u2028\u2029") {
		return gate.Operation{}, errors.New("its document has both a comment and an unusual line ending")
	}
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: text}, maxTokens)
	if err != nil {
		return gate.Operation{}, fmt.Errorf("its document is not valid GraphQL of at most %d tokens", maxTokens)
	}
	candidates := slices.DeleteFunc(slices.Clone(document.Operations), func(op *ast.OperationDefinition) bool { return name != "" && op.Name != name })
	if len(candidates) != 1 {
		return gate.Operation{}, errors.New("operationName must pick exactly one of its document's operations")
	}
	roots := rootFields{fragments: map[string]*ast.FragmentDefinition{}, visited: map[string]bool{}}
	for _, fragment := range document.Fragments {
		if roots.fragments[fragment.Name] != nil {
			return gate.Operation{}, errors.New("its document defines a fragment twice")
		}
		roots.fragments[fragment.Name] = fragment
	}
	err = roots.collect(candidates[0].SelectionSet)
	return gate.Operation{Type: string(candidates[0].Operation), Name: candidates[0].Name, Fields: roots.names}, err
}

// rootFields gathers fields by their real names, through fragments, and whatever directives say.
type rootFields struct {
	fragments map[string]*ast.FragmentDefinition
	visited   map[string]bool
	names     []string
}

func (r *rootFields) collect(selections ast.SelectionSet) error {
	for _, selection := range selections {
		var inner ast.SelectionSet
		switch s := selection.(type) {
		case *ast.Field:
			r.names = append(r.names, s.Name)
		case *ast.InlineFragment:
			inner = s.SelectionSet
		case *ast.FragmentSpread:
			if r.fragments[s.Name] == nil {
				return errors.New("its document uses a fragment that it does not define")
			}
			if !r.visited[s.Name] {
				r.visited[s.Name], inner = true, r.fragments[s.Name].SelectionSet
			}
		}
		if err := r.collect(inner); err != nil {
			return err
		}
	}
	return nil
}

// ReadGraphQLSocket reads one client message of graphql-ws or its predecessor.
func ReadGraphQLSocket(text []byte) *gate.Message {
	defer takeTurn()()
	m := &gate.Message{Protocol: policy.GraphQL}
	value, err := parseJSON(text)
	if err != nil {
		return finish(m, err)
	}
	frame, _ := value.(object)
	kind, err := member[string](frame, "type")
	switch {
	case err != nil:
	case kind == "subscribe", kind == "start":
		var request object
		if request, err = member[object](frame, "payload"); err == nil {
			err = addOperations(m, request)
		}
	case !slices.Contains([]string{"connection_init", "connection_terminate", "ping", "pong", "complete", "stop"}, kind):
		err = errors.New("it is not a message of the graphql-ws protocol")
	}
	return finish(m, err)
}
