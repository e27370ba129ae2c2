package document

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the choice that word is probably a slip for, or "".
func Nearest(word string, choices []string) string {
	if len(word) > maxKeyBytes {
		return ""
	}
	word = strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(word))
	best, limit := "", max(2, len(word)/4)
	for _, choice := range choices {
		if distance := levenshtein.ComputeDistance(word, strings.ReplaceAll(choice, "-", "_")); distance <= limit && distance < len(word) {
			best, limit = choice, distance-1
		}
	}
	return best
}
