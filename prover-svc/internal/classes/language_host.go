package classes

// HostNames are normalised names: no IP literals, and no last label that is a number.
// The limits on length are left out, so a class may have no member that short.
var HostNames = func() *Language {
	l := define(nextInHostName, hostState.endsLabel)
	l.backwards = true
	return l
}()

// A hostState says what has been read of a name, from its end.
type hostState int

const (
	nothingRead hostState = iota
	decimalDigits
	hexDigits
	hexAfterX
	hexNumber
	inLabel
	afterDot
)

func (s hostState) endsLabel() bool { return s == hexDigits || s == hexAfterX || s == inLabel }

func nextInHostName(s hostState, c rune) (hostState, bool) {
	switch {
	case c == '.':
		return afterDot, s.endsLabel()
	case s <= decimalDigits && isDigit(c):
		return decimalDigits, true
	case s <= hexDigits && (isDigit(c) || oneOf("abcdef", c)):
		return hexDigits, true
	case s <= hexDigits && c == 'x':
		return hexAfterX, true
	case s == hexAfterX && c == '0':
		return hexNumber, true
	}
	return inLabel, isLower(c) || isDigit(c) || oneOf("-_", c)
}
