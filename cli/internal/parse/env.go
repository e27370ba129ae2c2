package parse

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

var secretWords = []string{"TOKEN", "SECRET", "PASSWORD", "CREDENTIAL", "API_KEY", "ACCESS_KEY", "SECRET_KEY"}

// Env parses NAME=VALUE pairs; the last one of a name wins. A bare NAME takes its
// value from inherit, and is an error if that is nil.
func Env(pairs []string, inherit func(string) (string, bool)) (map[string]string, error) {
	env := map[string]string{}
	for i, pair := range pairs {
		name, value, hasValue := strings.Cut(pair, "=")
		// A value typed in place of a name may be a secret, so a bad entry goes by its number.
		if !isVariableName(name) || !hasValue && inherit == nil {
			return nil, fmt.Errorf("entry %d is not NAME=VALUE with a name of letters, digits and _ that starts with no digit", i+1)
		}
		if strings.HasPrefix(name, "OPENSHELL_") {
			return nil, fmt.Errorf("%s: the prefix OPENSHELL_ is reserved; choose another name", name)
		}
		if !hasValue {
			if value, hasValue = inherit(name); !hasValue && readsAsName(name) {
				return nil, fmt.Errorf("%s is not set here; export it, or write %[1]s=VALUE", name)
			} else if !hasValue {
				return nil, fmt.Errorf("entry %d names a variable that is not set here; export it, or write NAME=VALUE", i+1)
			}
		}
		if !utf8.ValidString(value) {
			return nil, fmt.Errorf("the value of %s is not UTF-8", name)
		}
		env[name] = value
	}
	return env, nil
}

func isVariableName(name string) bool {
	for i, c := range []byte(name) {
		letter := c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !letter && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return name != ""
}

// readsAsName tells a usual name, of short words in capitals, from a key that was typed in its place.
func readsAsName(text string) bool {
	const longestWord = 15
	return text == strings.ToUpper(text) && !slices.ContainsFunc(strings.Split(text, "_"), func(word string) bool { return len(word) > longestWord })
}

// LooksSecret reports whether a variable's name suggests that it holds a credential.
func LooksSecret(name string) bool {
	words := "_" + strings.ToUpper(name) + "_"
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(words, "_"+word+"_") })
}
