package policy

import (
	"errors"
	"fmt"
	"reflect"
)

// WithAllowed returns p with a rule for each HOST[:PORT] of `openshell run --allow`.
// The port defaults to 443. Every program may use the rule, no request is inspected,
// and encoded slashes pass. A host that p already treats in another way is an error.
func (p *Policy) WithAllowed(hostPorts []string) (*Policy, error) {
	if len(hostPorts) > maxUpdateItems {
		return nil, fmt.Errorf("--allow takes at most %d hosts; use a policy file", maxUpdateItems)
	}
	next := p.editable()
	var existing []*site
	for at, e := range next.endpoints {
		existing = append(existing, newSite(at, e))
	}
	for _, spec := range hostPorts {
		e, err := parseHostPort(spec, "443")
		if err == nil {
			err = checkAllowable(&e, existing)
		}
		if err != nil {
			return nil, flagError("--allow", spec, err)
		}
		e.AllowEncodedSlash = true
		rule := Rule{Endpoints: []Endpoint{e}, Binaries: []Binary{{Path: "/**"}}}
		if key := defaultKey(&e); !reflect.DeepEqual(next.Rules[key], rule) {
			next.Rules[freeKey(next.Rules, key)] = rule
		}
	}
	if err := next.finishEdit(); err != nil {
		return nil, err
	}
	return next, nil
}

func checkAllowable(e *Endpoint, existing []*site) error {
	if reason := e.unreachable(); reason != "" {
		return errors.New(reason)
	}
	added := newSite(root, e)
	for _, s := range existing {
		var treatment string
		switch {
		case !s.meets(added):
			continue
		case s.Protocol.Inspected():
			treatment = "inspects requests (protocol: " + string(s.Protocol) + ")"
		case s.TLS == TLSSkip:
			treatment = "skips TLS (tls: skip)"
		case len(s.AllowedIPs) > 0:
			treatment = "limits addresses (allowed_ips)"
		default:
			continue
		}
		return fmt.Errorf("the policy already %s for that host, at %s; drop the flag and add the program or request to that rule", treatment, s.at)
	}
	return nil
}
