package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/openshell/openshell/policy/pattern"
)

// cutHost splits "host:rest", where an IPv6 host stands in brackets. The host comes back canonical.
func cutHost(spec string) (host, rest string, err error) {
	if u, notURL := url.Parse(spec); notURL == nil && u.Host != "" {
		name := strings.TrimSuffix(strings.TrimSuffix(u.Host, u.Port()), ":")
		port := cmp.Or(u.Port(), map[string]string{"http": "80", "ws": "80", "ssh": "22"}[u.Scheme], "443")
		return "", "", fmt.Errorf("takes a host and port, not a URL; write %s", quote(name+":"+port))
	}
	if addr, notAddr := netip.ParseAddr(spec); notAddr == nil && addr.Is6() {
		return "", "", errors.New("needs brackets around an IPv6 address, as in [2001:db8::1]:443")
	}
	end := 0
	if strings.HasPrefix(spec, "[") {
		end = strings.IndexByte(spec, ']') + 1
	}
	tail, rest, _ := strings.Cut(spec[end:], ":")
	if host = spec[:end] + tail; host == "" {
		return "", "", errors.New("needs a host, as in api.example.com:443")
	}
	parsed, err := pattern.ParseHost(host)
	if err != nil {
		return "", "", fmt.Errorf("host %w", err)
	}
	return parsed.String(), rest, nil
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("needs a port from 1 to 65535 after the host, as in api.example.com:443")
	}
	return uint16(port), nil
}

// parseHostPort reads "host:port". The port may be left out if there is a fallback.
func parseHostPort(spec, fallbackPort string) (Endpoint, error) {
	host, rest, err := cutHost(spec)
	if err != nil {
		return Endpoint{}, err
	}
	if !strings.HasSuffix(spec, ":") {
		rest = cmp.Or(rest, fallbackPort)
	}
	port, err := parsePort(rest)
	return Endpoint{Host: host, Ports: []uint16{port}}, err
}

// flagError names the flag and its value. A URL is not repeated, since it can hold a password.
func flagError(flag, spec string, err error) error {
	if strings.Contains(spec, "://") || strings.Contains(spec, "@") {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return fmt.Errorf("%s %s: %w", flag, quote(spec), err)
}

// parseEndpointFlag reads host:port[:access[:protocol[:enforcement[:options]]]].
func parseEndpointFlag(spec string) (Endpoint, error) {
	host, rest, err := cutHost(spec)
	if err != nil {
		return Endpoint{}, err
	}
	var parts [5]string
	copy(parts[:], strings.SplitN(strings.ToLower(rest), ":", len(parts)))
	port, err := parsePort(parts[0])
	if err != nil {
		return Endpoint{}, err
	}
	e := Endpoint{Host: host, Ports: []uint16{port}, Access: Access(parts[1]), Protocol: Protocol(parts[2]), Enforcement: Enforcement(parts[3])}
	for option := range strings.FieldsFuncSeq(parts[4], func(r rune) bool { return r == ',' }) {
		if err := e.setOption(strings.TrimSpace(option)); err != nil {
			return Endpoint{}, err
		}
	}
	r := &report{}
	checkChoice(r, root.Key("access"), e.Access, ReadOnly, ReadWrite, Full)
	checkChoice(r, root.Key("protocol"), e.Protocol, REST, WebSocket, TCP, SQL)
	checkChoice(r, root.Key("enforcement"), e.Enforcement, Enforce, AuditOnly)
	switch {
	case r.err() != nil:
		return Endpoint{}, fmt.Errorf("%w; the form is host:port[:access[:protocol[:enforcement[:options]]]]", r.err())
	case e.Protocol == TCP && (e.Access != "" || e.Enforcement != ""):
		return Endpoint{}, errors.New("tcp takes neither access nor enforcement; write host:port::tcp")
	case e.Protocol == "" && e.Enforcement != "":
		return Endpoint{}, errors.New("enforcement needs a protocol, as in host:443:read-only:rest:enforce")
	}
	return e, nil
}

func (e *Endpoint) setOption(option string) error {
	if entry, isRange := strings.CutPrefix(option, "allowed-ip="); isRange {
		e.AllowedIPs = union(e.AllowedIPs, []string{entry})
		_, err := ParseAllowedIP(entry)
		return err
	}
	switch option {
	case "allow-encoded-slash":
		e.AllowEncodedSlash = true
	case "allow-uninspected-credentials":
		e.AllowUninspectedCredentials = true
	case "websocket-credential-rewrite":
		e.WebSocketCredentialRewrite = true
	case "request-body-credential-rewrite":
		e.RequestBodyCredentialRewrite = true
	default:
		return fmt.Errorf("unknown option %s; use allowed-ip=CIDR, allow-encoded-slash, allow-uninspected-credentials, websocket-credential-rewrite or request-body-credential-rewrite", quote(option))
	}
	return nil
}

// parseRequestFlag reads host:port[,port...]:METHOD:path.
func parseRequestFlag(spec string) (target Endpoint, m Matcher, err error) {
	var rest string
	if target.Host, rest, err = cutHost(spec); err != nil {
		return target, m, err
	}
	parts := strings.SplitN(rest, ":", 3)
	if len(parts) < 3 || parts[1] == "" || !strings.HasPrefix(parts[2], "/") && !strings.HasPrefix(parts[2], "**") {
		return target, m, errors.New(`the form is host:port:METHOD:path, with a path that starts with "/" or "**"`)
	}
	for text := range strings.SplitSeq(parts[0], ",") {
		port, err := parsePort(text)
		if err != nil {
			return target, m, err
		}
		target.Ports = append(target.Ports, port)
	}
	target.Ports = sortedSet(target.Ports)
	return target, Matcher{Method: strings.ToUpper(parts[1]), Path: parts[2]}, nil
}
