package mask

import (
	"bytes"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

const key = "sk-live/0123456789+abcdef"

func TestUsualEncodings(t *testing.T) {
	m := New(key)
	for _, echo := range []string{key, "sk-live%2F0123456789%2Babcdef", `sk-live\/0123456789+abcdef`,
		"sk-live/0123456789%2Babcdef", "sk-live%2f0123456789%2babcdef", `sk-live/0123456789\u002Babcdef`} {
		if got := m.Text("<" + echo + ">"); got != "<"+strings.Repeat("*", len(echo))+">" {
			t.Errorf("%s became %s", echo, got)
		}
	}
	for _, user := range []string{":", "a:", "ab:"} {
		if got := m.Text(base64.StdEncoding.EncodeToString([]byte(user + key))); strings.Count(got, "*") < len(key)*4/3-2 {
			t.Errorf("a Basic login became %s", got)
		}
	}
}

func TestHeader(t *testing.T) {
	header := http.Header{"Location": {"/?k=abcdef123"}, "X-Abcdef123": {"1"}}
	New("abcdef123").Header(header)
	if len(header) != 1 || header.Get("Location") != "/?k=*********" {
		t.Errorf("got %v", header)
	}
}

func TestStreamIsNotDelayed(t *testing.T) {
	stream := New(key).Stream()
	for _, chunk := range []string{"data: hello\n\n", "it ends in s", "ask-", "done"} {
		if got := string(stream.Next([]byte(chunk), false)); got != chunk {
			t.Errorf("%q came out as %q", chunk, got)
		}
	}
}

func TestKeySplitAcrossReads(t *testing.T) {
	got, err := io.ReadAll(Live(func() *Mask { return New(key) }).Reader(iotest.OneByteReader(strings.NewReader("<" + key + ">" + key[:10]))))
	if want := "<sk-l" + strings.Repeat("*", len(key)-maxPassed) + ">" + key[:10]; err != nil || string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
}

// However data is cut up, the result is that of masking it whole, but for the first few bytes of a key.
func checkPieces(t interface{ Fatalf(string, ...any) }, keys []string, data []byte, size func() int) {
	var patterns [][]byte
	whole, mayPass := bytes.Clone(data), make([]bool, len(data))
	for _, k := range keys {
		patterns = append(patterns, []byte(k))
	}
	// The first has a search of its own, as after Join.
	m := &Mask{[]*search{newSearch(patterns[:1]), newSearch(patterns[min(1, len(patterns)-1):])}}
	must := make([]bool, len(data))
	for _, k := range keys {
		for at := range data {
			for i := 0; i < len(k) && bytes.HasPrefix(data[at:], []byte(k)); i++ {
				whole[at+i], mayPass[at+i] = blank, true
				must[at+i] = must[at+i] || i >= maxPassed
			}
		}
	}
	var got []byte
	stream := m.Stream()
	for rest := bytes.Clone(data); len(rest) > 0; {
		n := min(size(), len(rest))
		got, rest = append(got, stream.Next(rest[:n], false)...), rest[n:]
	}
	if got = append(got, stream.Next(nil, true)...); len(got) != len(data) {
		t.Fatalf("%q became %q", data, got)
	}
	var read []byte
	for reader, err := Live(func() *Mask { return m }).Reader(bytes.NewReader(data)), error(nil); err == nil; {
		piece := make([]byte, size())
		var n int
		n, err = reader.Read(piece)
		read = append(read, piece[:n]...)
	}
	for _, got := range [][]byte{got, read} {
		for i := range max(len(got), len(data)) {
			if len(got) != len(data) || got[i] != whole[i] && (must[i] || !mayPass[i] || got[i] != data[i]) {
				t.Fatalf("%q became %q, want %q", data, got, whole)
			}
		}
	}
}

func TestPiecesMaskAsTheWholeDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := rapid.SliceOfN(rapid.StringMatching(`[ab]{6,18}`), 1, 3).Draw(t, "keys")
		parts := rapid.SliceOf(rapid.OneOf(rapid.SampledFrom(keys), rapid.StringMatching(`[abc]{1,5}`))).Draw(t, "parts")
		checkPieces(t, keys, []byte(strings.Join(parts, "")), func() int { return rapid.IntRange(1, 20).Draw(t, "size") })
	})
}

// Long keys and pieces, so that the search takes long strides.
func TestAKeyIsFoundAtAnyOffset(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := rapid.SliceOfN(rapid.StringMatching(`[a-z]{40}[a-z]{0,90}`), 1, 3).Draw(t, "keys")
		parts := rapid.SliceOfN(rapid.OneOf(rapid.SampledFrom(keys), rapid.StringMatching(`[a-z]{1,70}`)), 1, 10).Draw(t, "parts")
		checkPieces(t, keys, []byte(strings.Join(parts, "")), func() int { return rapid.IntRange(1, 500).Draw(t, "size") })
	})
}

func FuzzStream(f *testing.F) {
	f.Add([]byte("xx"+key+"ababababab"), uint8(3))
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		checkPieces(t, []string{key, "abababab"}, data, func() int { return int(size) + 1 })
	})
}
