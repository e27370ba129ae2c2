// Package generalise turns the request paths that were seen into a few patterns that a person can read.
//
// Every star in a pattern is put there by a rule of this package, and stays within one
// segment. Whatever is special in a path itself is escaped.
package generalise

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/openshell/openshell/internal/lazyregexp"
)

// maxSiblings is how many names in one folder are still listed one by one.
const maxSiblings = 10

var (
	identifier = lazyregexp.New(`^(?:[0-9]+|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})$`)
	digest     = lazyregexp.New(`^(?:sha[0-9]+:)?[0-9a-fA-F]{16,}$`)
	// shard is a folder that a store makes from the start of a digest.
	shard = lazyregexp.New(`^[0-9a-f]{2}$`)
	// release is a file with a version in its name: what comes before that, and the extension.
	release   = lazyregexp.New(`^(|.+?[-_])v?[0-9]+\.[0-9]+.*?((?:\.tar|\.whl)?\.[a-z][a-z0-9]{0,7})$`)
	extension = lazyregexp.New(`^\.[a-z][a-z0-9]{0,7}$`)
	special   = lazyregexp.New(`[*?\[\]{}\\]`)
)

// Literal returns the path pattern that matches only the text.
func Literal(text string) string { return special.ReplaceAllString(text, `\$0`) }

// isRead reports whether a method is one that should change nothing on its server.
func isRead(method string) bool { return method == "GET" || method == "HEAD" || method == "OPTIONS" }

// Paths returns sorted patterns that together match all the canonical paths that one method was used on.
//
// For a read, identifiers, digests and the versions in file names become stars, and so do the names in a
// folder of which many were read. For any other method only identifiers do, where several were seen.
// A pattern can be longer than a policy allows, if its path is.
func Paths(method string, canonical []string) []string {
	root := new(folder)
	for _, p := range canonical {
		segments := strings.Split(strings.TrimPrefix(p, "/"), "/")
		if isRead(method) {
			root.add(readPatterns(segments))
			continue
		}
		for i := range segments {
			segments[i] = Literal(segments[i])
		}
		root.add(segments)
	}
	var patterns []string
	root.list("", isRead(method), &patterns)
	slices.Sort(patterns)
	return patterns
}

// readPatterns leaves the first segment as it is, since that says what a server is asked for.
func readPatterns(segments []string) []string {
	patterns, beforeDigest := make([]string, len(segments)), false
	for i, segment := range slices.Backward(segments) {
		beforeDigest = digest.MatchString(segment) || beforeDigest && shard.MatchString(segment)
		patterns[i] = Literal(segment)
		if i > 0 && (beforeDigest || identifier.MatchString(segment)) {
			patterns[i] = "*"
		} else if parts := release.FindStringSubmatch(segment); parts != nil && i == len(segments)-1 && (i > 0 || parts[1] != "") {
			patterns[i] = Literal(parts[1]) + "*" + parts[2]
		}
	}
	return patterns
}

// A folder is a tree of patterns, one segment to a level.
type folder struct {
	ends     bool
	children map[string]*folder
}

func (f *folder) child(name string) *folder {
	if f.children == nil {
		f.children = map[string]*folder{}
	}
	if f.children[name] == nil {
		f.children[name] = new(folder)
	}
	return f.children[name]
}

func (f *folder) add(segments []string) {
	for _, segment := range segments {
		f = f.child(segment)
	}
	f.ends = true
}

func (f *folder) absorb(other *folder) {
	f.ends = f.ends || other.ends
	for name, below := range other.children {
		f.child(name).absorb(below)
	}
}

// join puts one pattern in the place of several names.
func (f *folder) join(names []string, pattern string) {
	joined := new(folder)
	for _, name := range names {
		joined.absorb(f.children[name])
		delete(f.children, name)
	}
	f.child(pattern).absorb(joined)
}

func (f *folder) list(prefix string, read bool, patterns *[]string) {
	if f.ends {
		*patterns = append(*patterns, prefix)
	}
	names := slices.Collect(maps.Keys(f.children))
	if read && len(names) > maxSiblings {
		f.join(names, "*"+sharedExtension(names))
	} else if !read && prefix != "" {
		names = slices.DeleteFunc(names, func(name string) bool { return !identifier.MatchString(name) && !digest.MatchString(name) })
		if len(names) > 1 {
			f.join(names, "*")
		}
	}
	for name, below := range f.children {
		below.list(prefix+"/"+name, read, patterns)
	}
}

func sharedExtension(names []string) string {
	shared := path.Ext(names[0])
	if !extension.MatchString(shared) || slices.ContainsFunc(names, func(name string) bool { return path.Ext(name) != shared }) {
		return ""
	}
	return shared
}
