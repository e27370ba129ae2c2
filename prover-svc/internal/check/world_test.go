package check

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	"github.com/openshell/openshell/prover-svc/internal/replay"
)

// A world is what random policies are made of, and the traffic that they are tried with.
// The traffic of a small one has a member of every class that its patterns can make.
type world struct {
	name string

	binaries, hosts  []string
	ports            []uint16
	allowedIPs       [][]string
	protocols        []policy.Protocol
	selectors, paths []string
	methods          []string
	values           []string // globs for queries, and for GraphQL's and MCP's names
	keys             bool

	programs, names, addresses []string
	verbs, targets             []string
	words                      []string
}

var wide = world{
	name:       "wide",
	binaries:   []string{"/usr/bin/curl", "/usr/bin/curl", "/usr/bin/git", "/usr/bin/*", "/usr/**", "/**", "/opt/*/{ssh,tool}"},
	hosts:      []string{"api.example.com", "api.example.com", "api.example.com", "*.example.com", "**.example.com", "a*.example.com", "db.*.example.com", "", "10.1.2.3", "169.254.7.7", "host.docker.internal", "*.docker.internal", "*.google.internal"},
	ports:      []uint16{443, 443, 443, 443, 443, 443, 8080, 8080, 6443},
	allowedIPs: append(make([][]string, 14), []string{"10.0.0.0/8"}, []string{"10.0.0.0/8"}, []string{"10.1.0.0/16", "192.88.99.0/24"}, []string{"0.0.0.0/0"}),
	protocols:  []policy.Protocol{"", policy.TCP, policy.REST, policy.REST, policy.WebSocket, policy.WebSocket, policy.GraphQL, policy.GraphQL, policy.JSONRPC, policy.MCP, policy.MCP},
	selectors:  []string{"", "", "", "/a", "/a/**", "/a/*", "/*b"},
	paths:      []string{"/**", "/**", "/a", "/a/*", "/a/**", "/*/b", "/**/b", "/{a,b}", "/?", "/a%2Fb", "/[!a]*", `/\[CREDENTIAL\]`},
	methods:    []string{"GET", "GET", "POST", "HEAD", "DELETE", "*", "PURGE"},
	values:     []string{"a", "b", "a*", "*", "**", "?", "{a,ab}"},
	keys:       true,

	programs:  []string{"/usr/bin/curl", "/usr/bin/git", "/usr/bin/a", "/usr/lib/git", "/opt/a/ssh", "/opt/a/tool", "/a"},
	names:     []string{"api.example.com", "api.example.com", "api.example.com", "a.example.com", "b.example.com", "db.eu.example.com", "x.y.example.com", "example.com", "10.1.2.3", "10.9.9.9", "169.254.7.7", "169.254.7.8", "host.docker.internal", "a.docker.internal", "metadata.google.internal", "a.localhost"},
	addresses: []string{"192.88.99.7", "192.88.99.7", "192.88.98.7", "10.1.2.3", "10.2.0.1", "192.168.0.1", "64:ff9b::a00:1", "127.0.0.1"},
	verbs:     []string{"GET", "GET", "POST", "POST", "HEAD", "DELETE", "PUT", "OPTIONS", "PURGE", "LINK", "get"},
	targets:   []string{"/", "/a", "/a", "/b", "/c", "/a/", "/a/b", "/a/c", "/a/c/b", "/c/b", "/ab", "/a%2Fb", "/a/x%2fb", "/a;%2F", "/b/../a", "//a", "/../a", "/[CREDENTIAL]"},
	words:     []string{"a", "b", "ab", "c", "cc", "ac"},
}

// small returns a world with one program, host, port and request, for edit to widen.
func small(name string, edit func(*world)) world {
	w := world{
		name: name, binaries: []string{"/a"}, hosts: []string{"a.example.com"}, ports: []uint16{443}, allowedIPs: [][]string{nil},
		selectors: []string{""}, paths: []string{"/**"}, methods: []string{"GET", "*"},
		programs: []string{"/a"}, names: []string{"a.example.com"}, addresses: []string{"192.88.99.7"},
		verbs: []string{"GET", "POST", "DELETE", "OPTIONS", "LINK"}, targets: []string{"/a", "/a;%2F"},
	}
	edit(&w)
	return w
}

