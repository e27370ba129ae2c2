// Package document reads and writes YAML and JSON through one bounded tree that
// remembers positions, and maps that tree to tagged Go structs. It knows nothing
// of what a policy means.
package document

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Bounds on a document. All hold after aliases are expanded.
const (
	// MaxBytes is the limit that the policy format sets.
	MaxBytes = 4 << 20
	// maxNodes leaves room for the largest valid policy and keeps a tree under 30 MB.
	maxNodes = 250_000
	// maxDepth is three times what the schema needs; the rest is for middleware settings.
	maxDepth = 32
	// maxKeyBytes keeps a key, even fully escaped, under YAML's limit of 1,024 characters.
	maxKeyBytes = 160
)

// Kind is the type of a [Node].
type Kind int

// The kinds of node.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// A Position counts lines and characters from 1. The zero Position is unknown.
type Position struct{ Line, Column int }

// A Node is one value. The Items of a Map carry their keys.
type Node struct {
	Kind  Kind
	Text  string
	Items []*Node
	Key   string
	At    Position
	KeyAt Position
}

func (n *Node) member(key string) *Node {
	if n.Kind == Map {
		for _, item := range n.Items {
			if item.Key == key {
				return item
			}
		}
	}
	return nil
}

// A Path names a place in a document. The nil Path is the root.
type Path struct {
	parent *Path
	key    string
	index  int // -1 for a key
}

// Key returns the path of a member of the map at p.
func (p *Path) Key(key string) *Path { return &Path{parent: p, key: key, index: -1} }

// Index returns the path of an item of the list at p.
func (p *Path) Index(i int) *Path { return &Path{parent: p, index: i} }

// Name returns the key that p ends in, or "" for an item of a list.
func (p *Path) Name() string { return p.key }

// String spells the path as in network_policies.api.endpoints[0].host.
func (p *Path) String() string {
	switch {
	case p == nil:
		return ""
	case p.index >= 0:
		return fmt.Sprintf("%s[%d]", p.parent, p.index)
	}
	key := p.key
	if key == "" || len(key) > maxKeyBytes || strings.ContainsFunc(key, func(r rune) bool { return !isWordChar(r) && r != '-' }) {
		key = Quote(key)
	}
	if p.parent == nil {
		return key
	}
	return p.parent.String() + "." + key
}

// Related reports whether one path lies at or inside the other, given as [Path.String] spells them.
func Related(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	rest, ok := strings.CutPrefix(b, a)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// Locate returns the position of p, or of the nearest thing around it that exists.
func (n *Node) Locate(p *Path) Position {
	found, _ := n.find(p)
	if found.Kind >= List && found.KeyAt.Line > 0 {
		return found.KeyAt
	}
	return found.At
}

// Has reports whether the document spells out p.
func (n *Node) Has(p *Path) bool {
	_, exact := n.find(p)
	return exact
}

func (n *Node) find(p *Path) (_ *Node, exact bool) {
	if p == nil {
		return n, true
	}
	parent, exact := n.find(p.parent)
	if exact && p.index < 0 {
		if child := parent.member(p.key); child != nil {
			return child, true
		}
	}
	if exact && parent.Kind == List && 0 <= p.index && p.index < len(parent.Items) {
		return parent.Items[p.index], true
	}
	return parent, false
}

// maxQuotedBytes keeps a message readable however long the value it cites.
const maxQuotedBytes = 120

// Quote renders untrusted text for a message: escaped, and cut if long.
func Quote(s string) string {
	if len(s) > maxQuotedBytes {
		return strconv.Quote(strings.ToValidUTF8(s[:maxQuotedBytes], "")) + "..."
	}
	return strconv.Quote(s)
}

// An Error is a fault that stops a document from being read at all.
type Error struct {
	At      Position
	Message string
}

func errorAt(at Position, format string, args ...any) *Error {
	return &Error{At: at, Message: fmt.Sprintf(format, args...)}
}

// budget holds a tree within the bounds as it is built.
type budget struct{ nodes, bytes int }

func (b *budget) spend(n *Node, depth int) *Error {
	b.nodes++
	b.bytes += len(n.Key) + len(n.Text)
	switch {
	case depth > maxDepth:
		return errorAt(n.At, "the document is nested more than %d levels deep; flatten it, and make sure that no alias refers to itself", maxDepth)
	case b.nodes > maxNodes || b.bytes > MaxBytes:
		return errorAt(n.At, "the document holds more than %d values or 4 MiB of text once aliases are expanded; make it smaller", maxNodes)
	case len(n.Key) > maxKeyBytes:
		return errorAt(n.KeyAt, "key %s is longer than %d bytes; shorten it", Quote(n.Key), maxKeyBytes)
	case !utf8.ValidString(n.Key) || !utf8.ValidString(n.Text):
		return errorAt(n.At, "%s is not valid UTF-8", Quote(n.Key+n.Text))
	}
	return nil
}

// CheckBounds reports why a tree, once printed, could not be read again.
func (n *Node) CheckBounds() *Error {
	if err := n.spendAll(&budget{}, 0); err != nil {
		return err
	}
	// JSON is the longer of the two printed forms.
	if len(n.JSON()) > MaxBytes {
		return errorAt(n.At, "the document is larger than 4 MiB when printed in full; make it smaller")
	}
	return nil
}

func (n *Node) spendAll(b *budget, depth int) *Error {
	err := b.spend(n, depth)
	for i := 0; err == nil && i < len(n.Items); i++ {
		err = n.Items[i].spendAll(b, depth+1)
	}
	return err
}

func isWordChar(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_'
}
