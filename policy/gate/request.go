package gate

import (
	"strings"

	"github.com/openshell/openshell/policy"
)

// maxMethodBytes is well above the longest registered method, and keeps reasons short.
const maxMethodBytes = 64

// A Request is the part of an HTTP request that the rules see.
type Request struct {
	// Target is the request target as sent, still encoded: a path with its query, or an absolute URL.
	Method, Target string
	// Upgrade is set if the request asks to turn the connection into a two-way stream.
	Upgrade bool
	// WebSocket is set too if it is a valid WebSocket handshake.
	WebSocket bool
	// Message is what was read from the body, or from one message after a handshake.
	Message *Message
	// Redact, if set, rewrites the canonical path for the rules and the reason.
	Redact func(path string) string
}

// A RequestDecision is a verdict and the target that it was reached on. Forward that
// target, never the one that was sent. Both parts are empty if the request is malformed.
type RequestDecision struct {
	policy.Decision
	// Path is canonical and percent-encoded.
	Path string
	// Query is as sent, without its "?".
	Query string
	// Endpoint governs the request, if it is inspected and some endpoint covers it. Do not change it.
	Endpoint *policy.Endpoint
	// EndpointRule is the key of its rule.
	EndpointRule string
	// NeedsMessage means that this denial stands only until the request comes back with a
	// Message in the Endpoint's protocol or, after a WebSocket handshake, with its GraphQL read.
	NeedsMessage bool
}

// Request judges one HTTP request. On an [Opaque] connection it allows anything, as sent.
func (c *Connection) Request(r Request) RequestDecision {
	if c.Decision.Verdict != policy.Allow {
		return RequestDecision{Decision: c.Decision}
	}
	if c.mode == Opaque {
		path, query, _ := strings.Cut(r.Target, "?")
		return RequestDecision{Decision: c.Decision, Path: policy.OriginPath(path), Query: query}
	}
	if !isToken(r.Method) {
		return RequestDecision{Decision: deny(c.Decision.Rule, policy.CauseMalformed, "request method is not a valid HTTP method name")}
	}
	target, err := policy.ParseTarget(r.Target)
	if err != nil {
		return RequestDecision{Decision: deny(c.Decision.Rule, policy.CauseMalformed, err.Error())}
	}
	d := RequestDecision{Decision: c.Decision, Path: target.Path, Query: target.Query}
	switch {
	case c.mode == Inspected || c.learner != nil:
		if r.Redact != nil {
			target.Path = r.Redact(target.Path)
		}
		s := &subject{Target: target, method: strings.ToUpper(r.Method)}
		if len(c.routes) > 0 {
			c.inspect(s, r, &d)
		}
		switch d.Verdict {
		case policy.Allow:
			d.Grant.Binary, d.Grant.Port = c.binaries[d.Rule], c.Decision.Grant.Port
		case policy.Audit:
			d.Grant = c.Decision.Grant
		}
		if c.learner != nil {
			c.learner.judge(s, r, &d)
		}
	case target.EncodedSlash && !c.encodedSlash:
		d.Decision = denyEncodedSlash(c.Decision.Rule)
	}
	return d
}

func isToken(method string) bool {
	for _, c := range []byte(method) {
		if (c < 'A' || c > 'Z') && (c <= ' ' || c > '~' || strings.IndexByte(`"(),/:;<=>?@[\]{}`, c) >= 0) {
			return false
		}
	}
	return method != "" && len(method) <= maxMethodBytes
}

