package policy

import (
	"github.com/openshell/openshell/policy/internal/document"
)

// MaxDocumentBytes is the size of the largest document that [Parse] reads.
const MaxDocumentBytes = document.MaxBytes

// providerPrefix starts the keys of rules that the gateway composes for providers.
const providerPrefix = "_provider_"

// retiredKeys are keys seen in policies written for other versions of the format.
var retiredKeys = map[string]document.Retired{
	"Policy.inference":      {Ignored: true, Advice: "is no longer used and is ignored; remove it, and list the model's host under network_policies"},
	"Policy.metadata":       {Advice: "is not part of a policy; turn it into # comments"},
	"Policy.content_policy": {Advice: "is not part of a policy; its replacement is network_middlewares"},
	"Policy.filesystem":     {Advice: "is not part of a policy; its replacement is filesystem_policy"},
	"Policy.network":        {Advice: "is not part of a policy; its replacement is network_policies"},
	"Matcher.review":        {Advice: "is not part of a rule; to have a person decide, remove the whole rule, so that the request is denied until someone approves it"},
	"Matcher.deny":          {Advice: "is not needed; list method and path directly under deny_rules"},
	"Binary.harness":        {Advice: "is no longer used; remove it, and keep only path"},
	"Endpoint.methods":      {Advice: "is not part of an endpoint; use protocol: rest with rules: [{allow: {method: GET, path: /**}}]"},
}

// retiredValues gives the replacements for values seen in such policies.
var retiredValues = map[string]string{
	"tls: terminate":        "remove it: TLS is detected and opened without it",
	"tls: passthrough":      "remove it to have TLS inspected, or write tls: skip to relay it unopened",
	"tls: none":             "remove it: plain HTTP is detected without it. To relay traffic unopened, write tls: skip",
	"protocol: https":       "write protocol: rest, which covers HTTP and HTTPS",
	"protocol: http":        "write protocol: rest, which covers HTTP and HTTPS",
	"access: allow":         "write access: full with protocol: rest, or remove it to judge only the connection",
	"compatibility: strict": "write hard_requirement",
}

// tolerant are the parts of a profile in which an unknown key is only a warning, as the format has it.
// A credential is not among them: a slip in a field that limits a key would leave the key unlimited.
var tolerant = []string{"Profile", "Refresh", "Material", "TokenGrant"}

// Parse reads and validates a policy that a person wrote, in YAML or JSON. The name
// appears in messages. The diagnostics are warnings; the error is an [*InvalidError].
func Parse(name string, data []byte) (*Policy, []Diagnostic, error) {
	p, r := load(name, data, false)
	if err := r.err(); err != nil {
		return nil, nil, err
	}
	return p, inFileOrder(r.warnings, maxWarnings), nil
}

// ParseEffective is [Parse] for a policy that [Policy.WithProviders] composed.
func ParseEffective(name string, data []byte) (*Policy, error) {
	p, r := load(name, data, true)
	if err := r.err(); err != nil {
		return nil, err
	}
	return p, nil
}

func load(name string, data []byte, composed bool) (*Policy, *report) {
	r, p := &report{file: name}, &Policy{}
	if !r.decode(data, p) {
		return nil, r
	}
	for at, e := range p.endpoints {
		r.dropTerminate(at, e)
	}
	for _, key := range sortedKeys(p.Rules) {
		if IsProviderRule(key) && !composed {
			r.fail(rulePath(key), "keys that start with %s belong to providers; rename the rule, or start from `policy get --base`", providerPrefix)
		}
	}
	r.checkPolicy(p)
	p.normalize()
	return p, r
}

// decode fills out from a document, and reports whether it is worth validating.
func (r *report) decode(data []byte, out any) bool {
	tree, unreadable := document.Read(data)
	if unreadable != nil {
		r.add(&r.errors, maxErrors, root, unreadable.At, unreadable.Message)
		return false
	}
	r.tree = tree
	decoder := document.Decoder{
		Retired:  retiredKeys,
		Tolerant: tolerant,
		Full:     r.full,
		Fail: func(path *document.Path, at document.Position, message string) {
			r.unread = append(r.unread, path.String())
			r.add(&r.errors, maxErrors, path, at, message)
		},
		Warn: func(path *document.Path, at document.Position, message string) {
			r.add(&r.warnings, maxWarnings, path, at, message)
		},
	}
	decoder.Decode(tree, out)
	return tree.Kind == document.Map && !r.full()
}

func (r *report) dropTerminate(at *document.Path, e *Endpoint) {
	if e.TLS == "terminate" {
		e.TLS = ""
		r.warn(at.Key("tls"), `"terminate" is no longer needed and is ignored; remove it, since TLS is detected and opened without it`)
	}
}
