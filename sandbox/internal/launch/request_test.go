package launch

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

func TestRequestRoundTrip(t *testing.T) {
	text := rapid.StringMatching(`[a-z0-9= ]{0,4}`)
	rapid.Check(t, func(t *rapid.T) {
		want := Request{text.Draw(t, "dir"), rapid.SliceOfN(text, 1, 5).Draw(t, "argv"), rapid.SliceOf(text).Draw(t, "env")}
		data := want.encode()
		if got, err := decodeRequest(data); err != nil || fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
			t.Fatalf("got %q, %v", got, err)
		}
		if got, err := decodeRequest(data[:rapid.IntRange(0, len(data)-1).Draw(t, "cut")]); err == nil {
			t.Fatalf("a cut request gave %q", got)
		}
	})
}

func FuzzRequest(f *testing.F) {
	f.Add(Request{"/", []string{"echo", ""}, []string{"A=b"}}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if request, err := decodeRequest(data); err == nil && len(request.Argv) == 0 {
			t.Fatalf("%q gives no command", data)
		}
	})
}
