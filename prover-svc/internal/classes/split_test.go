package classes

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
)

// A dimension pairs a language with what the enforcer itself takes for a value of it.
type dimension struct {
	name     string
	language *Language
	dialects []Dialect
	// Patterns and texts are strung together from these pieces, after the root.
	root          string
	globs, pieces []string
	// canonical returns the value that the enforcer makes of a text, if it accepts it.
	canonical func(text string) (string, bool)
}

var (
	globPieces  = []string{"a", "b", "/", ".", "*", "**", "?", "[a-c]", "[!a]", "{a,b/}", "{,.}", "é", "[à-ü]", "%2F", "%", `\*`, `\[`}
	textPieces  = []string{"a", "b", "c", "d", "/", ".", "*", "é", "ü", "世", "\xff", "1"}
	graphQLName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

var dimensions = []dimension{
	{"paths", RequestPaths, []Dialect{Path, Selector}, "/", globPieces,
		[]string{"a", "b", "d", "/", ".", "*", "%2F", "%2f", "%2e", "%41", "%20", "%25", "%C3%A9", ";", "[", KeyInPath}, canonicalPath},
	{"programs", Programs, []Dialect{Binary, Path}, "/", globPieces, textPieces, func(text string) (string, bool) {
		return path.Clean(text), path.IsAbs(text) && path.Clean(text) != "/" && !strings.Contains(text, "\x00")
	}},
	{"texts", Texts, []Dialect{Value, Literal}, "", globPieces, textPieces, func(text string) (string, bool) { return text, utf8.ValidString(text) }},
	{"words", Words, []Dialect{Value, Selector}, "", globPieces, textPieces, func(text string) (string, bool) {
		return text, text != "" && utf8.ValidString(text)
	}},
	{"fields", FieldNames, []Dialect{Value}, "", globPieces, textPieces, func(text string) (string, bool) { return text, graphQLName.MatchString(text) }},
	{"hosts", HostNames, []Dialect{Host}, "", []string{"a", "b", "*", "a.b", ".a.b", ".*", "**.", "*.", "0x", "1"},
		[]string{"a", "B", "a.b", ".a", ".b", ".", "0x", "1", "f", "-"}, func(text string) (string, bool) {
			host, err := policy.NormalizeHost(text)
			_, notLiteral := netip.ParseAddr(host)
			return host, err == nil && notLiteral != nil
		}},
}

func canonicalPath(text string) (string, bool) {
	const placeholder = "openshell:resolve:env:KEY"
	target, err := policy.ParseTarget(strings.ReplaceAll(text, KeyInPath, placeholder))
	return strings.ReplaceAll(target.Path, placeholder, KeyInPath), err == nil
}

// matcher returns the enforcer's own, or nil if it refuses the pattern.
func matcher(p Pattern) func(string) bool {
	switch p.Dialect {
	case Literal:
		if utf8.ValidString(p.Text) {
			return func(text string) bool { return text == p.Text }
		}
	case Host:
		if host, err := pattern.ParseHost(p.Text); err == nil && !host.Addr().IsValid() {
			return func(text string) bool {
				name, _ := pattern.ParseHost(text)
				return host.Overlaps(name)
			}
		}
	default:
		if glob, err := compilers[p.Dialect](p.Text); err == nil {
			return glob.Match
		}
	}
	return nil
}

// inexact says how a split fails to be exact: each class must have a real member that just its
// patterns match, no two classes may be alike, and each of the texts must be in one.
func (d dimension) inexact(ctx context.Context, patterns []Pattern, texts []string) error {
	patterns = slices.DeleteFunc(patterns, func(p Pattern) bool { return matcher(p) == nil })
	partition, err := Split(ctx, d.language, patterns)
	if err != nil {
		return err
	}
	signature := func(text string) (matches []bool) {
		for _, p := range patterns {
			matches = append(matches, matcher(p)(text))
		}
		return matches
	}
	seen := map[string]bool{}
	for class, witness := range partition.Witnesses {
		if value, ok := d.canonical(witness); !ok || value != witness {
			return fmt.Errorf("the witness %q cannot occur", witness)
		}
		matches := signature(witness)
		for i, p := range patterns {
			if slices.Contains(partition.Matching(p), class) != matches[i] {
				return fmt.Errorf("the split is wrong about %+v and %q", p, witness)
			}
		}
		if seen[fmt.Sprint(matches)] {
			return fmt.Errorf("the class of %q is there twice", witness)
		}
		seen[fmt.Sprint(matches)] = true
	}
	for _, text := range texts {
		if value, ok := d.canonical(text); ok && !seen[fmt.Sprint(signature(value))] {
			return fmt.Errorf("%q is in none of the classes %q", value, partition.Witnesses)
		}
	}
	return nil
}

func (d dimension) strung(pieces []string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 5), func(parts []string) string { return d.root + strings.Join(parts, "") })
}