var smallWorlds = []world{
	small("connections", func(w *world) {
		w.protocols, w.ports = []policy.Protocol{"", "", policy.TCP}, []uint16{443, 22}
		w.binaries, w.programs = []string{"/a", "/*", "/**"}, []string{"/a", "/b", "/a/b"}
		w.hosts = []string{"a.example.com", "*.example.com", "**.example.com", "", "10.1.2.3"}
		w.names = []string{"a.example.com", "b.example.com", "a.b.example.com", "other", "10.1.2.3"}
		w.allowedIPs = [][]string{nil, nil, nil, {"10.0.0.0/8"}, {"10.1.0.0/16", "192.88.99.0/24"}}
		w.addresses, w.verbs = []string{"192.88.99.7", "192.88.98.7", "10.1.2.3", "10.2.0.1", "192.168.0.1"}, []string{"GET"}
	}),
	small("paths", func(w *world) {
		w.protocols, w.binaries, w.programs = []policy.Protocol{policy.REST, policy.REST, policy.REST, ""}, []string{"/a", "/b"}, []string{"/a", "/b"}
		w.selectors, w.paths, w.methods = []string{"", "", "/a/**"}, []string{"/**", "/a", "/a/*", "/*/b"}, []string{"GET", "HEAD", "POST", "*"}
		w.verbs, w.targets = append(w.verbs, "HEAD", "PUT"), nil
		for _, path := range []string{"/a", "/b", "/a/a", "/a/b", "/b/b", "/a/a/a"} {
			w.targets = append(w.targets, path, path+";%2F")
		}
	}),
	small("queries", func(w *world) {
		w.protocols, w.values, w.words = []policy.Protocol{policy.REST}, []string{"a", "b", "*"}, []string{"a", "b", "c", "a.b"}
	}),
	small("keys", func(w *world) {
		w.protocols, w.keys, w.ports = []policy.Protocol{policy.REST, policy.REST, ""}, true, []uint16{8080}
		w.binaries, w.programs = []string{"/a", "/b"}, []string{"/a", "/b"}
	}),
	small("graphql", func(w *world) {
		w.protocols, w.values, w.words = []policy.Protocol{policy.GraphQL}, []string{"a", "b"}, []string{"a", "b", "c"}
	}),
	small("websocket", func(w *world) {
		w.protocols, w.values, w.words = []policy.Protocol{policy.WebSocket}, []string{"a"}, []string{"a", "b"}
		w.verbs = []string{"GET"}
	}),
	small("calls", func(w *world) {
		w.protocols, w.values, w.words = []policy.Protocol{policy.MCP, policy.MCP, policy.JSONRPC}, []string{"a", "b"}, []string{"a", "b", "c"}
		w.selectors, w.targets = []string{"", "/a"}, []string{"/a", "/b", "/a;%2F", "/b;%2F"}
	}),
}

var (
	operationTypes = []string{"query", "mutation", "subscription"}
	callMethods    = []string{"initialize", "tools/call", "tools/list", "ping", "tools/other", "other", ""}
	storedIDs      = []string{"one", "two", "unheard of"}
	mcpVersions    = []string{"", "2025-03-26", "2025-11-25", "1999"}
	bodySizes      = []int{0, 2000}
)

type dice struct{ *rand.Rand }

