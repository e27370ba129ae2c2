package keys

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// The codes of an [Error].
const (
	CodeMismatch    = "credential_endpoint_mismatch"
	CodeUnavailable = "credential_unavailable"
	CodeInBody      = "credential_placeholder_in_request_body"
)

// Error says why a request cannot have its keys. It names no key, variable or placeholder.
type Error struct {
	Code, Reason string
	// Provider is set for a mismatch. It is for the log, not the workload.
	Provider string
}

func (e *Error) Error() string { return e.Reason }

var errMisplaced = &Error{Code: CodeUnavailable, Reason: "a placeholder stands where no key can go; in a header it must be the whole value, or follow one word such as Bearer"}

// Use is the keys of one exchange. It is for one goroutine at a time.
type Use struct {
	ring   *Ring
	to     Destination
	cancel context.CancelFunc

	// Both are set on the first substitution, and guarded by ring.usesMu.
	placeholders map[string]bool
	ended        chan struct{}
	providers    []string
}

// Use starts an exchange, which must be ended. If a key that went out in it is revoked, cancel is called.
func (r *Ring) Use(to Destination, cancel context.CancelFunc) *Use {
	return &Use{ring: r, to: to, cancel: cancel}
}

// End says that nothing more of the exchange will be forwarded.
func (u *Use) End() {
	if u.ended == nil {
		return
	}
	u.ring.usesMu.Lock()
	delete(u.ring.uses, u)
	u.ring.usesMu.Unlock()
	close(u.ended)
}

// Providers returns whose keys have been put in so far.
func (u *Use) Providers() []string {
	u.ring.usesMu.Lock()
	defer u.ring.usesMu.Unlock()
	return slices.Clone(u.providers)
}

// resolve is the only way to a key's value.
func (u *Use) resolve(handle string, at place) (string, *Error) {
	r, placeholder := u.ring, marker+handle
	r.mu.RLock()
	defer r.mu.RUnlock()
	k := r.keys[placeholder]
	reaches := k != nil && k.reachesTo(u.to)
	switch {
	case k == nil:
		return "", &Error{Code: CodeUnavailable, Reason: "the placeholder is of no provider that is attached now; it may have been saved from another sandbox or an earlier attach, so take it afresh from its variable"}
	case u.to.Opaque:
		return "", &Error{Code: CodeMismatch, Provider: k.provider, Reason: "no key goes to an endpoint with tls: skip or protocol: tcp"}
	case !reaches && (&key{reaches: k.reaches[:min(1, len(k.reaches))]}).reachesTo(u.to):
		return "", &Error{Code: CodeMismatch, Provider: k.provider, Reason: "the credential was entered before its profile had this destination; enter it again with `openshell provider update`"}
	case !reaches:
		return "", &Error{Code: CodeMismatch, Provider: k.provider, Reason: "the credential is not bound to this host, port and path"}
	case !u.to.Protected:
		return "", &Error{Code: CodeMismatch, Provider: k.provider, Reason: "a credential goes to a public address only over TLS; use https"}
	case !k.mayGoIn(at, u.to):
		return "", &Error{Code: CodeMismatch, Provider: k.provider, Reason: "the credential's profile does not let it go in this " + at.kind}
	case k.value == nil || !time.Now().Before(r.leaseEnd):
		return "", &Error{Code: CodeUnavailable, Reason: "the sandbox holds no value for the credential: the gateway is away or cannot read it; see `openshell sandbox provider status`"}
	case k.expired():
		return "", &Error{Code: CodeUnavailable, Reason: "the credential has expired; renew it with `openshell provider update`"}
	}
	r.usesMu.Lock()
	defer r.usesMu.Unlock()
	if u.ended == nil {
		u.placeholders, u.ended = map[string]bool{}, make(chan struct{})
		if r.uses == nil {
			r.uses = map[*Use]struct{}{}
		}
		r.uses[u] = struct{}{}
	}
	if u.placeholders[placeholder] = true; !slices.Contains(u.providers, k.provider) {
		u.providers = append(u.providers, k.provider)
	}
	return k.value(), nil
}

// replace substitutes every placeholder in text. For each, put says where it stands,
// given what precedes it, and encode writes the value.
func (u *Use) replace(text string, put func(before string) place, encode func(string) (string, *Error)) (string, *Error) {
	var out, rest strings.Builder
	from := 0
	for _, match := range token.FindAllStringSubmatchIndex(text, -1) {
		value, err := u.resolve(text[match[2]:match[3]], put(text[:match[0]]))
		if err == nil {
			value, err = encode(value)
		}
		if err != nil {
			return "", err
		}
		out.WriteString(text[from:match[0]] + value)
		rest.WriteString(text[from:match[0]] + " ")
		if from = match[1]; out.Len() > len(text)+maxGrowth {
			return "", &Error{Code: CodeUnavailable, Reason: "the request holds too many placeholders"}
		}
	}
	if hasMarker(rest.String() + text[from:]) {
		return "", errMisplaced
	}
	return out.String() + text[from:], nil
}

