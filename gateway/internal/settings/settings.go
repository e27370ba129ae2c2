// Package settings knows the settings: their values, and which scope's value wins.
package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

type setting struct {
	// choices is nil for a boolean or a length of time.
	choices []string
	isTime  bool
	// fallback is the default.
	fallback string
	// honoured is false while the default is the only value that has an effect.
	honoured bool
}

// The keys that the gateway itself acts on.
const (
	AdvisorEnabled = "agent_policy_proposals_enabled"
	ApprovalMode   = "proposal_approval_mode"
	DefaultTTL     = "approval_default_ttl"
	MaxTTL         = "approval_max_ttl"
	JSONEnabled    = "ocsf_json_enabled"
)

var known = map[string]setting{
	AdvisorEnabled:                 {fallback: "false", honoured: true},
	ApprovalMode:                   {choices: []string{"manual", "auto"}, fallback: "manual", honoured: true},
	DefaultTTL:                     {isTime: true, fallback: never, honoured: true},
	MaxTTL:                         {isTime: true, fallback: never, honoured: true},
	JSONEnabled:                    {fallback: "false", honoured: true},
	"audit_spool_full":             {choices: []string{"drop", "block"}, fallback: "drop", honoured: true},
	"audit_spool_mib":              {choices: []string{"1", "16", "64", "256"}, fallback: "64", honoured: true},
	"ocsf_schema_version":          {choices: []string{"", "1.1", "1.3"}},
	"ocsf_process_exec_enabled":    {fallback: "false"},
	"ocsf_process_cmdline_enabled": {fallback: "false"},
}

// CheckKey refuses a key that is no setting.
func CheckKey(key string) error {
	if key == "policy" {
		return fault.InvalidRequest.New("the key \"policy\" is reserved; use `openshell policy set`")
	}
	if _, ok := known[key]; !ok {
		return fault.InvalidRequest.New("unknown setting key %.80q; the keys are %s", key, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
	}
	return nil
}

// Parse returns a value in the form in which it is stored.
func Parse(key, value string) (string, error) {
	if err := CheckKey(key); err != nil {
		return "", err
	}
	if known[key].isTime {
		_, err := parseTTL(key, value)
		return value, err
	}
	if choices := known[key].choices; choices != nil {
		if !slices.Contains(choices, value) {
			return "", fault.InvalidRequest.New("%s cannot be %.80q; use one of %q", key, value, choices)
		}
		return value, nil
	}
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "1", "true", "yes", "y", "on":
		return "true", nil
	case "0", "false", "no", "n", "off":
		return "false", nil
	}
	return "", fault.InvalidRequest.New("%s cannot be %.80q; use true or false", key, value)
}

// IsDefault reports whether a parsed value is the one that applies while its key is not set.
func IsDefault(key, value string) bool { return known[key].fallback == value }

// Resolve returns every setting as it applies in a scope: the global value, else the sandbox's, else unset.
func Resolve(tx store.Tx, scope store.Scope) (*gatewayv1.Settings, error) {
	resolved := &gatewayv1.Settings{Values: map[string]*gatewayv1.Setting{}}
	for key := range known {
		resolved.Values[key] = &gatewayv1.Setting{}
	}
	for _, layer := range slices.Compact([]store.Scope{scope, store.Global}) {
		source := gatewayv1.Setting_SOURCE_SANDBOX
		if layer == store.Global {
			source = gatewayv1.Setting_SOURCE_GLOBAL
		}
		state, err := tx.ScopeState(layer)
		if err != nil {
			return nil, err
		}
		resolved.Revision += state.ConfigRevision
		values, err := tx.Settings(layer)
		if err != nil {
			return nil, err
		}
		for key, value := range values {
			resolved.Values[key] = &gatewayv1.Setting{Value: value, Source: source}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(resolved.GetValues())) {
		if set := resolved.GetValues()[key]; !known[key].honoured && set.GetValue() != "" && set.GetValue() != known[key].fallback {
			resolved.Warnings = append(resolved.Warnings, fmt.Sprintf("%s=%s is stored, but has no effect in this version", key, set.GetValue()))
		}
	}
	resolved.Warnings = append(resolved.Warnings, warnIfCapped(resolved)...)
	return resolved, nil
}

// Lookup returns one setting as it applies in a scope. Its value is empty if it is not set.
func Lookup(tx store.Tx, scope store.Scope, key string) (*gatewayv1.Setting, error) {
	resolved, err := Resolve(tx, scope)
	return resolved.GetValues()[key], err
}

// InForce returns the value of every setting, defaults included.
func InForce(resolved *gatewayv1.Settings) map[string]string {
	values := map[string]string{}
	for key, set := range resolved.GetValues() {
		values[key] = cmp.Or(set.GetValue(), known[key].fallback)
	}
	return values
}

// Put stores a parsed value, or removes the key if value is nil, and reports whether that changed anything.
func Put(tx store.Tx, scope store.Scope, key string, value *string) (changed bool, err error) {
	values, err := tx.Settings(store.Global)
	if err != nil {
		return false, err
	}
	if scope != store.Global {
		if _, set := values[key]; set {
			return false, fault.ManagedGlobally.New("setting %s is managed globally; first run `openshell settings delete --global --key %s`", key, key)
		}
		if values, err = tx.Settings(scope); err != nil {
			return false, err
		}
	}
	if old, set := values[key]; value == nil && !set || value != nil && set && old == *value {
		return false, nil
	}
	return true, tx.PutSetting(scope, key, value)
}
