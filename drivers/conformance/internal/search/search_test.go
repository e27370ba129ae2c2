package search

import (
	"encoding/base64"
	"encoding/hex"
	"strings"
	"testing"
)

func TestSecretIsFoundInEverySpellingAndNoOtherIs(t *testing.T) {
	const secret = "header.payload.0123456789abcdefghijklmnopqrstuvwxyz-_"
	for text, found := range map[string]bool{secret: true, strings.Replace(secret, "ghi", "XXX", 1): false} {
		for name, haystack := range map[string]string{
			"plain":         text,
			"across chunks": strings.Repeat("x", chunkBytes-len(text)+10) + text,
			"hex":           hex.EncodeToString([]byte(text)),
			"base64":        base64.StdEncoding.EncodeToString([]byte(text + "rest")),
			"base64 + 1":    base64.StdEncoding.EncodeToString([]byte("a" + text + "rest")),
			"base64 + 2":    base64.URLEncoding.EncodeToString([]byte("ab" + text)),
		} {
			s := Search{Needles: Needles("token", secret)}
			if s.Text(name, haystack); (len(s.Finds) == 1) != found {
				t.Errorf("%s of %q: found %v", name, text, s.Finds)
			}
		}
	}
}
