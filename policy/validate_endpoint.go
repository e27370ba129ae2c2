package policy

import (
	"slices"
	"strings"

	"github.com/openshell/openshell/policy/internal/document"
	"github.com/openshell/openshell/policy/pattern"
)

// wideRangeBits is the prefix length below which an allowed_ips entry draws a warning.
const wideRangeBits = 16

func (r *report) checkEndpoint(at *document.Path, e *Endpoint) {
	r.checkDestination(at, e)
	checkChoice(r, at.Key("tls"), e.TLS, TLSSkip)
	checkChoice(r, at.Key("enforcement"), e.Enforcement, Enforce, AuditOnly)
	checkChoice(r, at.Key("access"), e.Access, ReadOnly, ReadWrite, Full)
	if !checkChoice(r, at.Key("protocol"), e.Protocol, REST, WebSocket, GraphQL, MCP, JSONRPC, TCP, SQL) {
		return
	}
	r.checkFieldsFitProtocol(at, e)
	if e.Protocol == TCP {
		return
	}
	r.checkOptions(at, e)
	if e.Access != "" && len(e.Allow) > 0 {
		r.fail(at, "sets both access and rules; keep one")
	}
	if e.Protocol.Inspected() {
		r.checkInspection(at, e)
		r.checkMatchers(at, e)
	}
}

func (r *report) checkDestination(at *document.Path, e *Endpoint) {
	host := r.checkHost(at.Key("host"), e.Host)
	switch {
	case e.Host == "" && (e.Protocol == TCP || e.Protocol == MCP):
		r.fail(at, "needs a host with protocol: %s", e.Protocol)
	case e.Host == "" && len(e.AllowedIPs) == 0:
		r.fail(at, "needs a host, or allowed_ips to match every host within those ranges")
	case e.Protocol == TCP && host.Addr().IsValid():
		r.fail(at.Key("host"), "protocol: tcp needs a DNS name; for an IP address, use tls: skip without a protocol")
	case e.Protocol == TCP && strings.HasSuffix(e.Host, "."):
		r.fail(at.Key("host"), "protocol: tcp takes no trailing dot; remove it")
	}
	if len(e.Ports) == 0 || slices.Contains(e.Ports, 0) {
		r.fail(at, "needs a port from 1 to 65535, such as port: 443; there is no default")
	}
	if e.Path != "" && e.Path != "**" && e.Path[0] != '/' {
		r.fail(at.Key("path"), `%s must start with "/" or be "**"`, quote(e.Path))
	}
	r.checkGlobs(at.Key("path"), pattern.Selector, e.Path)
	for i, entry := range e.AllowedIPs {
		at := at.Key("allowed_ips").Index(i)
		if prefix, err := ParseAllowedIP(entry); err != nil {
			r.warn(at, "%v, so every connection to this endpoint is denied; correct or remove the entry", err)
		} else if prefix.Bits() < wideRangeBits {
			r.warn(at, "%s is a very wide range; narrow it to the addresses that are needed", prefix)
		}
	}
}

// checkFieldsFitProtocol refuses fields that the endpoint's protocol has no use for.
func (r *report) checkFieldsFitProtocol(at *document.Path, e *Endpoint) {
	p := e.Protocol
	for _, f := range []struct {
		key       string
		set, fits bool
		needs     string
	}{
		{"path", e.Path != "", true, "rest"},
		{"enforcement", e.Enforcement != "", true, "rest"},
		{"access", e.Access != "", p != MCP && p != JSONRPC, "rest, websocket or graphql"},
		{"rules", len(e.Allow) > 0, true, "rest"},
		{"deny_rules", len(e.Deny) > 0, p.Inspected(), "rest"},
		{"allow_encoded_slash", e.AllowEncodedSlash, true, "rest"},
		{"credential_binding", e.CredentialBinding != nil, true, "rest"},
		{"request_body_credential_rewrite", e.RequestBodyCredentialRewrite, p == REST, "rest"},
		{"websocket_credential_rewrite", e.WebSocketCredentialRewrite, p == REST || p == WebSocket, "websocket or rest"},
		{"credential_signing", e.CredentialSigning != "", true, "rest"},
		{"signing_service", e.SigningService != "", true, "rest"},
		{"signing_region", e.SigningRegion != "", true, "rest"},
		{"persisted_queries", e.PersistedQueries != "", true, "graphql"},
		{"graphql_persisted_queries", len(e.GraphQLPersistedQueries) > 0, true, "graphql"},
		{"graphql_max_body_bytes", e.GraphQLMaxBodyBytes != 0, true, "graphql"},
		{"json_rpc", e.JSONRPC != nil, true, "json-rpc"},
		{"mcp", e.MCP != nil, p == MCP, "mcp"},
	} {
		switch {
		case !f.set || f.fits && p != TCP:
		case p == "":
			r.fail(at.Key(f.key), "needs a protocol; add protocol: %s, or remove it", f.needs)
		default:
			r.fail(at.Key(f.key), "does not go with protocol: %s; remove it, or use protocol: %s", p, f.needs)
		}
	}
}

func (r *report) checkInspection(at *document.Path, e *Endpoint) {
	if e.TLS == TLSSkip {
		r.fail(at.Key("tls"), "skip hides every request, so the rules of protocol: %s could not be applied; remove one of the two", e.Protocol)
	}
	switch {
	case e.Protocol == SQL && e.Enforcement == Enforce:
		r.fail(at.Key("enforcement"), "protocol: sql inspects nothing, so it cannot enforce; use protocol: tcp")
	case len(e.Allow) > 0 || e.Access != "" || e.Protocol == SQL || e.MCP.AllowsAll():
	case e.Protocol == MCP || e.Protocol == JSONRPC:
		r.fail(at, "protocol: %s needs rules that say what is allowed", e.Protocol)
	default:
		r.fail(at, "protocol: %s needs to know what is allowed; add access (read-only, read-write or full) or rules", e.Protocol)
	}
}

func (r *report) checkOptions(at *document.Path, e *Endpoint) {
	if e.CredentialBinding != nil && e.CredentialBinding.Provider == "" {
		r.fail(at.Key("credential_binding"), "needs provider, the name of an attached provider")
	}
	if e.CredentialSigning != "" {
		checkChoice(r, at.Key("credential_signing"), e.CredentialSigning, "sigv4", "sigv4:body", "sigv4:no_body")
		if e.SigningService == "" {
			r.fail(at, "credential_signing needs signing_service, such as s3")
		}
		if e.RequestBodyCredentialRewrite {
			r.fail(at, "sets both credential_signing and request_body_credential_rewrite; keep one")
		}
	}
	checkChoice(r, at.Key("persisted_queries"), e.PersistedQueries, "deny", "allow_registered")
	for _, id := range sortedKeys(e.GraphQLPersistedQueries) {
		r.checkOperationType(at.Key("graphql_persisted_queries").Key(id), e.GraphQLPersistedQueries[id].OperationType)
	}
	if limits := e.bodyLimits(); slices.Min(limits[:]) < 0 {
		r.fail(at, "a max_body_bytes limit is negative; give a number of bytes")
	}
	if e.MCP != nil {
		for i, version := range e.MCP.Versions {
			checkChoice(r, at.Key("mcp").Key("versions").Index(i), version, MCPVersions()...)
		}
	}
}
