package proposal

import (
	"reflect"
	"slices"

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

// keepLimits makes limits of the cells that are gone but narrow what stays, and reports whether any that is gone meets such.
// Programs play no part, since a process has the rules of its ancestors too.
func keepLimits(all []*cell) (met bool) {
	staying := func(c *cell, also []*cell) (found []*cell) {
		for _, n := range all {
			if (!n.gone || slices.Contains(also, n)) && meet(c.Endpoint, n.Endpoint) {
				found = append(found, n)
			}
		}
		return found
	}
	isInspected := func(n *cell) bool { return n.Protocol.Inspected() }
	// Where the program may send anything anyway, its requests are no grant but the limit itself.
	var whole, limits []*cell
	for _, c := range all {
		if !c.gone {
			continue
		}
		neighbours := staying(c, nil)
		met = met || len(neighbours) > 0
		if isInspected(c) && !slices.ContainsFunc(neighbours, isInspected) &&
			slices.ContainsFunc(neighbours, func(n *cell) bool { return n.lists(c.binaries[0]) && n.reaches(c.Endpoint) }) {
			c.limit, whole = true, append(whole, c)
		}
	}
	emptied := map[*cell]bool{} // whether its own form is needed
	for _, c := range all {
		if !c.gone || c.limit || !isInspected(c) {
			continue
		}
		neighbours := staying(c, whole)
		narrows := slices.ContainsFunc(neighbours, func(n *cell) bool { return isInspected(n) && c.narrows(n) })
		if c.limit = narrows || slices.ContainsFunc(neighbours, func(n *cell) bool { return !isInspected(n) }); c.limit {
			emptied[c], limits = narrows || enforces(c.Endpoint), append(limits, c)
		}
	}
	for _, c := range limits {
		if !emptied[c] {
			// It only keeps the connection inspected. Under a path of its own it need not agree with endpoints in audit mode.
			*c.Endpoint = policy.Endpoint{Host: c.Host, Ports: c.Ports, AllowedIPs: c.AllowedIPs, Protocol: policy.REST, Path: fillerPath}
		}
		if c.listsRequests() {
			c.Enforcement, c.AllowEncodedSlash = policy.Enforce, false
			c.allowOnly(nil, false)
		}
	}
	for _, c := range whole {
		c.AllowEncodedSlash = c.AllowEncodedSlash && slices.ContainsFunc(staying(c, nil), func(n *cell) bool {
			return n.AllowEncodedSlash && n.lists(c.binaries[0]) && n.reaches(c.Endpoint)
		})
	}
	agree(slices.Concat(whole, limits), all)
	return met
}

// narrows reports whether, without the cell, its inspected neighbour might pass a request that is refused now.
func (c *cell) narrows(n *cell) bool {
	if c.Path == fillerPath || !selectorsMeet(c, n) {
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

func selectorsMeet(a, b *cell) bool {
	first, firstErr := pattern.Selector(a.Path)
	second, secondErr := pattern.Selector(b.Path)
	return firstErr != nil || secondErr != nil || first.Overlaps(second)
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
			if n.gone && !n.limit || !n.Protocol.Inspected() || pattern.Specificity(c.Path) != pattern.Specificity(n.Path) || !meet(c.Endpoint, n.Endpoint) || !selectorsMeet(c, n) {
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
