// Package ruletext shows a proposed rule to its reviewer. It works on the rule's document
// rather than on known fields, so that no setting, now or later, can go unshown.
package ruletext

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

type object = map[string]any

func ruleIn(document string) object {
	var policy struct {
		Rules map[string]object `yaml:"network_policies"`
	}
	if yaml.Unmarshal([]byte(document), &policy) == nil {
		for _, rule := range policy.Rules {
			return rule
		}
	}
	return nil
}

// JSON returns the rule of a policy file that holds one, as it would stand under its key.
func JSON(document string) json.RawMessage {
	encoded, _ := json.Marshal(ruleIn(document))
	return encoded
}

// Describe returns a line for each endpoint of that rule, and a word for each binary.
func Describe(document string) (endpoints, binaries []string) {
	rule := ruleIn(document)
	for _, e := range objects(rule["endpoints"]) {
		endpoints = append(endpoints, describeEndpoint(e))
	}
	for _, binary := range objects(rule["binaries"]) {
		binaries = append(binaries, word(binary["path"]))
	}
	return endpoints, binaries
}

func objects(list any) (found []object) {
	items, _ := list.([]any)
	for _, item := range items {
		if o, ok := item.(object); ok {
			found = append(found, o)
		}
	}
	return found
}

// take removes a key, so that what is left can be shown as it is.
func take(o object, key string) any {
	defer delete(o, key)
	return o[key]
}

func describeEndpoint(e object) string {
	ports := strings.Trim(word(take(e, "port"))+word(take(e, "ports")), "[]")
	where := net.JoinHostPort(cmp.Or(word(take(e, "host")), "*"), ports)
	parts := []string{"L4"}
	if protocol := e["protocol"]; protocol != nil && protocol != "tcp" {
		parts = []string{"L7 " + word(take(e, "protocol"))}
		if take(e, "enforcement") != "enforce" {
			parts = append(parts, "audit only: every request passes")
		}
	}
	if access := take(e, "access"); access != nil {
		parts = append(parts, "access="+word(access))
	}
	for _, rule := range objects(take(e, "rules")) {
		allow, _ := rule["allow"].(object)
		parts = append(parts, describeMatcher("allow", allow))
	}
	for _, deny := range objects(take(e, "deny_rules")) {
		parts = append(parts, describeMatcher("deny", deny))
	}
	return where + " [" + strings.Join(append(parts, settings(e)...), ", ") + "]"
}

func describeMatcher(verb string, m object) string {
	words := append([]string{verb, word(take(m, "method")), word(take(m, "path"))}, settings(m)...)
	return strings.Join(slices.DeleteFunc(words, func(s string) bool { return s == "" }), " ")
}

func settings(o object) (shown []string) {
	for _, key := range slices.Sorted(maps.Keys(o)) {
		shown = append(shown, key+"="+word(o[key]))
	}
	return shown
}

// word quotes any text that could pass for more than one part of a line, or for another text.
func word(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case string:
		if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`,[]"`, r) }) {
			return strconv.QuoteToASCII(value)
		}
		return value
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return fmt.Sprint(value)
	}
	return string(encoded)
}
