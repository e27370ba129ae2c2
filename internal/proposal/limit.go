package proposal

import (
	"reflect"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

// The format has no inspected endpoint without an allow rule. So one that is to grant nothing
// gets a filler: a request that nobody sends, which it both allows and denies.
const (
	fillerName = "openshell_expired"
	fillerPath = "/." + fillerName
)

var (
	operationFiller = policy.Matcher{OperationType: "query", OperationName: fillerName}
	fillers         = map[policy.Protocol]policy.Matcher{
		policy.REST:      {Method: "GET", Path: fillerPath},
		policy.WebSocket: {Method: "GET", Path: fillerPath},
		policy.GraphQL:   operationFiller,
		policy.JSONRPC:   {Method: fillerName},
		policy.MCP:       {Method: "tools/call", Tool: []string{fillerName}},
	}
)

func withoutFillers(matchers []policy.Matcher) []policy.Matcher {
	return slices.DeleteFunc(slices.Clone(matchers), func(m policy.Matcher) bool {
		return m.Path == fillerPath || m.OperationName == fillerName || m.Method == fillerName || slices.Equal(m.Tool, []string{fillerName})
	})
}

// IsLimit reports whether an endpoint is what [WithoutExpired] left of one, and grants nothing.
func IsLimit(e *policy.Endpoint) bool {
	return e.Protocol.Inspected() && len(e.Allow) > 0 && len(withoutFillers(e.Allow)) == 0 && !e.MCP.AllowsAll()
}

// IsFiller reports whether a grant is only a limit's filler.
func IsFiller(g policy.Grant) bool { return strings.Contains(g.Request, fillerName+`"`) }

func isOperation(m policy.Matcher) bool { return m.OperationType != "" }

func namesTool(m policy.Matcher) bool { return len(m.Tool)+len(m.Params) > 0 }

// allowOnly replaces the allow rules. Two kinds narrow by being there at all, so the last of them leaves a filler:
// a WebSocket's operations, which have its messages read, and an MCP endpoint's tools, which rule the others out.
func (c *cell) allowOnly(allows []policy.Matcher, allKnown bool) {
	lost := func(kind func(policy.Matcher) bool) bool {
		return slices.ContainsFunc(c.Allow, kind) && !slices.ContainsFunc(allows, kind)
	}
	var fill []policy.Matcher
	if allKnown && lost(namesTool) || !allKnown && len(allows) == 0 {
		fill = append(fill, fillers[c.Protocol])
	}
	if c.Protocol == policy.WebSocket && lost(isOperation) {
		fill = append(fill, operationFiller)
	}
	c.Access, c.Allow, c.Deny = "", slices.Concat(allows, fill), slices.Concat(withoutFillers(c.Deny), fill)
	if c.MCP.AllowsAll() && !allKnown {
		options := *c.MCP
		c.MCP, options.AllowAllKnownMethods = &options, false
		for i := range c.Deny {
			if c.Deny[i].Method == "" {
				c.Deny[i].Method = fillers[policy.MCP].Method
			}
		}
	}
}

func (c *cell) inspected() bool { return c.Protocol.Inspected() }

// neighbours returns the cells that one connection can match along with c, and that stay.
// Programs play no part, since a process has the rules of its ancestors too.
func (c *cell) neighbours(all []*cell) (found []*cell) {
	for _, n := range all {
		if n != c && (!n.gone || n.limit) && meet(c.Endpoint, n.Endpoint) {
			found = append(found, n)
		}
	}
	return found
}

// keepLimits makes limits of the cells that are gone but narrow what stays, and reports whether any that is gone meets such.
func keepLimits(all []*cell) (met bool) {
	var whole, doubtful []*cell
	staying := slices.DeleteFunc(slices.Clone(all), func(c *cell) bool { return c.gone })
	for _, c := range all {
		if !c.gone {
			continue
		}
		live := c.neighbours(staying)
		covering := slices.DeleteFunc(slices.Clone(live), func(n *cell) bool { return !n.lists(c.binaries[0]) || !n.reaches(c.Endpoint) })
		switch met = met || len(live) > 0; {
		case len(live) == 0 || !c.inspected():
		case len(covering) > 0 && !slices.ContainsFunc(live, (*cell).inspected):
			// The program may send anything there anyway, so its requests are no grant but the limit itself.
			c.AllowEncodedSlash = c.AllowEncodedSlash && slices.ContainsFunc(covering, func(n *cell) bool { return n.AllowEncodedSlash })
			c.limit, whole = true, append(whole, c)
		default:
			doubtful = append(doubtful, c)
		}
	}
	emptied := emptyLimits(doubtful, all)
	agree(slices.Concat(whole, emptied), all)
	return met
}

// emptyLimits returns those of the cells that must stay, with nothing allowed.
func emptyLimits(doubtful, all []*cell) (limits []*cell) {
	overPlain := func(c *cell) bool {
		return slices.ContainsFunc(c.neighbours(all), func(n *cell) bool { return !n.inspected() })
	}
	// A limit governs requests too, so one may make another necessary.
	for found := -1; found < len(limits); {
		found = len(limits)
		for _, c := range doubtful {
			if !c.limit && (enforces(c.Endpoint) && overPlain(c) || slices.ContainsFunc(c.neighbours(all), func(n *cell) bool { return n.inspected() && c.narrows(n) })) {
				if c.limit, limits = true, append(limits, c); c.listsRequests() {
					c.Enforcement = policy.Enforce
				}
			}
		}
	}
	for _, c := range doubtful {
		if !c.limit && overPlain(c) {
			// It only keeps the connection inspected. Under a path of its own it need not agree with endpoints in audit mode.
			*c.Endpoint = policy.Endpoint{Host: c.Host, Ports: c.Ports, AllowedIPs: c.AllowedIPs, Protocol: policy.REST, Enforcement: policy.Enforce, Path: fillerPath}
			c.limit, limits = true, append(limits, c)
		}
	}
	for _, c := range limits {
		if c.listsRequests() {
			c.AllowEncodedSlash = false
			c.allowOnly(nil, false)
		}
	}
	return limits
}

// narrows reports whether, without the cell, its inspected neighbour might pass a request that is refused now.
func (c *cell) narrows(n *cell) bool {
	if c.Path == fillerPath || n.Path == fillerPath || !selectorsOverlap(c.Path, n.Path) {
		return false
	}
	// The most specific endpoint says how a request is read.
	if pattern.Specificity(c.Path) >= pattern.Specificity(n.Path) && (enforces(c.Endpoint) && !enforces(n.Endpoint) ||
		n.AllowEncodedSlash && !c.AllowEncodedSlash || !reflect.DeepEqual(reading(c.Endpoint), reading(n.Endpoint))) {
		return true
	}
	readsOperations := func(e *cell) bool {
		return e.Protocol == policy.WebSocket && slices.ContainsFunc(slices.Concat(e.Allow, e.Deny), isOperation)
	}
	if readsOperations(c) && !readsOperations(n) {
		return true
	}
	return enforces(n.Endpoint) && slices.ContainsFunc(withoutFillers(c.Deny), func(deny policy.Matcher) bool {
		return c.Protocol != n.Protocol || !slices.ContainsFunc(n.Deny, func(m policy.Matcher) bool { return reflect.DeepEqual(m, deny) })
	})
}

// reading is what else an endpoint decides for the requests that it governs.
func reading(e *policy.Endpoint) []any {
	// An MCP session can be ended only under an exact path.
	var sessionPath string
	if e.Protocol == policy.MCP {
		sessionPath = e.Path
	}
	return []any{
		e.Protocol, e.BodyLimit(), e.WebSocketCredentialRewrite, e.RequestBodyCredentialRewrite, e.CredentialSigning, e.CredentialBinding,
		e.PersistedQueries, e.GraphQLPersistedQueries, e.MCP.AllowedVersions(), e.MCP.StrictNames(), sessionPath,
	}
}

// agree restores what validation asks of equally specific endpoints, outwards from the cells that were changed.
// They agreed before, so encoded slashes come back only to a cell that had them.
func agree(changed, all []*cell) {
	for i := 0; i < len(changed); i++ {
		c := changed[i]
		for _, n := range all {
			if n.gone && !n.limit || !n.inspected() || pattern.Specificity(c.Path) != pattern.Specificity(n.Path) || !meet(c.Endpoint, n.Endpoint) || !selectorsOverlap(c.Path, n.Path) {
				continue
			}
			if enforces(c.Endpoint) && !enforces(n.Endpoint) && n.listsRequests() && !policy.IsProviderRule(n.key) {
				n.Enforcement, changed = policy.Enforce, append(changed, n)
			}
			for _, side := range []*cell{c, n} {
				if c.AllowEncodedSlash != n.AllowEncodedSlash && side.limit && !side.AllowEncodedSlash {
					side.AllowEncodedSlash, changed = true, append(changed, side)
				}
			}
		}
	}
}
