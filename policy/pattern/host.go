package pattern

import (
	"errors"
	"iter"
	"net/netip"
	"slices"
	"strings"
)

// The limits of DNS.
const (
	maxNameBytes  = 253
	maxLabelBytes = 63
)

// A Host is a name, an IP literal or a wildcard. The zero Host, that of an
// endpoint without one, matches everything. Wildcards never match IP literals.
type Host struct {
	text   string
	labels []string // wildcards only
	addr   netip.Addr
}

// ParseHost checks a host pattern and brings it to its canonical spelling.
func ParseHost(text string) (Host, error) {
	if text == "" {
		return Host{}, nil
	}
	text = strings.TrimSuffix(text, ".")
	literal := text
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") && strings.Contains(text, ":") {
		literal = text[1 : len(text)-1]
	}
	if addr, err := netip.ParseAddr(literal); err == nil {
		if addr.Zone() != "" {
			return Host{}, errors.New("has an IPv6 zone; remove the part from % on")
		}
		return Host{text: addr.Unmap().String(), addr: addr.Unmap()}, nil
	}
	if err := checkHostBytes(text); err != nil {
		return Host{}, err
	}
	h := Host{text: strings.ToLower(text)}
	for label := range strings.SplitSeq(h.text, ".") {
		if label == "" || len(label) > maxLabelBytes {
			return Host{}, errors.New("needs 1 to 63 characters between dots")
		}
	}
	if isNumber(h.text[strings.LastIndexByte(h.text, '.')+1:]) {
		// Resolvers read such names as addresses, each in its own way.
		return Host{}, errors.New("ends in a number but is no IP address; write four decimal numbers without leading zeros, or put a range in allowed_ips")
	}
	if !strings.Contains(text, "*") {
		return h, nil
	}
	h.labels = strings.Split(h.text, ".")
	if err := checkWildcard(h.labels); err != nil {
		return Host{}, err
	}
	return h, nil
}

func checkHostBytes(text string) error {
	switch {
	case len(text) > maxNameBytes:
		return errors.New("is longer than 253 bytes")
	case strings.Contains(text, "://"):
		return errors.New("is a URL; write only the host name, without scheme, port or path")
	}
	for _, r := range text {
		switch {
		case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9', strings.ContainsRune("-_.*", r):
		case r == ':':
			return errors.New("has a colon but is no IPv6 address; give the port separately")
		case r == '/':
			return errors.New("has a slash; write only the host name, and put an address range in allowed_ips")
		case r > '~':
			return errors.New("is not ASCII; write an international name in its xn-- form")
		default:
			return errors.New(`may hold only letters, digits, "-", "_" and dots`)
		}
	}
	return nil
}

func isNumber(label string) bool {
	if digits, hex := strings.CutPrefix(label, "0x"); hex {
		return strings.Trim(digits, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}

func checkWildcard(labels []string) error {
	if len(labels) < 3 {
		return errors.New("is too wide: a wildcard needs three labels, as in *.example.com")
	}
	for i, label := range labels {
		switch {
		case strings.Contains(label, "**") && (i > 0 || label != "**"):
			return errors.New(`may have "**" only as its whole first label, as in **.example.com`)
		case i > 0 && label != "*" && strings.Contains(label, "*"):
			return errors.New(`may have part of a label wild only in the first label; later ones must be "*" alone`)
		}
	}
	return nil
}

// String returns the canonical spelling.
func (h Host) String() string { return h.text }

// Exact reports whether h is one name or one address.
func (h Host) Exact() bool { return h.text != "" && h.labels == nil }

// Addr returns the address of an IP literal, and the zero Addr for anything else.
func (h Host) Addr() netip.Addr { return h.addr }

// Labels returns the pattern's labels. A first label "**" stands for one label
// or more; any other star stands for a run of characters within its label.
func (h Host) Labels() []string {
	if h.labels != nil || h.text == "" {
		return slices.Clone(h.labels)
	}
	return strings.Split(h.text, ".")
}

// Suffix returns the whole labels that end every match, which may be none.
func (h Host) Suffix() string {
	if h.labels == nil {
		return h.text
	}
	_, suffix, _ := strings.Cut(h.text[strings.LastIndexByte(h.text, '*'):], ".")
	return suffix
}

// Suffixes yields name, then name without its first label, and so on down to "".
// Every pattern that matches name has one of them as its [Host.Suffix].
func Suffixes(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := name; yield(rest) && rest != ""; {
			_, rest, _ = strings.Cut(rest, ".")
		}
	}
}

// Overlaps reports whether some host matches both patterns.
// When other is exact, that is whether h matches it.
func (h Host) Overlaps(other Host) bool {
	switch {
	case h.text == "" || other.text == "":
		return true
	case h.labels == nil && other.labels == nil:
		return h.text == other.text
	case h.addr.IsValid() || other.addr.IsValid():
		return false
	}
	for a, b := h.text, other.text; a != "" || b != ""; {
		if a == "" || b == "" {
			return false
		}
		if a == "**" || b == "**" {
			return true
		}
		i, j := strings.LastIndexByte(a, '.'), strings.LastIndexByte(b, '.')
		if !labelsOverlap(a[i+1:], b[j+1:]) {
			return false
		}
		a, b = a[:max(i, 0)], b[:max(j, 0)]
	}
	return true
}

func labelsOverlap(a, b string) bool {
	headA, _, wildA := strings.Cut(a, "*")
	headB, _, wildB := strings.Cut(b, "*")
	switch {
	case !wildA && !wildB:
		return a == b
	case !wildA:
		return matchLabel(b, a)
	case !wildB:
		return matchLabel(a, b)
	}
	// Each one's star can swallow the other's middle, so only the ends can clash.
	tailA, tailB := a[strings.LastIndexByte(a, '*')+1:], b[strings.LastIndexByte(b, '*')+1:]
	return (strings.HasPrefix(headA, headB) || strings.HasPrefix(headB, headA)) &&
		(strings.HasSuffix(tailA, tailB) || strings.HasSuffix(tailB, tailA))
}

// matchLabel takes each literal piece at its first occurrence, which never needs undoing.
func matchLabel(wild, label string) bool {
	head, wild, _ := strings.Cut(wild, "*")
	label, ok := strings.CutPrefix(label, head)
	for ok {
		piece, rest, more := strings.Cut(wild, "*")
		if !more {
			return strings.HasSuffix(label, piece)
		}
		_, label, ok = strings.Cut(label, piece)
		wild = rest
	}
	return false
}
