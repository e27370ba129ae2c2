package classes

import "strings"

// KeyInPath is what the rules see of a key's placeholder in a request's path.
const KeyInPath = "[CREDENTIAL]"

// A place is where in a path the reader stands.
type place int

const (
	beforeRoot place = iota
	afterSlash
	afterEncodedSlash
	afterOneDot
	afterTwoDots
	inName
)

func (p place) afterDots() bool { return p == afterOneDot || p == afterTwoDots }

// after moves past a character of a name, or a slash, in a path that is absolute and clean.
func (p place) after(c rune) (place, bool) {
	switch {
	case c == '/':
		return afterSlash, p != afterSlash && !p.afterDots()
	case c == '.' && (p == afterSlash || p == afterEncodedSlash):
		return afterOneDot, true
	case c == '.' && p == afterOneDot:
		return afterTwoDots, true
	}
	return inName, p != beforeRoot
}

// Programs are the real paths of executables.
var Programs = define(func(p place, c rune) (place, bool) {
	next, ok := p.after(c)
	return next, ok && c != 0
}, func(p place) bool { return p == inName })

// RequestPaths are what [policy.ParseTarget] makes of a request's path, with any keys redacted.
// The limit on length is left out.
var RequestPaths = define(nextInRequestPath, func(s pathState) bool {
	return s.pending == "" && s.place != beforeRoot && !s.afterDots()
})

type pathState struct {
	place
	// pending is what has been read of an escape, or of KeyInPath.
	pending string
}

const hexDigitsUpper = "0123456789ABCDEF"

func staysRaw(c rune) bool { return isLetter(c) || isDigit(c) || oneOf("-._~!$&'()*+,=:@", c) }

func nextInRequestPath(s pathState, c rune) (pathState, bool) {
	read := s.pending + string(c)
	switch {
	case s.place == beforeRoot, s.pending == "" && (c == '/' || staysRaw(c)):
		next, ok := s.after(c)
		return pathState{place: next}, ok
	case read == KeyInPath:
		return pathState{place: inName}, true
	case strings.HasPrefix(KeyInPath, read):
		return pathState{inName, read}, true
	case read[0] != '%', len(read) > 1 && !oneOf(hexDigitsUpper, c):
		return s, false
	case read == "%2F":
		return pathState{place: afterEncodedSlash}, !s.afterDots()
	case len(read) == len("%XX"):
		b := rune(strings.IndexByte(hexDigitsUpper, read[1])<<4 | strings.IndexRune(hexDigitsUpper, c))
		return pathState{place: inName}, b >= ' ' && b != 0x7F && b != ';' && !staysRaw(b)
	case len(read) == 2 && c >= '8':
		return pathState{inName, "%8"}, true // all bytes past ASCII are alike
	case s.afterDots() && (read == "%" || read == "%2"):
		return pathState{afterTwoDots, read}, true
	}
	return pathState{inName, read}, true
}