func (c *Connection) inspect(s *subject, r Request, d *RequestDecision) {
	var room [8]*route // enough, as a rule, to keep the list off the heap
	in := scopeOf(room[:0], c.routes, s.Path)
	if in.picked == nil {
		d.Decision = deny(c.routes[0].rule, policy.CauseNoSelector, "no L7 endpoint path matched request")
		return
	}
	d.Endpoint, d.EndpointRule = in.picked.Endpoint, in.picked.rule
	switch protocol := in.picked.Protocol; {
	case s.EncodedSlash && !in.picked.AllowEncodedSlash:
		d.Decision = denyEncodedSlash(in.picked.rule)
	case protocol == policy.REST:
		// Asking for keys in its messages shows that the author expects a WebSocket here.
		d.Decision = in.applyRules(s, r.Upgrade && (!r.WebSocket || !in.picked.WebSocketCredentialRewrite))
	case protocol == policy.WebSocket:
		d.Decision, d.NeedsMessage = in.judgeWebSocket(s, r)
	case r.Upgrade || protocol == policy.SQL:
		d.Decision = in.refuse(policy.CodeUnsupportedProtocol, "a stream on a "+string(protocol)+" endpoint cannot be inspected")
	default:
		d.Decision, d.NeedsMessage = in.judgeBody(s, r.Message)
	}
	if engine, special := engines[in.picked.Protocol]; special {
		d.Engine = engine
	}
	// Audit mode softens the rules, and never what could not be read.
	broken := d.Cause == policy.CauseDenyRule || d.Cause == policy.CauseNoAllow || d.Cause == policy.CauseUpgrade
	if broken && in.picked.Enforcement != policy.Enforce {
		d.Verdict = policy.Audit
	}
}

var engines = map[policy.Protocol]string{
	policy.WebSocket: "l7-websocket", policy.GraphQL: "l7-graphql", policy.JSONRPC: "l7-jsonrpc", policy.MCP: "l7-mcp",
}

// A scope is the routes that cover a request. The most specific is picked, and says how
// the request is read. Allows are pooled from those in its protocol, and denies from all.
type scope struct {
	covering []*route
	picked   *route
}

// scopeOf appends the covering routes to room.
func scopeOf(room, routes []*route, path string) scope {
	covering, picked := room, (*route)(nil)
	for _, candidate := range routes {
		if candidate.selector.Match(path) {
			covering = append(covering, candidate)
			if picked == nil || candidate.specificity > picked.specificity {
				picked = candidate
			}
		}
	}
	return scope{covering, picked}
}

func (in scope) blocked(s *subject) (policy.Decision, bool) {
	for _, r := range in.covering {
		for i := range r.denies {
			if r.denies[i].matches(s, true) {
				return deny(r.rule, policy.CauseDenyRule, s.method+" "+s.Path+" blocked by deny rule"), true
			}
		}
	}
	return policy.Decision{}, false
}

// applyRules judges by method and path. A deny wins.
func (in scope) applyRules(s *subject, needsAnyMethod bool) policy.Decision {
	if d, blocked := in.blocked(s); blocked {
		return d
	}
	onlyWithoutUpgrade := false
	for _, r := range in.covering {
		for i := range r.allows {
			if r.Protocol != in.picked.Protocol || !r.allows[i].matches(s, false) {
				continue
			}
			if !needsAnyMethod || r.allows[i].method == "*" {
				return r.allow(r.allows[i].grant)
			}
			onlyWithoutUpgrade = true
		}
	}
	if onlyWithoutUpgrade {
		return deny(in.picked.rule, policy.CauseUpgrade, s.method+" "+s.Path+
			` asks for an Upgrade, which opens an uninspected two-way stream; without protocol: websocket, or an allow rule with method "*" for this path, it is not permitted by policy`)
	}
	return deny(in.picked.rule, policy.CauseNoAllow, s.method+" "+s.Path+" not permitted by policy")
}

// refuse denies, in audit mode too, what does not fit the picked endpoint's protocol.
func (in scope) refuse(code, reason string) policy.Decision {
	d := deny(in.picked.rule, policy.CauseProtocol, reason)
	d.Code = code
	return d
}

// allow leaves the grant's program and port to the connection.
func (r *route) allow(request string) policy.Decision {
	return policy.Decision{Verdict: policy.Allow, Engine: policy.EngineL7, Rule: r.rule, Grant: policy.Grant{Host: r.canonicalHost, Request: request}}
}

func denyEncodedSlash(rule string) policy.Decision {
	return deny(rule, policy.CauseEncodedSlash, "request-target contains an encoded '/' (%2F); set allow_encoded_slash: true on the endpoint to permit it")
}

func deny(rule string, cause policy.Cause, reason string) policy.Decision {
	code := policy.CodePolicyDenied
	if cause == policy.CauseMalformed || cause == policy.CauseEncodedSlash {
		code = policy.CodeInvalidTarget
	}
	return policy.Decision{Gate: policy.GateRequest, Engine: policy.EngineL7, Rule: rule, Code: code, Cause: cause, Reason: reason}
}