func TestSplitIsExact(t *testing.T) {
	for _, d := range dimensions {
		t.Run(d.name, rapid.MakeCheck(func(t *rapid.T) {
			var patterns []Pattern
			for _, text := range rapid.SliceOfN(d.strung(d.globs), 1, 5).Draw(t, "patterns") {
				patterns = append(patterns, Pattern{rapid.SampledFrom(d.dialects).Draw(t, "dialect"), text})
			}
			if err := d.inexact(t.Context(), patterns, rapid.SliceOfN(d.strung(d.pieces), 30, 30).Draw(t, "texts")); err != nil {
				t.Fatal(err)
			}
		}))
	}
}

// A pattern that names one value has a class of its own just if the language has that value.
func TestLanguagesHaveJustWhatCanOccur(t *testing.T) {
	for _, d := range dimensions {
		t.Run(d.name, rapid.MakeCheck(func(t *rapid.T) {
			text := d.strung(d.pieces).Filter(utf8.ValidString).Draw(t, "text")
			value, ok := d.canonical(text)
			if ok && !has(d.language, value) || has(d.language, text) != (ok && value == text) {
				t.Fatalf("the enforcer makes %q of it (%t), and the language disagrees", value, ok)
			}
		}))
	}
}

func has(language *Language, text string) bool {
	characters := []rune(text)
	if language.backwards {
		slices.Reverse(characters)
	}
	named := Pattern{Literal, string(characters)}
	partition, err := Split(context.Background(), language, []Pattern{named})
	return err == nil && len(partition.Matching(named)) == 1
}

func FuzzSplitIsExact(f *testing.F) {
	f.Add(uint8(0), "/a/**", "/*%2F?", "/a/x%2fy;z/../[CREDENTIAL]")
	f.Add(uint8(1), "/usr/**/git", "/usr/*/[!a]", "/usr/bin/\xff")
	f.Add(uint8(2), "{a,b}.[à-ü]*", "a.é", "a.é")
	f.Add(uint8(3), "tools/*", "*[!a-z]*", "tools/call")
	f.Add(uint8(4), "[!a-z]*", "?", "_")
	f.Add(uint8(5), "**.example.com", "a*.*.com", "A.example.com.")
	f.Fuzz(func(t *testing.T, which uint8, first, second, text string) {
		// Longer ones only make the split slow, or its shortest members too long for a host.
		if len(first) > 24 || len(second) > 24 {
			t.Skip()
		}
		d := dimensions[int(which)%len(dimensions)]
		patterns := []Pattern{{d.dialects[0], first}, {d.dialects[len(d.dialects)-1], second}}
		if err := d.inexact(t.Context(), patterns, []string{text, first, second}); err != nil && !errors.Is(err, ErrTooLarge) {
			t.Fatal(err)
		}
	})
}

func TestSplitGivesUpOnTooManyClasses(t *testing.T) {
	// So many live patterns make each state heavy, so that the bound is met soon.
	var patterns []Pattern
	for i := range 4000 {
		patterns = append(patterns, Pattern{Value, fmt.Sprintf("*%c*%d", 'a'+i%26, i)})
	}
	if _, err := Split(t.Context(), Texts, patterns); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Split(ctx, Texts, patterns); !errors.Is(err, context.Canceled) {
		t.Errorf("once cancelled, got %v", err)
	}
}
