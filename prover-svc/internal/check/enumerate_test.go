package check

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	"github.com/openshell/openshell/prover-svc/internal/replay"
)

// subsets starts with the empty one.
func subsets(items []string) [][]string {
	all := [][]string{nil}
	for _, item := range items {
		for _, subset := range all {
			all = append(all, append(slices.Clone(subset), item))
		}
	}
	return all
}

// expand returns every piece of traffic with every value that options gives for it.
func expand[T any](all []replay.Traffic, options func(*replay.Traffic) []T, set func(*replay.Traffic, T)) (expanded []replay.Traffic) {
	for _, t := range all {
		values := options(&t)
		if len(values) == 0 {
			expanded = append(expanded, t)
		}
		for _, value := range values {
			varied := t
			set(&varied, value)
			expanded = append(expanded, varied)
		}
	}
	return expanded
}

func each[T any](applies func(*replay.Traffic) bool, values ...T) func(*replay.Traffic) []T {
	return func(t *replay.Traffic) []T {
		if applies != nil && !applies(t) {
			return nil
		}
		return values
	}
}

func hasRequest(t *replay.Traffic) bool { return t.Form.HasRequest() }
func isRequest(t *replay.Traffic) bool  { return t.Form == replay.Request }

func (w *world) has(protocols ...policy.Protocol) bool {
	return slices.ContainsFunc(protocols, func(p policy.Protocol) bool { return slices.Contains(w.protocols, p) })
}

// everything is all the traffic of a small world.
func (w *world) everything() []replay.Traffic {
	all := []replay.Traffic{{}}
	all = expand(all, each(nil, subsets(w.programs)[1:]...), func(t *replay.Traffic, set []string) { t.Binary, t.Ancestors = set[0], set[1:] })
	all = expand(all, each(nil, w.names...), func(t *replay.Traffic, host string) { t.Host = host })
	all = expand(all, each(nil, w.ports...), func(t *replay.Traffic, port uint16) { t.Port = port })
	all = expand(all, each(nil, w.addresses...), func(t *replay.Traffic, text string) { t.Address = netip.MustParseAddr(text) })
	all = expand(all, each(nil, replay.Connection, replay.Request, replay.Handshake, replay.TextMessage, replay.BinaryMessage, replay.RawBytes, replay.Unopened),
		func(t *replay.Traffic, form replay.Form) { t.Form, t.Method = form, "GET" })
	all = expand(all, each(isRequest, w.verbs...), func(t *replay.Traffic, method string) { t.Method = method })
	all = expand(all, each(isRequest, false, true), func(t *replay.Traffic, upgrade bool) { t.Upgrade = upgrade })
	all = expand(all, each(hasRequest, w.targets...), func(t *replay.Traffic, target string) { t.Target = target })
	if w.has(policy.REST, policy.WebSocket) {
		all = expand(all, each(hasRequest, subsets(w.words)...), func(t *replay.Traffic, values []string) {
			if len(values) > 0 {
				t.Target += "?q=" + strings.Join(values, "&q=")
			}
		})
	}
	all = expand(all, w.contents, func(t *replay.Traffic, c replay.Content) { t.Content = c })
	if w.has(policy.GraphQL, policy.MCP) {
		isPost := func(t *replay.Traffic) bool { return isRequest(t) && t.Method == http.MethodPost }
		all = expand(all, each(isPost, bodySizes...), func(t *replay.Traffic, size int) { t.Content.Bytes = size })
	}
	if w.keys {
		all = expand(all, keyUses, func(t *replay.Traffic, use replay.KeyUse) { t.Key.Use = use })
		all = expand(all, each(hasRequest, "", "p"), func(t *replay.Traffic, provider string) { t.Key.Provider = provider })
		all = expand(all, each(hasRequest, false, true), func(t *replay.Traffic, asks bool) { t.Key.ProfileAsks = asks })
	}
	return all
}

func (w *world) contents(t *replay.Traffic) []replay.Content {
	contents := []replay.Content{{}}
	plain := func(methods ...string) bool { return isRequest(t) && !t.Upgrade && slices.Contains(methods, t.Method) }
	if w.has(policy.GraphQL) && plain("GET", "POST") || w.has(policy.WebSocket) && t.Form == replay.TextMessage {
		for _, operations := range w.operations() {
			if len(operations) > 0 || t.Form == replay.TextMessage {
				contents = append(contents, replay.Content{Syntax: replay.GraphQL, Operations: operations})
			}
		}
	}
	for _, version := range mcpVersions {
		if w.has(policy.MCP) && plain("GET", "DELETE") {
			contents = append(contents, replay.Content{Syntax: replay.Calls, Version: version})
		}
		for _, call := range w.calls() {
			if w.has(policy.MCP) && plain("POST") {
				single := replay.Content{Syntax: replay.Calls, Version: version, Calls: []gate.Call{call}}
				batch := single
				batch.Batch = true
				contents = append(contents, single, batch)
			}
		}
	}
	return contents
}

func (w *world) operations() [][]gate.Operation {
	lists := [][]gate.Operation{nil}
	for _, kind := range operationTypes {
		for _, name := range w.words {
			for _, fields := range subsets(w.words) {
				lists = append(lists, []gate.Operation{{Type: kind, Name: name, Fields: fields}})
			}
		}
	}
	for _, list := range lists {
		for _, id := range storedIDs {
			lists = append(lists, append(slices.Clone(list), gate.Operation{PersistedID: id}))
		}
	}
	return lists
}

func (w *world) calls() (calls []gate.Call) {
	for _, method := range callMethods {
		calls = append(calls, gate.Call{Method: method, Tool: "a"})
	}
	// One that only allow_all_known_mcp_methods lets through.
	calls = append(calls, gate.Call{Method: "prompts/list"})
	for _, tool := range append([]string{"a b"}, w.words...) {
		calls = append(calls, gate.Call{Method: "tools/call", Tool: tool})
	}
	return calls
}
