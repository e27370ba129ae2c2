package pattern

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Path compiles the path of a request rule. Its separator is "/".
func Path(text string) (*Glob, error) { return compile(text, dialect{separator: '/'}) }

// Value compiles a pattern for a query value, a tool name or a GraphQL name. Its separator is ".".
func Value(text string) (*Glob, error) { return compile(text, dialect{separator: '.'}) }

// Binary compiles the path of an executable: as [Path] if it has a star, and literally if not.
func Binary(text string) (*Glob, error) {
	if strings.Contains(text, "*") {
		return Path(text)
	}
	return &Glob{prefix: text}, checkText(text)
}

// Selector compiles the path of an endpoint. It differs from [Path] in three ways:
// the empty text matches everything, "*" crosses "/", and "/v1/**" also matches "/v1".
func Selector(text string) (*Glob, error) {
	if text == "" || text == "/**" {
		text = "**"
	}
	return compile(text, dialect{separator: '/', selector: true})
}

// Specificity ranks selectors: among those that match a path, the highest wins.
func Specificity(selector string) int {
	return utf8.RuneCountInString(selector) - strings.Count(selector, "*")
}

type dialect struct {
	separator rune
	selector  bool
}

var anything = Class{Negated: true}

func only(r rune) Class { return Class{Ranges: []Range{{r, r}}} }

func checkText(text string) error {
	switch {
	case len(text) > MaxBytes:
		return fmt.Errorf("is longer than %d bytes; shorten it with a wildcard", MaxBytes)
	case !utf8.ValidString(text):
		return errors.New("is not valid UTF-8")
	}
	return nil
}

type compiler struct {
	dialect
	text  string
	at    int // next byte of text
	steps []Step
	fork  int   // the step that opened the current {...}, or -1
	exits []int // steps that end one of its alternatives
}

func compile(text string, d dialect) (*Glob, error) {
	if err := checkText(text); err != nil {
		return nil, err
	}
	c := compiler{dialect: d, text: text, fork: -1}
	if c.at = strings.IndexAny(text, `*?[{\`); c.at < 0 {
		return &Glob{prefix: text}, nil
	}
	if d.selector && strings.HasSuffix(text, "/**") {
		c.at = min(c.at, len(text)-len("/**"))
	}
	g := &Glob{prefix: text[:c.at]}
	for c.at < len(text) {
		if err := c.element(); err != nil {
			return nil, err
		}
	}
	if c.fork >= 0 {
		return nil, errors.New(`has a "{" that is never closed; add "}", or write "\{" for the character itself`)
	}
	g.steps = c.steps
	g.open = len(c.steps) == 1 && c.steps[0].Loop && len(c.steps[0].On.Ranges) == 0
	return g, nil
}

func (c *compiler) next() rune {
	r, size := utf8.DecodeRuneInString(c.text[c.at:])
	c.at += size
	return r
}

func (c *compiler) add(s Step) { c.steps = append(c.steps, s) }

func (c *compiler) repeat(on Class) { c.add(Step{On: on, Loop: true, Skip: []int{len(c.steps) + 1}}) }

// wild is what "?" and "*" consume.
func (c *compiler) wild() Class {
	if c.selector {
		return anything
	}
	return Class{Negated: true, Ranges: []Range{{c.separator, c.separator}}}
}

func (c *compiler) element() error {
	if c.selector && c.text[c.at:] == "/**" {
		c.add(Step{On: only('/'), Skip: []int{len(c.steps) + 2}})
		c.repeat(anything)
		c.at = len(c.text)
		return nil
	}
	switch r := c.next(); {
	case r == '*':
		return c.stars()
	case r == '?':
		c.add(Step{On: c.wild()})
	case r == '[':
		return c.class()
	case r == '\\':
		if c.at == len(c.text) {
			return errors.New(`ends in a backslash; write "\\" for the character itself`)
		}
		c.add(Step{On: only(c.next())})
	case r == '{':
		if c.fork >= 0 {
			return errors.New("nests one {...} in another; list the alternatives side by side")
		}
		c.fork, c.exits = len(c.steps), nil
		c.add(Step{Skip: []int{c.fork + 1}})
	case r == ',' && c.fork >= 0:
		c.exits = append(c.exits, len(c.steps))
		c.add(Step{})
		c.steps[c.fork].Skip = append(c.steps[c.fork].Skip, len(c.steps))
	case r == '}' && c.fork >= 0:
		for _, exit := range c.exits {
			c.steps[exit].Skip = []int{len(c.steps)}
		}
		c.fork = -1
	default:
		c.add(Step{On: only(r)})
	}
	return nil
}

// stars compiles a run of stars, the first of which has been read.
func (c *compiler) stars() error {
	start := c.at - 1
	c.at = len(c.text) - len(strings.TrimLeft(c.text[c.at:], "*"))
	double := c.at-start > 1
	startsSegment := start == 0 || rune(c.text[start-1]) == c.separator
	switch {
	case double && c.fork >= 0:
		return errors.New(`has "**" inside {...}; write one pattern for each alternative`)
	case double && startsSegment && c.at == len(c.text):
		c.repeat(anything)
	case double && startsSegment && rune(c.text[c.at]) == c.separator:
		// Any number of whole segments, none included.
		c.at++
		c.add(Step{Skip: []int{len(c.steps) + 1, len(c.steps) + 3}})
		c.repeat(anything)
		c.add(Step{On: only(c.separator)})
	default:
		c.repeat(c.wild())
	}
	return nil
}

// class compiles [a-z] or [!a-z], whose bracket has been read.
func (c *compiler) class() error {
	body, _, closed := strings.Cut(c.text[c.at:], "]")
	if !closed {
		return errors.New(`has a "[" that is never closed; add "]", or write "\[" for the character itself`)
	}
	c.at += len(body) + 1
	var set Class
	if strings.HasPrefix(body, "!") || strings.HasPrefix(body, "^") {
		set, body = c.wild(), body[1:]
	}
	if body == "" {
		return errors.New(`has an empty [...]; list its characters, or write "\[" for the character itself`)
	}
	for chars := []rune(body); len(chars) > 0; chars = chars[1:] {
		span := Range{chars[0], chars[0]}
		if len(chars) > 2 && chars[1] == '-' {
			span.Hi, chars = chars[2], chars[2:]
		}
		if span.Lo > span.Hi {
			return errors.New("has a range that runs backwards; put the lower character first")
		}
		set.Ranges = append(set.Ranges, span)
	}
	c.add(Step{On: set})
	return nil
}
