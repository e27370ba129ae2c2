package proposal

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

// encodedSlashes ends a selector for the paths that have %2F, as canonical paths spell it.
const encodedSlashes = "*%2F*"

var services = map[uint16]string{
	22: "SSH", 53: "DNS", 80: "HTTP", 443: "HTTPS", 3306: "MySQL", 5432: "PostgreSQL", 5672: "AMQP",
	6379: "Redis", 8080: "HTTP", 8443: "HTTPS", 9200: "Elasticsearch", 11211: "Memcached", 27017: "MongoDB",
}

// A Denial is what a draft is made from. Equal ones make the same draft.
type Denial struct {
	Cause        policy.Cause
	Binary, Host string
	Port         uint16
	// Method and Path, which is canonical, are empty if the connection was denied.
	Method, Path string
	// Endpoint governed the request, if any did.
	Endpoint *policy.Endpoint
}

// Draftable reports whether some rule could lift a denial with that cause. A deny rule,
// the fixed floor and a request that cannot be read are no matter for review.
func Draftable(cause policy.Cause) bool {
	switch cause {
	case policy.CauseNoRule, policy.CauseBinaryNotListed, policy.CauseNoAllow, policy.CauseNoSelector, policy.CauseEncodedSlash:
		return true
	}
	return false
}

// Draft returns the narrowest rule that lifts a denial under the effective policy, and why.
// It is for one program, one host and one port, and nothing in the denial is read as a pattern.
func Draft(effective *policy.Policy, d Denial) (rule Rule, rationale string, ok bool) {
	host, err := policy.NormalizeHost(d.Host)
	if err != nil || !Draftable(d.Cause) || !isPlain(d.Binary) || d.Method == "*" {
		return Rule{}, "", false
	}
	bare := policy.Endpoint{Host: host, Ports: []uint16{d.Port}}
	where, program := authority(host, d.Port), path.Base(d.Binary)
	// The workload chose the name, and the sentence is ours.
	if KeyFor(program) != program {
		program = "the program " + strconv.Quote(program)
	}
	rule.Key = fmt.Sprintf("allow_%s_%d", strings.NewReplacer(".", "_", "-", "_", ":", "").Replace(host), d.Port)
	rule.Binaries = []policy.Binary{LiteralBinary(d.Binary)}
	neighbours := meeting(effective, &bare)
	switch d.Cause {
	case policy.CauseNoRule, policy.CauseBinaryNotListed:
		rule.Endpoints = connectionEndpoints(bare, neighbours)
		if service := services[d.Port]; service != "" {
			where += " (" + service + ")"
		}
		rationale = fmt.Sprintf("Allow %s to connect to %s.", program, where)
	case policy.CauseEncodedSlash:
		rule.Key += "_encoded_slash"
		rule.Endpoints = encodedSlashEndpoints(bare, d, neighbours)
		rationale = fmt.Sprintf("Allow %s to use an encoded slash (%%2F) in paths on %s.", program, where)
	default:
		method := strings.ToUpper(d.Method)
		rule.Key += "_" + strings.ToLower(method)
		rule.Endpoints = requestEndpoints(bare, d, neighbours)
		rationale = fmt.Sprintf("Allow %s to send %s %s to %s.", program, method, d.Path, where)
	}
	rule.Key = KeyFor(rule.Key)
	// A path that is longer than a pattern may be ends here.
	if rule, err = Parse(rule.Document()); err != nil || rule.Forbidden() != "" {
		return Rule{}, "", false
	}
	return rule, rationale, true
}

// Confidence is the format's informational score for a draft.
func (r Rule) Confidence(hits int64) float64 {
	percent := 50
	switch {
	case hits >= 10:
		percent += 20
	case hits >= 3:
		percent += 10
	}
	if services[r.Endpoints[0].Ports[0]] != "" {
		percent += 15
	}
	return float64(percent) / 100
}

