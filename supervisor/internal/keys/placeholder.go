package keys

import (
	"regexp"
	"strings"
)

const (
	marker = "openshell:resolve:env:"
	// aliasMarker is for clients that check a token's shape, as in xoxb-OPENSHELL-RESOLVE-ENV-...
	aliasMarker = "OPENSHELL-RESOLVE-ENV-"

	redacted = "[CREDENTIAL]"
)

// token finds either form, with its colons perhaps percent-encoded. The group is the handle.
var token = regexp.MustCompile(`(?:openshell(?::|%3[Aa])resolve(?::|%3[Aa])env(?::|%3[Aa])|[A-Za-z0-9_.~-]*` + aliasMarker + `)([A-Za-z0-9_]*)`)

// plainHandle reads text that is one placeholder as it was handed out, for which [token] is too slow.
func plainHandle(text string) (handle string, plain bool) {
	handle, plain = strings.CutPrefix(text, marker)
	return handle, plain && !strings.ContainsFunc(handle, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z')
	})
}

// hasMarker spots what is left of a placeholder however it is percent-encoded.
func hasMarker(s string) bool {
	if len(s) < len(marker) {
		return false
	}
	if strings.Contains(s, "%") {
		s = decodeLoosely(s)
	}
	return strings.Contains(s, marker) || strings.Contains(s, aliasMarker)
}

// decodeLoosely undoes percent-encoding, and leaves a broken escape as it is.
func decodeLoosely(s string) string {
	const digits = "0123456789abcdef"
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		if s[i] == '%' && i+2 < len(s) {
			high, low := strings.IndexByte(digits, s[i+1]|0x20), strings.IndexByte(digits, s[i+2]|0x20)
			if high >= 0 && low >= 0 {
				out, i = append(out, byte(high<<4|low)), i+2
				continue
			}
		}
		out = append(out, s[i])
	}
	return string(out)
}

// Redact returns a path as rules and logs see it.
func Redact(path string) string {
	if !hasMarker(path) {
		return path
	}
	return token.ReplaceAllLiteralString(decodeMarkers(path), redacted)
}

// decodeMarkers matters only for a path that could not be made canonical.
func decodeMarkers(path string) string {
	if hasMarker(token.ReplaceAllLiteralString(path, "")) {
		return decodeLoosely(path)
	}
	return path
}