func newDice(seed int) dice { return dice{rand.New(rand.NewPCG(uint64(seed), 1))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, items ...T) T { return items[d.IntN(len(items))] }

// several picks from least to most items, with repeats.
func several[T any](d dice, least, most int, items ...T) (picked []T) {
	for range least + d.IntN(most-least+1) {
		picked = append(picked, pick(d, items...))
	}
	return picked
}

func (w *world) matcher(d dice, protocol policy.Protocol) (m policy.Matcher) {
	switch {
	case protocol == policy.GraphQL, protocol == policy.WebSocket && d.oneIn(3):
		m.OperationType, m.Fields = pick(d, "query", "query", "mutation"), several(d, 0, 2, w.values...)
		if d.oneIn(3) {
			m.OperationName = pick(d, w.values...)
		}
	case protocol == policy.JSONRPC:
		m.Method = pick(d, "*", "ping", "initialize", "tools/call")
	case protocol == policy.MCP && d.oneIn(2):
		m.Method, m.Tool = "tools/call", several(d, 0, 2, w.values...)
	case protocol == policy.MCP:
		m.Method = pick(d, "initialize", "ping", "tools/list", "tools/*")
	default:
		m.Method, m.Path = pick(d, w.methods...), pick(d, w.paths...)
		if protocol == policy.WebSocket {
			m.Method = pick(d, "GET", "GET", "WEBSOCKET_TEXT", "*")
		}
		if w.values != nil && d.oneIn(3) {
			m.Query = map[string][]string{"q": several(d, 1, 2, w.values...)}
		}
	}
	return m
}

// vary changes one thing about an endpoint, which may leave it invalid.
func (w *world) vary(d dice, e *policy.Endpoint) {
	switch d.IntN(16) {
	case 0:
		e.Host = pick(d, w.hosts...)
	case 1:
		e.Ports, e.AllowedIPs = several(d, 1, 2, w.ports...), pick(d, w.allowedIPs...)
	case 2:
		e.AllowEncodedSlash = !e.AllowEncodedSlash
	case 3:
		w.varyKeys(d, e)
	case 4:
		if e.TLS = ""; e.Protocol == "" {
			e.TLS = policy.TLSSkip
		}
	default:
		if e.Protocol.Inspected() {
			w.varyRules(d, e)
		}
	}
}

func (w *world) varyKeys(d dice, e *policy.Endpoint) {
	switch flag := pick(d, &e.AllowUninspectedCredentials, &e.RequestBodyCredentialRewrite, &e.WebSocketCredentialRewrite, nil); {
	case !w.keys:
	case flag != nil:
		*flag = !*flag
	default:
		e.CredentialBinding = pick(d, nil, &policy.CredentialBinding{Provider: "p"}, &policy.CredentialBinding{Provider: "p"})
	}
}

func (w *world) varyRules(d dice, e *policy.Endpoint) {
	switch d.IntN(11) {
	case 0:
		e.Path = pick(d, w.selectors...)
	case 1:
		e.Enforcement = pick(d, "", policy.Enforce)
	case 2:
		e.Allow, e.Access = nil, pick(d, policy.ReadOnly, policy.ReadWrite, policy.Full)
	case 3, 4:
		e.Allow, e.Access = append(e.Allows(), w.matcher(d, e.Protocol)), ""
	case 5:
		e.Allow, e.Access = e.Allows()[min(1, len(e.Allows())):], ""
	case 6, 7:
		e.Deny = append(e.Deny, w.matcher(d, e.Protocol))
	case 8:
		e.Deny = e.Deny[min(1, len(e.Deny)):]
	default:
		w.varyOptions(d, e)
	}
}

func (w *world) varyOptions(d dice, e *policy.Endpoint) {
	limit := pick(d, 0, 0, 0, 1000)
	switch e.Protocol {
	case policy.MCP:
		e.MCP = &policy.MCPOptions{
			Versions: several(d, 0, 2, mcpVersions[1:3]...), StrictToolNames: new(!d.oneIn(3)), AllowAllKnownMethods: d.oneIn(2), MaxBodyBytes: limit,
		}
	case policy.JSONRPC:
		e.JSONRPC = &policy.JSONRPCOptions{MaxBodyBytes: limit}
	case policy.GraphQL, policy.WebSocket:
		e.GraphQLMaxBodyBytes, e.PersistedQueries = limit, pick(d, "deny", "allow_registered", "allow_registered", "allow_registered")
		e.GraphQLPersistedQueries = map[string]policy.GraphQLOperation{}
		for _, id := range several(d, 1, 2, storedIDs[:2]...) {
			e.GraphQLPersistedQueries[id] = policy.GraphQLOperation{
				OperationType: pick(d, "query", "query", "mutation"), OperationName: pick(d, "", "a"), Fields: several(d, 0, 2, w.words...),
			}
		}
	}
}

func (w *world) rule(d dice, usual policy.Protocol) (r policy.Rule) {
	e := policy.Endpoint{Host: pick(d, w.hosts...), Ports: several(d, 1, 2, w.ports...), AllowedIPs: pick(d, w.allowedIPs...), Protocol: usual}
	if d.oneIn(3) {
		e.Protocol = pick(d, w.protocols...)
	}
	if e.Protocol.Inspected() {
		e.Enforcement, e.Path = policy.Enforce, pick(d, w.selectors...)
		e.Allow = []policy.Matcher{w.matcher(d, e.Protocol), w.matcher(d, e.Protocol)}
		if d.oneIn(2) {
			w.varyOptions(d, &e)
		}
	}
	for range d.IntN(4) {
		w.vary(d, &e)
	}
	w.varyKeys(d, &e)
	for _, path := range several(d, 1, 2, w.binaries...) {
		r.Binaries = append(r.Binaries, policy.Binary{Path: path})
	}
	r.Endpoints = []policy.Endpoint{e}
	return r
}

// changed returns a valid policy that differs from p by one edit.
func (w *world) changed(d dice, p *policy.Policy, usual policy.Protocol, grow bool) *policy.Policy {
	for {
		next := p.Clone()
		keys := slices.Sorted(maps.Keys(next.Rules))
		switch edit := d.IntN(10); {
		case grow || len(keys) == 0 || edit == 0:
			next.Rules[pick(d, "", "", "_provider_")+string(rune('a'+d.IntN(26)))] = w.rule(d, usual)
		case edit == 1 && len(keys) > 1:
			delete(next.Rules, pick(d, keys...))
		case edit == 2:
			next.Rules[pick(d, keys...)].Binaries[0].Path = pick(d, w.binaries...)
		default:
			w.vary(d, &next.Rules[pick(d, keys...)].Endpoints[0])
		}
		if next.Validate() == nil && next.Hash() != p.Hash() {
			return next
		}
	}
}

// pair returns two policies that are a few edits apart, since unrelated ones hardly ever nest.
func (w *world) pair(d dice) (a, b *policy.Policy) {
	a = &policy.Policy{Version: 1, Rules: map[string]policy.Rule{}}
	usual := pick(d, w.protocols...)
	for range 1 + d.IntN(4) {
		a = w.changed(d, a, usual, true)
	}
	for b = w.changed(d, a, usual, false); d.oneIn(3) || b.Hash() == a.Hash(); {
		b = w.changed(d, b, usual, false)
	}
	if d.oneIn(2) {
		return b, a
	}
	return a, b
}

func (w *world) sampleFlow(d dice) (t replay.Traffic) {
	t.Flow = gate.Flow{Binary: pick(d, w.programs...), Ancestors: several(d, 0, 2, w.programs...), Host: pick(d, w.names...), Port: pick(d, w.ports...)}
	t.Address = netip.MustParseAddr(pick(d, w.addresses...))
	if literal, err := netip.ParseAddr(t.Host); err == nil {
		t.Address = literal
	}
	t.HostGateway = pick(d, netip.Addr{}, netip.MustParseAddr("10.1.2.3"))
	return t
}

// sample returns something to send on a connection, with repeated values and batches.
func (w *world) sample(d dice, t replay.Traffic) replay.Traffic {
	t.Form = pick(d, replay.Request, replay.Request, replay.Request, replay.TextMessage, replay.Form(d.IntN(int(replay.Unopened)+1)))
	if t.Form.HasRequest() {
		t.Method, t.Target = "GET", pick(d, w.targets...)+"?x=1"
		for _, value := range several(d, 0, 3, append([]string{"", "a.b", "%C3%A9"}, w.words...)...) {
			t.Target += "&q=" + value
		}
		if t.Form == replay.Request {
			t.Method, t.Upgrade = pick(d, w.verbs...), d.oneIn(8)
		}
		t.Content, t.Key.Provider = w.sampleContent(d, &t), pick(d, "", "", "", "", "p")
	}
	if d.oneIn(4) {
		t.Key.Use, t.Key.ProfileAsks = pick(d, keyUses(&t)...), d.oneIn(2)
	}
	return t
}

func keyUses(t *replay.Traffic) []replay.KeyUse {
	uses := []replay.KeyUse{replay.InHeader}
	if t.Upgrade || t.Form >= replay.BinaryMessage {
		uses = append(uses, replay.Blind)
	}
	switch t.Form {
	case replay.Request:
		uses = append(uses, replay.InBody)
	case replay.TextMessage:
		uses = append(uses, replay.InMessage)
	}
	return uses
}

func (w *world) sampleContent(d dice, t *replay.Traffic) (c replay.Content) {
	operation := func() gate.Operation {
		return gate.Operation{Type: pick(d, operationTypes...), Name: pick(d, "", pick(d, w.words...)), Fields: several(d, 0, 3, w.words...)}
	}
	stored := func() gate.Operation { return gate.Operation{PersistedID: pick(d, storedIDs...)} }
	isRequest := func(methods ...string) bool { return t.Form == replay.Request && slices.Contains(methods, t.Method) }
	switch syntax := replay.Syntax(d.IntN(3)); {
	case syntax == replay.GraphQL && t.Form == replay.TextMessage:
		c = replay.Content{Syntax: syntax, Operations: append(several(d, 0, 2, stored(), stored()), several(d, 0, 1, operation())...)}
	case syntax == replay.GraphQL && isRequest("GET", "POST"):
		c = replay.Content{Syntax: syntax, Operations: several(d, 1, 3, operation(), operation(), stored())}
	case syntax == replay.Calls && isRequest("GET", "DELETE"):
		c = replay.Content{Syntax: syntax, Version: pick(d, mcpVersions...)}
	case syntax == replay.Calls && isRequest("POST"):
		c = replay.Content{Syntax: syntax, Version: pick(d, mcpVersions...)}
		for _, method := range several(d, 1, pick(d, 1, 1, 3), append(callMethods, "tools/call")...) {
			c.Calls = append(c.Calls, gate.Call{Method: method, Tool: pick(d, append([]string{"a.b", "a b"}, w.words...)...)})
		}
		c.Batch = len(c.Calls) > 1 || d.oneIn(8)
	}
	if isRequest("POST") {
		c.Bytes = pick(d, bodySizes...)
	}
	return c
}
