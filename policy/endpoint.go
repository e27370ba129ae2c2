package policy

// An Endpoint is a destination and what may be asked of it.
type Endpoint struct {
	// Host is a name, an IP literal or a wildcard. Empty means every host within AllowedIPs.
	Host  string   `doc:"host"`
	Ports []uint16 `doc:"ports,one=port"`
	// Path selects the requests that this endpoint governs. Empty means all.
	Path        string      `doc:"path"`
	AllowedIPs  []string    `doc:"allowed_ips"`
	Protocol    Protocol    `doc:"protocol,fold"`
	TLS         TLS         `doc:"tls,fold"`
	Enforcement Enforcement `doc:"enforcement,fold"`
	Access      Access      `doc:"access,fold"`
	// Allow is the document's "rules". [Endpoint.Allows] also covers Access.
	Allow             []Matcher `doc:"rules,wrap=allow"`
	Deny              []Matcher `doc:"deny_rules"`
	AllowEncodedSlash bool      `doc:"allow_encoded_slash"`

	CredentialBinding            *CredentialBinding `doc:"credential_binding"`
	RequestBodyCredentialRewrite bool               `doc:"request_body_credential_rewrite"`
	WebSocketCredentialRewrite   bool               `doc:"websocket_credential_rewrite"`
	AllowUninspectedCredentials  bool               `doc:"allow_uninspected_credentials"`
	CredentialSigning            string             `doc:"credential_signing,fold"`
	SigningService               string             `doc:"signing_service"`
	SigningRegion                string             `doc:"signing_region"`

	PersistedQueries        string                      `doc:"persisted_queries,fold"`
	GraphQLPersistedQueries map[string]GraphQLOperation `doc:"graphql_persisted_queries"`
	GraphQLMaxBodyBytes     int                         `doc:"graphql_max_body_bytes"`
	JSONRPC                 *JSONRPCOptions             `doc:"json_rpc"`
	MCP                     *MCPOptions                 `doc:"mcp"`
}

// Protocol says how an endpoint's traffic is understood. Empty means that only the connection is judged.
type Protocol string

// The protocols.
const (
	TCP       Protocol = "tcp"
	REST      Protocol = "rest"
	WebSocket Protocol = "websocket"
	GraphQL   Protocol = "graphql"
	JSONRPC   Protocol = "json-rpc"
	MCP       Protocol = "mcp"
	SQL       Protocol = "sql"
)

// Inspected reports whether requests in this protocol pass the request gate.
func (p Protocol) Inspected() bool { return p != "" && p != TCP }

// TLS says whether the supervisor opens TLS. Empty means that it does.
type TLS string

// TLSSkip relays the connection without looking inside.
const TLSSkip TLS = "skip"

// Enforcement says what happens to a request that the rules do not permit. Empty means [AuditOnly].
type Enforcement string

// The enforcement modes.
const (
	AuditOnly Enforcement = "audit"
	Enforce   Enforcement = "enforce"
)

// Access is a preset that stands for a list of allow rules.
type Access string

// The presets.
const (
	ReadOnly  Access = "read-only"
	ReadWrite Access = "read-write"
	Full      Access = "full"
)

// A Matcher describes requests, for an allow or a deny. The protocol decides which fields apply.
type Matcher struct {
	Method string `doc:"method"`
	Path   string `doc:"path"`
	// Query gives each constrained parameter the globs that its values are tried against.
	Query         map[string][]string `doc:"query,any"`
	OperationType string              `doc:"operation_type,fold"`
	OperationName string              `doc:"operation_name"`
	Fields        []string            `doc:"fields"`
	Tool          []string            `doc:"tool,any"`
	// Params can hold only "name", another spelling of Tool.
	Params map[string][]string `doc:"params,any"`
}

// A CredentialBinding ties an endpoint to one provider's credentials.
type CredentialBinding struct {
	Provider string `doc:"provider"`
}

// A GraphQLOperation describes a persisted query.
type GraphQLOperation struct {
	OperationType string   `doc:"operation_type,fold"`
	OperationName string   `doc:"operation_name"`
	Fields        []string `doc:"fields"`
}

// JSONRPCOptions tunes JSON-RPC inspection.
type JSONRPCOptions struct {
	MaxBodyBytes int `doc:"max_body_bytes"`
}

// MCPOptions tunes MCP inspection.
type MCPOptions struct {
	Versions     []string `doc:"versions"`
	MaxBodyBytes int      `doc:"max_body_bytes"`
	// StrictToolNames is true when nil.
	StrictToolNames      *bool `doc:"strict_tool_names"`
	AllowAllKnownMethods bool  `doc:"allow_all_known_mcp_methods"`
}

// MCPVersions returns the revisions of MCP that can be inspected, oldest first.
func MCPVersions() []string { return []string{"2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"} }

// AllowedVersions returns Versions, or the default. The receiver may be nil.
func (o *MCPOptions) AllowedVersions() []string {
	if o == nil || len(o.Versions) == 0 {
		return []string{"2025-11-25"}
	}
	return o.Versions
}

// StrictNames reports whether tool names must be plain. The receiver may be nil.
func (o *MCPOptions) StrictNames() bool {
	return o == nil || o.StrictToolNames == nil || *o.StrictToolNames
}

// AllowsAll reports whether the known methods need no rule. The receiver may be nil.
func (o *MCPOptions) AllowsAll() bool { return o != nil && o.AllowAllKnownMethods }

const websocketText = "WEBSOCKET_TEXT"

// presets holds methods, or for GraphQL operation types.
var presets = map[Protocol]map[Access][]string{
	REST: {
		ReadOnly:  {"GET", "HEAD", "OPTIONS"},
		ReadWrite: {"GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH"},
		Full:      {"*"},
	},
	WebSocket: {
		ReadOnly:  {"GET"},
		ReadWrite: {"GET", websocketText},
		Full:      {"GET", websocketText},
	},
	GraphQL: {
		ReadOnly:  {"query"},
		ReadWrite: {"query", "mutation"},
		Full:      {"query", "mutation", "subscription"},
	},
}

// Allows returns the allow rules in force: the preset expanded, or else the
// listed ones. An endpoint that is not inspected has none.
func (e *Endpoint) Allows() []Matcher {
	if !e.Protocol.Inspected() {
		return nil
	}
	if e.Access == "" {
		return e.Allow
	}
	var allows []Matcher
	for _, verb := range presets[e.Protocol][e.Access] {
		if e.Protocol == GraphQL {
			allows = append(allows, Matcher{OperationType: verb})
		} else {
			allows = append(allows, Matcher{Method: verb, Path: "**"})
		}
	}
	return allows
}
