package classes

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	// beyondASCII stands for every character past ASCII, which no language tells apart.
	beyondASCII = utf8.RuneSelf
	// notUTF8 is a byte that is no character. Only negated classes hold it.
	notUTF8 rune = -1
)

// A Language is the values that can really occur in one dimension.
type Language struct {
	// backwards means that texts are read from their end.
	backwards bool
	states    func() []languageState
}

type languageState struct {
	accepts bool
	moves   []move
}

// A move is all the characters that lead to one state, the most readable first.
type move struct {
	on []rune
	to int
}

// readable is every character, in the order in which witnesses prefer them.
var readable = func() []rune {
	order := []rune("abcdefghijklmnopqrstuvwxyz0123456789/ABCDEFGHIJKLMNOPQRSTUVWXYZ_-.")
	for c := range rune(utf8.RuneSelf) {
		if c = (c + '!') % utf8.RuneSelf; !slices.Contains(order, c) {
			order = append(order, c)
		}
	}
	return append(order, beyondASCII, notUTF8)
}()

// define tabulates an automaton when it is first used. Its first state is the zero S.
func define[S comparable](next func(S, rune) (S, bool), accepts func(S) bool) *Language {
	return &Language{states: sync.OnceValue(func() (table []languageState) {
		for found := make([]S, 1); len(table) < len(found); {
			from := found[len(table)]
			state := languageState{accepts: accepts(from)}
			for _, c := range readable {
				to, ok := next(from, c)
				if !ok {
					continue
				}
				if !slices.Contains(found, to) {
					found = append(found, to)
				}
				target := slices.Index(found, to)
				if !slices.ContainsFunc(state.moves, func(m move) bool { return m.to == target }) {
					state.moves = append(state.moves, move{to: target})
				}
				m := &state.moves[slices.IndexFunc(state.moves, func(m move) bool { return m.to == target })]
				m.on = append(m.on, c)
			}
			table = append(table, state)
		}
		return table
	})}
}

func isDigit(c rune) bool  { return '0' <= c && c <= '9' }
func isLower(c rune) bool  { return 'a' <= c && c <= 'z' }
func isLetter(c rune) bool { return isLower(c) || 'A' <= c && c <= 'Z' }

func oneOf(set string, c rune) bool { return strings.ContainsRune(set, c) }

func always[S any](S) bool { return true }

// The languages that need no more than a line or two.
var (
	// Texts are any UTF-8, as a query's decoded values are.
	Texts = define(func(_ bool, c rune) (bool, bool) { return false, c != notUTF8 }, always)
	// Words are the Texts that are not empty, as the names of methods and tools are.
	Words = define(func(_ bool, c rune) (bool, bool) { return true, c != notUTF8 }, started)
	// FieldNames are the names of GraphQL.
	FieldNames = define(nextInGraphQLName, started)
	// OperationNames are those, and the empty one.
	OperationNames = define(nextInGraphQLName, always)
)

func started(state bool) bool { return state }

func nextInGraphQLName(started bool, c rune) (bool, bool) {
	return true, isLetter(c) || c == '_' || started && isDigit(c)
}