// maxGrowth bounds what substitution adds to one piece of a request: eight of the longest keys.
const maxGrowth = 64 << 10

func at(p place) func(string) place { return func(string) place { return p } }

func asItIs(value string) (string, *Error) { return value, nil }

func forQuery(value string) (string, *Error) {
	return strings.ReplaceAll(url.QueryEscape(value), "+", "%20"), nil
}

func forPath(value string) (string, *Error) {
	if strings.ContainsAny(value, `/\?#`) || value == ".." || value == "." {
		return "", &Error{Code: CodeUnavailable, Reason: "the credential's value cannot stand in a path"}
	}
	return url.PathEscape(value), nil
}

func forJSON(value string) (string, *Error) {
	quoted, _ := json.Marshal(value)
	return string(quoted[1 : len(quoted)-1]), nil
}

// Head substitutes in a request's path, query and headers; it changes the headers in
// place. Once it succeeds, no placeholder is left in any of them.
func (u *Use) Head(method, path, query string, header http.Header) (newPath, newQuery string, err *Error) {
	if hasMarker(method) {
		return "", "", errMisplaced
	}
	if hasMarker(path) {
		if path, err = u.replace(path, func(before string) place { return place{kind: inPath, name: before} }, forPath); err != nil {
			return "", "", err
		}
	}
	if hasMarker(query) {
		if query, err = u.query(query); err != nil {
			return "", "", err
		}
	}
	for name, values := range header {
		if len(name) >= len(aliasMarker) && hasMarker(strings.ToUpper(name)) {
			return "", "", errMisplaced
		}
		for i, value := range values {
			if values[i], err = u.header(name, value); err != nil {
				return "", "", err
			}
		}
	}
	return path, query, nil
}

// query leaves every pair without a placeholder as it was sent.
func (u *Use) query(query string) (_ string, err *Error) {
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		// Some servers split at ";" too, and would file the key under the name after it.
		if hasMarker(name) || (hasMarker(value) && strings.Contains(pair, ";")) {
			return "", errMisplaced
		}
		if hasMarker(value) {
			decoded := decodeLoosely(strings.ReplaceAll(value, "+", " "))
			if value, err = u.replace(decoded, at(place{kind: inQuery, name: decodeLoosely(name)}), asItIs); err != nil {
				return "", err
			}
			value, _ = forQuery(value)
			pairs[i] = name + "=" + value
		}
	}
	return strings.Join(pairs, "&"), nil
}

func (u *Use) header(name, value string) (string, *Error) {
	word, rest, twoParts := strings.Cut(value, " ")
	rest = strings.TrimSpace(rest)
	if strings.EqualFold(word, "Basic") {
		if login, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(rest, "=")); err == nil && hasMarker(string(login)) {
			substituted, failure := u.replace(string(login), at(place{kind: inHeader, name: name}), asItIs)
			return word + " " + base64.StdEncoding.EncodeToString([]byte(substituted)), failure
		}
	}
	if !hasMarker(value) {
		return value, nil
	}
	if !twoParts {
		word, rest = "", word
	}
	if handle, plain := plainHandle(rest); plain && !hasMarker(word) {
		key, err := u.resolve(handle, place{kind: inHeader, name: name})
		if err != nil {
			return "", err
		}
		return strings.Replace(value, rest, key, 1), nil
	}
	if hasMarker(word) || token.FindString(rest) != rest {
		return "", errMisplaced
	}
	return u.replace(value, at(place{kind: inHeader, name: name}), asItIs)
}

// Body substitutes in a body, or in its first part if it is not whole. One without a placeholder is left alone.
// Unless a user's rule asks for it, the key's own profile must.
func (u *Use) Body(body []byte, whole bool, header http.Header, byUser bool) ([]byte, *Error) {
	text := string(body)
	if !hasMarker(text) {
		return body, nil
	}
	kind, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	var encode func(string) (string, *Error)
	switch {
	case kind == "application/json", strings.HasSuffix(kind, "+json"):
		encode = forJSON
	case kind == "application/x-www-form-urlencoded":
		encode = forQuery
	case strings.HasPrefix(kind, "text/"):
		encode = asItIs
	}
	if encode == nil || !whole || !utf8.Valid(body) || header.Get("Content-Encoding") != "" {
		return nil, &Error{Code: CodeInBody, Reason: "a key goes only into a JSON, form or text body in UTF-8, not compressed and of at most 256 KiB"}
	}
	text, err := u.replace(text, at(place{kind: inBody, byUser: byUser}), encode)
	if err != nil && err.Code == CodeUnavailable {
		err = &Error{Code: CodeInBody, Reason: err.Reason}
	}
	return []byte(text), err
}

// Message substitutes in a WebSocket text message.
func (u *Use) Message(message []byte, byUser bool) ([]byte, *Error) {
	text, encode := string(message), asItIs
	if !hasMarker(text) {
		return message, nil
	}
	if json.Valid(message) {
		encode = forJSON
	}
	text, err := u.replace(text, at(place{kind: inMessage, byUser: byUser}), encode)
	return []byte(text), err
}
