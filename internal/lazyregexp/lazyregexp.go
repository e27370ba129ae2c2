// Package lazyregexp compiles a package's expressions when they are first used. Five of our
// processes start for each sandbox, and one counted repeat takes longer to compile than most
// packages take to initialise.
package lazyregexp

import (
	"regexp"
	"sync"
)

// Regexp has those methods of [regexp.Regexp] that we use. It is safe for concurrent use.
type Regexp struct{ compiled func() *regexp.Regexp }

// New is for an expression in the program's text. An invalid one panics on first use.
func New(expression string) Regexp {
	return Regexp{sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })}
}

func (r Regexp) Match(text []byte) bool { return r.compiled().Match(text) }

func (r Regexp) MatchString(text string) bool { return r.compiled().MatchString(text) }

func (r Regexp) FindString(text string) string { return r.compiled().FindString(text) }

func (r Regexp) FindStringSubmatch(text string) []string {
	return r.compiled().FindStringSubmatch(text)
}

func (r Regexp) ReplaceAllString(text, template string) string {
	return r.compiled().ReplaceAllString(text, template)
}

func (r Regexp) ReplaceAllLiteralString(text, with string) string {
	return r.compiled().ReplaceAllLiteralString(text, with)
}