func isPlain(binary string) bool {
	return path.IsAbs(binary) && utf8.ValidString(binary) && !strings.ContainsFunc(binary, unicode.IsControl)
}

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`)

// LiteralBinary matches that program alone. Only a path with a star is read as a glob, and so escaped.
func LiteralBinary(program string) policy.Binary {
	if strings.Contains(program, "*") {
		program = globEscaper.Replace(program)
	}
	return policy.Binary{Path: program}
}

// narrowed returns e for one host and port.
func narrowed(e *policy.Endpoint, to policy.Endpoint) policy.Endpoint {
	copied := *e
	copied.Host, copied.Ports = to.Host, to.Ports
	return copied
}

// connectionEndpoints gives a program what some other has at that host and port, so that it
// meets the same checks. Of several rules it takes one that enforces, and if it can one that only reads.
func connectionEndpoints(bare policy.Endpoint, neighbours []placed) (endpoints []policy.Endpoint) {
	neighbours = slices.DeleteFunc(slices.Clone(neighbours), func(n placed) bool { return IsLimit(n.Endpoint) })
	if len(neighbours) == 0 {
		return []policy.Endpoint{bare}
	}
	width := map[string]int{}
	for _, n := range neighbours {
		width[n.key] = max(width[n.key], widthOf(n.Endpoint))
	}
	model := slices.MinFunc(neighbours, func(a, b placed) int { return cmp.Compare(width[a.key], width[b.key]) }).key
	for _, n := range neighbours {
		if n.key == model {
			endpoints = append(endpoints, narrowed(n.Endpoint, bare))
		}
	}
	return endpoints
}

func widthOf(e *policy.Endpoint) int {
	writes := func(m policy.Matcher) bool {
		return m.OperationType != "query" && !slices.Contains([]string{"GET", "HEAD", "OPTIONS"}, m.Method)
	}
	switch {
	case !e.Protocol.Inspected():
		return 4
	case !enforces(e):
		return 3
	case e.Access == policy.Full:
		return 2
	case e.MCP.AllowsAll() || slices.ContainsFunc(e.Allows(), writes):
		return 1
	}
	return 0
}

func requestEndpoints(bare policy.Endpoint, d Denial, neighbours []placed) []policy.Endpoint {
	e := bare
	switch {
	case d.Endpoint == nil && len(neighbours) > 0:
		e.Protocol, e.Enforcement, e.AllowedIPs = policy.REST, policy.Enforce, neighbours[0].AllowedIPs
		e.AllowEncodedSlash = strings.Contains(d.Path, "%2F")
		// With a path of its own it cannot disagree with an endpoint that other programs have.
		e.Path = globEscaper.Replace(d.Path)
	case d.Endpoint != nil && (d.Endpoint.Protocol == policy.REST || d.Endpoint.Protocol == policy.WebSocket):
		e = narrowed(d.Endpoint, bare)
		// The program may have come in through an ancestor. On its own it must meet the same denies.
		e.Access, e.Deny = "", slices.DeleteFunc(slices.Clone(e.Deny), func(m policy.Matcher) bool {
			glob, err := pattern.Path(m.Path)
			return m.Path != "" && err == nil && !glob.Match(d.Path)
		})
	default:
		return nil // what a body says is not a method and a path
	}
	e.Allow = []policy.Matcher{{Method: strings.ToUpper(d.Method), Path: globEscaper.Replace(d.Path)}}
	return []policy.Endpoint{e}
}

func encodedSlashEndpoints(bare policy.Endpoint, d Denial, neighbours []placed) []policy.Endpoint {
	e := bare
	if d.Endpoint != nil {
		e = narrowed(d.Endpoint, bare)
	} else if len(neighbours) > 0 {
		e.AllowedIPs = neighbours[0].AllowedIPs
	}
	e.AllowEncodedSlash = true
	if e.Protocol.Inspected() || len(e.AllowedIPs) > 0 {
		e.Path = selectEncodedSlashes(e.Path)
		if selector, err := pattern.Selector(e.Path); err != nil || !selector.Match(d.Path) {
			e.Path = globEscaper.Replace(d.Path)
		}
	}
	return []policy.Endpoint{e}
}

// selectEncodedSlashes narrows a selector to the paths with %2F. Being more specific, an
// endpoint with it may differ from the first, which other programs keep as it is.
func selectEncodedSlashes(selector string) string {
	stem := strings.TrimRight(selector, "*")
	if stem != "" && stem == selector || strings.HasSuffix(stem, `\`) {
		return selector
	}
	return cmp.Or(stem, "/") + encodedSlashes
}
