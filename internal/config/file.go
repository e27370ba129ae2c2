package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

const (
	formatVersion = "1"
	maxFileBytes  = 64 << 10
	// maxProblems bounds a report, and the work that aliases can cause.
	maxProblems = 10
)

var (
	sections = []string{"gateway", "credstore", "audit", "prover"}
	// trailKeys are read by the audit service itself, wherever it runs.
	trailKeys = []string{"retention", "checkpoint_every", "sinks"}
	topKeys   = slices.Concat([]string{"version"}, sections, trailKeys)
)

func (s *Set) readFile() error {
	text, err := readAtMost(s.File(), maxFileBytes)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	return s.parseFile(text)
}

// parseFile quotes keys but no values, which may be misplaced secrets.
func (s *Set) parseFile(text []byte) error {
	root, err := onlyDocument(text)
	if err != nil {
		return fmt.Errorf("%s: %w", s.File(), err)
	}
	r := &reader{Set: s}
	r.each(root, func(key, value *yaml.Node) {
		switch name := key.Value; {
		case s.Describes(name):
			r.fail(key, "%s is there twice; keep one", name)
		case !slices.Contains(topKeys, name):
			r.unknown(key, name, topKeys)
		case slices.Contains(sections, name) && value.Kind != yaml.MappingNode && !isNull(value):
			r.fail(key, "%s must be followed by indented lines of `key: value`", name)
		case name == s.section:
			r.group(value, "")
			fallthrough
		default:
			s.topLevel = append(s.topLevel, name)
		}
	})
	return errors.Join(r.problems...)
}

// onlyDocument returns the top of a file of our version.
func onlyDocument(text []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("it is not valid YAML (%s); indent with spaces, and quote a value that has a colon or brackets", strings.TrimPrefix(err.Error(), "yaml: "))
		}
		if len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			return nil, errors.New("it goes on after a line of ---; keep one document")
		}
		root = document.Content[0]
	}
	for i := 0; root != nil && root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		if version := root.Content[i+1].Value; root.Content[i].Value != "version" {
			continue
		} else if version != formatVersion {
			return nil, fmt.Errorf("version %.20q is not %s; correct it, or upgrade OpenShell", version, formatVersion)
		}
		return root, nil
	}
	return nil, fmt.Errorf("it must be YAML that begins with `version: %s`", formatVersion)
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

type reader struct {
	*Set
	problems []error
}

func (r *reader) fail(at *yaml.Node, format string, args ...any) {
	r.problems = append(r.problems, fmt.Errorf("%s:%d: %s", r.File(), at.Line, fmt.Sprintf(format, args...)))
}

func (r *reader) each(mapping *yaml.Node, visit func(key, value *yaml.Node)) {
	for i := 0; i < len(mapping.Content) && len(r.problems) < maxProblems; i += 2 {
		visit(mapping.Content[i], resolved(mapping.Content[i+1]))
	}
}

// group reads a mapping whose keys all begin with prefix, so that `tls: {cert: x}` is `tls_cert: x`.
func (r *reader) group(mapping *yaml.Node, prefix string) {
	r.each(mapping, func(key, value *yaml.Node) {
		name := prefix + key.Value
		i := slices.IndexFunc(r.settings, func(o *setting) bool { return o.key() == name })
		isGroup := slices.ContainsFunc(r.settings, func(o *setting) bool { return strings.HasPrefix(o.key(), name+"_") })
		switch {
		case isGroup && value.Kind == yaml.MappingNode:
			r.group(value, name+"_")
		case i >= 0:
			r.assign(r.settings[i], key, value)
		case isGroup:
			r.fail(key, "%s must be followed by indented lines of `key: value`", name)
		case slices.Contains(topKeys, name):
			r.fail(key, "%s belongs at the top of the file, with no indent", name)
		default:
			var keys []string
			for _, o := range r.settings {
				keys = append(keys, o.key())
			}
			r.unknown(key, name, keys)
		}
	})
}

func (r *reader) assign(o *setting, key, value *yaml.Node) {
	items := []*yaml.Node{value}
	if o.Kind == List && value.Kind == yaml.SequenceNode {
		items = value.Content
	}
	var texts []string
	for _, item := range items {
		if item = resolved(item); item.Kind == yaml.ScalarNode && !isNull(item) {
			texts = append(texts, item.Value)
		}
	}
	switch {
	case o.Kind == Secret:
		r.fail(key, "%s is a secret, and has no place in this file; set %s, or name a file that holds it with %[1]s_file", o.key(), o.Variable)
	case o.line != 0:
		r.fail(key, "%s is also on line %d; keep one", o.key(), o.line)
	case isNull(value):
		r.fail(key, `%s has no value; give one, write "" for an empty one, or remove the line`, o.key())
	case len(texts) < len(items) && o.Kind == List:
		r.fail(key, "%s takes a list of plain values; quote any that has a colon or brackets", o.key())
	case len(texts) < len(items):
		r.fail(key, "%s takes one plain value; quote it if it has a colon or brackets", o.key())
	default:
		o.line = key.Line
		o.offer(strings.Join(texts, ","), fromFile)
	}
}

func (r *reader) unknown(key *yaml.Node, name string, known []string) {
	if !slices.Equal(known, topKeys) || r.find(strings.ReplaceAll(name, "_", "-")) == nil {
		r.fail(key, "unknown key %.40q; %s", name, suggest(name, known))
	} else {
		r.fail(key, "%s belongs under `%s:`, with an indent", name, r.section)
	}
}

func suggest(typed string, known []string) string {
	const maxKeyBytes = 64
	typed = strings.ToLower(strings.ReplaceAll(typed[:min(len(typed), maxKeyBytes)], "-", "_"))
	distance := func(key string) int { return levenshtein.ComputeDistance(typed, key) }
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= max(2, len(typed)/3) {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "docs/deploy.md lists the keys"
}
