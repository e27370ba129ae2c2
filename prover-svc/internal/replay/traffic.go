package replay

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	"github.com/openshell/openshell/policy/gate"
)

// Traffic is one thing that a program tries: a connection, and what it sends there.
type Traffic struct {
	gate.Flow
	// Address is what the host resolves to. HostGateway is as in [gate.Options].
	Address, HostGateway netip.Addr
	Form                 Form
	// The rest is for a Form that has a request.
	Method, Target string
	// Upgrade asks for a stream. Form says whether it is a WebSocket.
	Upgrade bool
	Content Content
	Key     Key
}

// A Form says how far the traffic goes.
type Form int

// The forms, plainest first.
const (
	Connection Form = iota
	Request
	// Handshake is a request that opens a WebSocket. A message passes only if its handshake does too.
	Handshake
	TextMessage
	BinaryMessage
	// RawBytes are not HTTP.
	RawBytes
	// Unopened is whatever must arrive untouched, such as TLS with a client certificate or a malformed request.
	Unopened
)

// HasRequest reports whether the traffic has a method and a target.
func (f Form) HasRequest() bool { return Request <= f && f <= BinaryMessage }

// Content is what a body or a text message can be read as.
type Content struct {
	Syntax     Syntax
	Operations []gate.Operation
	Calls      []gate.Call
	Batch      bool
	// Version is the header MCP-Protocol-Version.
	Version string
	// Bytes is the size of the body.
	Bytes int
}

// A Syntax says which readers can make sense of some content.
type Syntax int

// The syntaxes.
const (
	Other Syntax = iota
	GraphQL
	// Calls are JSON-RPC in a POST. A GET stands for MCP's event stream, and a DELETE for the end of its session.
	Calls
)

// Key says what the traffic asks of a provider's key.
type Key struct {
	Use KeyUse
	// Provider, if set, has a key that goes only where a credential_binding says.
	Provider string
	// ProfileAsks is for any other key: its profile has it put in bodies and messages.
	ProfileAsks bool
}

// A KeyUse is a way of using a key that an endpoint has to permit.
type KeyUse int

// The uses.
const (
	InHeader KeyUse = iota
	InBody
	InMessage
	// Blind is traffic that cannot be inspected, to a host that gets keys.
	Blind
)

// Detail says in words what the flow, the method and the target leave out.
func (t *Traffic) Detail() string {
	var parts []string
	note := func(applies bool, format string, args ...any) {
		if applies {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	note(t.Form == Request && t.Upgrade, "an Upgrade to a stream that is no WebSocket")
	note(t.Form == Handshake, "a WebSocket handshake")
	note(t.Form == TextMessage, "a WebSocket text message")
	note(t.Form == BinaryMessage, "a WebSocket binary message")
	note(t.Form == RawBytes, "bytes that are not HTTP")
	note(t.Form == Unopened, "bytes that are relayed unopened")
	c := t.Content
	note(c.Syntax == GraphQL && len(c.Operations) == 0, "a control message of graphql-ws")
	for _, op := range c.Operations {
		note(op.PersistedID != "", "the persisted GraphQL query %q", op.PersistedID)
		note(op.PersistedID == "", "GraphQL %s { %s }", strings.TrimSpace(op.Type+" "+op.Name), strings.Join(op.Fields, " "))
	}
	note(c.Syntax == Calls && t.Method == http.MethodGet, "an MCP event stream")
	note(c.Syntax == Calls && t.Method == http.MethodDelete, "the end of an MCP session")
	for _, call := range c.Calls {
		note(call.Method == "", "a JSON-RPC response")
		note(call.Method != "", "the call %q", call.Method)
		note(call.Tool != "", "the tool %q", call.Tool)
	}
	note(c.Batch, "in a batch")
	note(c.Version != "", "MCP revision %s", c.Version)
	note(c.Bytes > 0, "a body of %d bytes", c.Bytes)
	note(t.Key.Provider != "", "a key of provider %q", t.Key.Provider)
	note(t.Key.Use == InBody, "a key in the body")
	note(t.Key.Use == InMessage, "a key in the message")
	note(t.Key.Use == Blind, "uninspected, to a host that gets keys")
	return strings.Join(parts, ", ")
}
