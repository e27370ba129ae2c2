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
}

// A RequestDecision is a verdict and the target that it was reached on. Forward that
// target, never the one that was sent. Both parts are empty if the request is malformed.
type RequestDecision struct {
	policy.Decision
	// Path is canonical and percent-encoded.
	Path string
	// Query is as sent, without its "?".
	Query string
}

// Request judges one HTTP request. On an [Opaque] connection it allows anything, as sent.
func (c *Connection) Request(r Request) RequestDecision {
	if c.Decision.Verdict != policy.Allow {
		return RequestDecision{Decision: c.Decision}
	}
	if c.mode == Opaque {
		path, query, _ := strings.Cut(r.Target, "?")
		return RequestDecision{Decision: c.Decision, Path: path, Query: query}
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
	case c.mode == Inspected:
		d.Decision = c.inspect(&subject{Target: target, method: strings.ToUpper(r.Method)}, r.Upgrade)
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

func (c *Connection) inspect(s *subject, upgrade bool) policy.Decision {
	var room [8]*route // enough, as a rule, to keep the list off the heap
	covering := room[:0]
	var picked *route
	for _, r := range c.routes {
		if r.selector.Match(s.Path) {
			covering = append(covering, r)
			if picked == nil || r.specificity > picked.specificity {
				picked = r
			}
		}
	}
	switch {
	case picked == nil:
		return deny(c.routes[0].rule, policy.CauseNoSelector, "no L7 endpoint path matched request")
	case s.EncodedSlash && !picked.AllowEncodedSlash:
		return denyEncodedSlash(picked.rule)
	case picked.Protocol != policy.REST:
		return denyOtherProtocol(picked, upgrade)
	}
	d := applyRules(covering, picked, s, upgrade)
	if d.Verdict == policy.Deny && picked.Enforcement != policy.Enforce {
		d.Verdict = policy.Audit
	}
	return d
}

// applyRules pools the rules of every route that covers the request. A deny wins.
func applyRules(covering []*route, picked *route, s *subject, upgrade bool) policy.Decision {
	for _, r := range covering {
		for i := range r.denies {
			if r.denies[i].matches(s, true) {
				return deny(r.rule, policy.CauseDenyRule, s.method+" "+s.Path+" blocked by deny rule")
			}
		}
	}
	onlyWithoutUpgrade := false
	for _, r := range covering {
		for i := range r.allows {
			if !r.allows[i].matches(s, false) {
				continue
			}
			if !upgrade || r.allows[i].method == "*" {
				return policy.Decision{Verdict: policy.Allow, Engine: policy.EngineL7, Rule: r.rule}
			}
			onlyWithoutUpgrade = true
		}
	}
	if onlyWithoutUpgrade {
		return deny(picked.rule, policy.CauseUpgrade, s.method+" "+s.Path+
			` asks for an Upgrade, which opens an uninspected two-way stream; without an allow rule with method "*" for this path it is not permitted by policy`)
	}
	return deny(picked.rule, policy.CauseNoAllow, s.method+" "+s.Path+" not permitted by policy")
}

// denyOtherProtocol refuses, in audit mode too, what cannot be judged without a body or frames.
func denyOtherProtocol(r *route, upgrade bool) policy.Decision {
	switch {
	case upgrade || r.Protocol == policy.SQL:
		d := deny(r.rule, policy.CauseProtocol, "a stream on a "+string(r.Protocol)+" endpoint cannot be inspected")
		d.Code = policy.CodeUnsupportedProtocol
		return d
	case r.Protocol == policy.WebSocket:
		return deny(r.rule, policy.CauseProtocol, "websocket endpoint requires a valid WebSocket upgrade request")
	case r.Protocol == policy.GraphQL:
		return deny(r.rule, policy.CauseProtocol, "GraphQL request rejected: no operation was read from it")
	}
	return deny(r.rule, policy.CauseProtocol, string(r.Protocol)+" request rejected: no message was read from it")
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
