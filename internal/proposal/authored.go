package proposal

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
)

const (
	// MaxAtOnce bounds the rules of one submission.
	MaxAtOnce = 16
	// maxListed bounds each list in an agent's rule, which a person has to read.
	maxListed = 32
)

// CheckAuthored refuses what an agent may not ask for. The supervisor and the gateway both apply it.
func (r Rule) CheckAuthored() error {
	if len(r.Endpoints) > maxListed || len(r.Binaries) > maxListed {
		return fmt.Errorf("a rule takes at most %d endpoints and %[1]d binaries; propose only what is needed", maxListed)
	}
	for _, binary := range r.Binaries {
		if !path.IsAbs(binary.Path) || !isPlain(binary.Path) {
			return fmt.Errorf("binary %.200q is not an absolute path without control characters; give the one that the denial names", binary.Path)
		}
	}
	for i, e := range r.Endpoints {
		if err := checkAuthoredEndpoint(e); err != nil {
			return fmt.Errorf("endpoints[%d]: %w", i, err)
		}
	}
	return nil
}

func checkAuthoredEndpoint(e policy.Endpoint) error {
	switch {
	case e.Host == "":
		return errors.New("host is required")
	case e.Protocol == policy.TCP || e.TLS != "":
		return errors.New("protocol: tcp and tls: skip cannot be proposed, since their traffic goes unseen; ask a person to add such a rule")
	case !slices.Contains([]policy.Protocol{"", policy.REST, policy.WebSocket, policy.GraphQL}, e.Protocol):
		return fmt.Errorf("protocol: %s cannot be proposed; ask a person to add such a rule", e.Protocol)
	case max(len(e.Ports), len(e.AllowedIPs), len(e.Allow), len(e.Deny)) > maxListed:
		return fmt.Errorf("ports, allowed_ips, rules and deny_rules take at most %d entries each; propose only what is needed", maxListed)
	}
	for _, m := range slices.Concat(e.Allow, e.Deny) {
		if !reflect.DeepEqual(m, policy.Matcher{Method: m.Method, Path: m.Path}) {
			return errors.New("a proposed rule takes only method and path")
		}
	}
	if slices.ContainsFunc(e.Allow, func(m policy.Matcher) bool { return strings.Contains(m.Path, "?") }) {
		return errors.New(`an allowed path cannot have "?": paths are matched without their query, so leave that out`)
	}
	open := policy.Endpoint{
		Host: e.Host, Ports: e.Ports, AllowedIPs: e.AllowedIPs, Protocol: e.Protocol, Enforcement: e.Enforcement,
		Access: e.Access, Allow: e.Allow, Deny: e.Deny, AllowEncodedSlash: e.AllowEncodedSlash,
	}
	if !reflect.DeepEqual(e, open) {
		return errors.New("an endpoint's path, its credential settings and its protocol's options cannot be proposed")
	}
	return nil
}
