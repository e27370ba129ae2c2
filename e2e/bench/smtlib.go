package main

import (
	"fmt"
	"regexp"
	"strings"
)

var globToken = regexp.MustCompile(`\*\*|\*|[^*]+`)

// stringQuery asks Z3's string theory for a request that the candidate allows and the boundary does not.
// It is an easier question than the prover's: it has no ancestors, addresses, queries or canonical forms.
func stringQuery(candidate, boundary []grant) string {
	return fmt.Sprintf(`(declare-const binary String)
(declare-const host String)
(declare-const port Int)
(declare-const method String)
(declare-const path String)
(assert %s)
(assert (not %s))
(check-sat)
`, allowedBy(candidate), allowedBy(boundary))
}

func allowedBy(grants []grant) string {
	var allows, denies strings.Builder
	for _, g := range grants {
		connection := fmt.Sprintf("%s %s (= port 443)", matches("binary", g.binary, '/'), matches("host", g.host, '.'))
		fmt.Fprintf(&allows, "\n  (and %s %s %s)", connection, methodIs(g.method), matches("path", g.path, '/'))
		if g.denied != "" {
			fmt.Fprintf(&denies, "\n  (and %s %s)", connection, matches("path", g.denied, '/'))
		}
	}
	return fmt.Sprintf("(and (or %s) (not (or %s)))", &allows, &denies)
}

func methodIs(method string) string {
	switch method {
	case "*":
		return "true"
	case "GET":
		return `(or (= method "GET") (= method "HEAD"))`
	}
	return fmt.Sprintf("(= method %q)", method)
}

// matches handles only the globs that [policyPair] writes.
func matches(variable, glob string, separator byte) string {
	if !strings.Contains(glob, "*") {
		return fmt.Sprintf("(= %s %q)", variable, glob)
	}
	parts := globToken.ReplaceAllStringFunc(glob, func(token string) string {
		switch token {
		case "**":
			return " re.all"
		case "*":
			return fmt.Sprintf(` (re.* (re.union (re.range "!" "%c") (re.range "%c" "~")))`, separator-1, separator+1)
		}
		return fmt.Sprintf(" (str.to_re %q)", token)
	})
	return fmt.Sprintf("(str.in_re %s (re.++%s))", variable, parts)
}
