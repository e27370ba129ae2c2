package policy

import (
	"errors"
	"net/url"
	"strings"
	"unicode/utf8"
)

// Bounds on a request target.
const (
	// maxPathBytes is the format's limit; it holds before and after canonicalisation.
	maxPathBytes = 4096
	// maxTargetBytes is the size of a whole header block, so no target that arrives is longer.
	maxTargetBytes = 16 << 10
)

// A Target is a request target in the form that is both judged and forwarded.
type Target struct {
	// Path is canonical and percent-encoded.
	Path string
	// Query is as sent, without its "?". Its escapes are valid and decode to UTF-8.
	Query string
	// EncodedSlash reports that the path as sent had %2F, which Path keeps inside its segment.
	EncodedSlash bool
}

// ParseTarget canonicalises the target of a request line, so that the rules and the
// server see the same path. The error says what is malformed and quotes nothing.
func ParseTarget(target string) (Target, error) {
	if len(target) > maxTargetBytes {
		return Target{}, errors.New("request-target is longer than 16384 bytes")
	}
	for i := range len(target) {
		if c := target[i]; c < ' ' || c > '~' || c == '#' {
			return Target{}, errors.New("request-target contains a control byte, a non-ASCII byte or '#'; percent-encode it")
		}
	}
	path, query, _ := strings.Cut(target, "?")
	if err := checkQuery(query); err != nil {
		return Target{}, err
	}
	t := Target{Path: OriginPath(path), Query: query}
	if t.Path[0] != '/' {
		return Target{}, errors.New("request-target does not start with '/'")
	}
	if len(t.Path) <= maxPathBytes && !isCanonical(t.Path) {
		t.EncodedSlash = strings.Contains(t.Path, "%2F") || strings.Contains(t.Path, "%2f")
		var err error
		if t.Path, err = canonicalPath(t.Path); err != nil {
			return Target{}, err
		}
	}
	if len(t.Path) > maxPathBytes {
		return Target{}, errors.New("request path is longer than 4096 bytes")
	}
	return t, nil
}

func checkQuery(query string) error {
	if strings.Contains(query, " ") {
		return errors.New("query contains a space; write + or %20")
	}
	if !strings.Contains(query, "%") {
		return nil
	}
	if decoded, err := url.PathUnescape(query); err != nil || !utf8.ValidString(decoded) {
		return errors.New("query contains a broken percent escape or invalid UTF-8")
	}
	return nil
}

// OriginPath drops the scheme and authority of an absolute URL.
func OriginPath(path string) string {
	if path == "" {
		return "/"
	}
	if path[0] == '/' {
		return path
	}
	scheme, rest, absolute := strings.Cut(path, "://")
	if !absolute || !strings.EqualFold(scheme, "http") && !strings.EqualFold(scheme, "https") {
		return path
	}
	_, path, _ = strings.Cut(rest, "/")
	return "/" + path
}

// staysRaw reports whether a byte stands for itself in a canonical segment.
func staysRaw(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("-._~!$&'()*+,=:@", c) >= 0
}

// isCanonical spots, without allocating, most paths that need no work.
func isCanonical(path string) bool {
	for i := 1; i < len(path); i++ {
		c := path[i]
		if c != '/' && !staysRaw(c) || path[i-1] == '/' && (c == '/' || c == '.') {
			return false
		}
	}
	return true
}

func canonicalPath(path string) (string, error) {
	var segments []string
	trailingSlash := false
	for raw := range strings.SplitSeq(path[1:], "/") {
		segment, err := decodeSegment(raw)
		if err != nil {
			return "", err
		}
		trailingSlash = segment == "" || segment == "." || segment == ".."
		switch {
		case segment == ".." && len(segments) == 0:
			return "", errors.New("request path climbs above the root with '..'")
		case segment == "..":
			segments = segments[:len(segments)-1]
		case !trailingSlash:
			segments = append(segments, segment)
		}
	}
	const hex = "0123456789ABCDEF"
	out := make([]byte, 0, len(path))
	for _, segment := range segments {
		out = append(out, '/')
		for _, c := range []byte(segment) {
			if staysRaw(c) {
				out = append(out, c)
			} else {
				out = append(out, '%', hex[c>>4], hex[c&15])
			}
		}
	}
	if trailingSlash {
		out = append(out, '/')
	}
	return string(out), nil
}

// decodeSegment decodes once and drops ";parameters". A slash in the result was an encoded one.
func decodeSegment(raw string) (string, error) {
	segment, err := url.PathUnescape(raw)
	if err != nil {
		return "", errors.New("request path contains a broken percent escape")
	}
	if strings.ContainsFunc(segment, func(r rune) bool { return r < ' ' || r == 0x7F }) {
		return "", errors.New("request path contains an encoded control byte")
	}
	segment, _, _ = strings.Cut(segment, ";")
	if strings.Contains(segment, "/") {
		for part := range strings.SplitSeq(segment, "/") {
			if part == "." || part == ".." {
				return "", errors.New("request path has '.' or '..' next to an encoded '/' (%2F)")
			}
		}
	}
	return segment, nil
}
