package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxKeyHostBytes keeps a key made from a long host within the limit on keys.
const maxKeyHostBytes = 128

// defaultKey returns allow_<host>_<port> for an endpoint with one port.
func defaultKey(e *Endpoint) string {
	host := strings.NewReplacer(".", "_", "-", "_", "*", "", ":", "").Replace(e.Host)
	return fmt.Sprintf("allow_%s_%d", host[:min(len(host), maxKeyHostBytes)], e.Ports[0])
}

// freeKey returns key, with a number after it if it is taken.
func freeKey(rules map[string]Rule, key string) string {
	for n, candidate := 2, key; ; n++ {
		if _, taken := rules[candidate]; !taken {
			return candidate
		}
		candidate = fmt.Sprintf("%s_%d", key, n)
	}
}

// shares reports whether e is the same endpoint as added, which has one port.
func (e Endpoint) shares(added *Endpoint) bool {
	return e.Host == added.Host && e.Path == added.Path && slices.Contains(e.Ports, added.Ports[0])
}

func (r Rule) indexOf(added *Endpoint) int {
	return slices.IndexFunc(r.Endpoints, func(e Endpoint) bool { return e.shares(added) })
}

func (ed *edit) addEndpoint(spec string) error {
	added, err := parseEndpointFlag(spec)
	if err != nil {
		return err
	}
	if added.Protocol.Inspected() && ed.speaksMCP(&added) {
		return errors.New("that host and port already have protocol: mcp, which cannot stand beside another inspected protocol")
	}
	key := ed.RuleName
	if key == "" {
		key = defaultKey(&added)
	}
	home := ed.homeFor(key, &added)
	switch excess := ed.excess(ed.rules[home], &added); {
	case excess != "" && home == ed.RuleName:
		return fmt.Errorf("in rule %s, %s; use another --rule-name, or give every binary and endpoint in a policy file", quote(home), excess)
	case excess != "":
		separate := freeKey(ed.rules, key)
		ed.warn("%s is stored as the separate rule %s, because in rule %s %s", quote(spec), quote(separate), quote(home), excess)
		home = separate
	case home != key:
		ed.warn("%s is merged into rule %s, which already has that endpoint", quote(spec), quote(home))
	}
	ed.added[home] = append(ed.added[home], added)
	rule := ed.rules[home]
	for _, path := range ed.Binaries {
		rule.Binaries = union(rule.Binaries, []Binary{{Path: path}})
	}
	if i := rule.indexOf(&added); i >= 0 {
		ed.mergeEndpoint(home, &rule.Endpoints[i], &added)
	} else {
		rule.Endpoints = append(rule.Endpoints, added)
	}
	ed.rules[home] = rule
	return nil
}

func (ed *edit) speaksMCP(added *Endpoint) bool {
	for _, e := range (&Policy{Rules: ed.rules}).endpoints {
		if e.Protocol == MCP && e.Host == added.Host && slices.Contains(e.Ports, added.Ports[0]) {
			return true
		}
	}
	return false
}

// homeFor returns the rule to merge into: key if it exists, else the first that has the endpoint.
// A command that goes on to add request rules under key needs that key to be made.
func (ed *edit) homeFor(key string, added *Endpoint) string {
	if _, exists := ed.rules[key]; exists || ed.editsRequests() {
		return key
	}
	for _, other := range sortedKeys(ed.rules) {
		rule := ed.rules[other]
		if strings.HasPrefix(other, providerPrefix) || rule.indexOf(added) < 0 {
			continue
		}
		return other
	}
	return key
}

// excess says what merging would grant that the command did not ask for, or returns "".
func (ed *edit) excess(rule Rule, added *Endpoint) string {
	listed := rule.binaryPaths()
	if unnamed := without(listed, ed.Binaries); len(unnamed) > 0 && rule.indexOf(added) < 0 {
		return quoteList(unnamed) + " would gain the endpoint too"
	}
	newcomers := without(ed.Binaries, listed)
	for _, e := range rule.Endpoints {
		if len(newcomers) > 0 && (!e.shares(added) || len(e.Ports) > 1) {
			return fmt.Sprintf("%s would also gain %s on ports %v", quoteList(newcomers), quote(e.Host+e.Path), e.Ports)
		}
	}
	return ""
}

func without(list, remove []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return slices.Contains(remove, s) })
}

// mergeEndpoint fills gaps and adds to sets. It never replaces a value that is there.
func (ed *edit) mergeEndpoint(key string, e, added *Endpoint) {
	fill := func(field string, have *string, want string) {
		if *have == "" {
			*have = want
		} else if want != "" && want != *have {
			ed.warn("rule %s keeps %s: %s for %s, not %s; to change it, remove the endpoint in one command and add it in the next, or use `policy set`", quote(key), field, *have, quote(e.Host), want)
		}
	}
	fill("protocol", (*string)(&e.Protocol), string(added.Protocol))
	fill("enforcement", (*string)(&e.Enforcement), string(added.Enforcement))
	if len(e.Allow) == 0 {
		fill("access", (*string)(&e.Access), string(added.Access))
	} else if added.Access != "" {
		ed.warn("rule %s keeps its rules for %s, not access: %s; add to them with --add-allow", quote(key), quote(e.Host), added.Access)
	}
	e.AllowedIPs = union(e.AllowedIPs, added.AllowedIPs)
	e.AllowEncodedSlash = e.AllowEncodedSlash || added.AllowEncodedSlash
	e.AllowUninspectedCredentials = e.AllowUninspectedCredentials || added.AllowUninspectedCredentials
	e.WebSocketCredentialRewrite = e.WebSocketCredentialRewrite || added.WebSocketCredentialRewrite
	e.RequestBodyCredentialRewrite = e.RequestBodyCredentialRewrite || added.RequestBodyCredentialRewrite
}
