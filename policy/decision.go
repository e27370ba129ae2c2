package policy

// A Decision is one verdict with its reasons. The log line, the event and the
// denial body all derive from it. The zero Decision denies.
type Decision struct {
	Verdict Verdict
	// Gate is the gate that objected; it is empty for [Allow].
	Gate Gate
	// Engine is the check that spoke last: [EngineOPA], [EngineSSRF] or [EngineL7].
	Engine string
	// Rule is the key of the rule concerned, or empty if none matched.
	Rule string
	// Code is the "error" of the denial body. For [Audit] it is the one that enforcing would give.
	Code string
	// Reason explains the objection. It can quote the workload: escape it for wherever it goes.
	Reason string
	// Detail is set by the connection gate. It ends the body's "detail", after "CONNECT host:port ".
	Detail string
	Cause  Cause
	// Grant is what allowed it, if anything did.
	Grant Grant
}

// A Verdict says whether traffic passes.
type Verdict int

// The verdicts. Audit passes traffic that breaks a rule, and says so in the log.
const (
	Deny Verdict = iota
	Allow
	Audit
)

// String returns "deny", "allow" or "audit".
func (v Verdict) String() string {
	switch v {
	case Allow:
		return "allow"
	case Audit:
		return "audit"
	}
	return "deny"
}

// A Gate is one of the two checks that traffic passes.
type Gate string

// The gates. The address check belongs to the first.
const (
	GateConnection Gate = "connection"
	GateRequest    Gate = "request"
)

// The values of [Decision.Engine].
const (
	EngineOPA  = "opa"
	EngineSSRF = "ssrf"
	EngineL7   = "l7"
)

// The values of [Decision.Code].
const (
	CodePolicyDenied        = "policy_denied"
	CodeSSRFDenied          = "ssrf_denied"
	CodeInvalidTarget       = "invalid_request_target"
	CodeUnsupportedProtocol = "unsupported_l7_protocol"
	CodeInvalidJSONRPC      = "invalid_jsonrpc_request"
	CodeInvalidMCP          = "invalid_mcp_request"
	CodeUnknownMCPVersion   = "unsupported_mcp_protocol_version"
	CodeMCPVersion          = "mcp_protocol_version_not_allowed"
)

// A Cause is the reason for an objection, in a form that programs can act on.
type Cause string

// The causes.
const (
	CauseNoRule           Cause = "no_rule"            // no rule names the host and port
	CauseBinaryNotListed  Cause = "binary_not_listed"  // some do, but for other programs
	CauseForbiddenAddress Cause = "forbidden_address"  // the destination's address is not acceptable
	CauseControlPlanePort Cause = "control_plane_port" // no rule can open this port
	CauseBrokenAllowedIPs Cause = "broken_allowed_ips" // an entry is unreadable or always blocked
	CauseDenyRule         Cause = "deny_rule"          // a deny rule matches the request
	CauseNoAllow          Cause = "no_allow"           // no allow rule does
	CauseNoSelector       Cause = "no_selector"        // no endpoint's path covers it
	CauseUpgrade          Cause = "upgrade"            // it would open a stream that the rules do not cover
	CauseEncodedSlash     Cause = "encoded_slash"      // its path has %2F without allow_encoded_slash
	CauseMalformed        Cause = "malformed"          // the host or the request cannot be read safely
	CauseProtocol         Cause = "protocol"           // the request does not fit the endpoint's protocol
	CauseError            Cause = "error"              // no decision could be reached
)
