package forward

import (
	"fmt"
	"net/netip"
	"testing"

	"pgregory.net/rapid"
)

func TestAddressIsLoopbackUnlessItSaysOtherwise(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		port := rapid.IntRange(-1, 70000).Draw(t, "port")
		for bind, want := range map[string]string{"": "127.0.0.1", "localhost:": "127.0.0.1", "0.0.0.0:": "0.0.0.0", "[::1]:": "::1", ":": "", "8080:": "", "example.com:": ""} {
			got, err := ParseAddress(fmt.Sprint(bind, port))
			if valid := want != "" && port > 0 && port < 65536; valid != (err == nil) || valid && got != netip.AddrPortFrom(netip.MustParseAddr(want), uint16(port)) {
				t.Fatalf("%s%d: got %v, %v", bind, port, got, err)
			}
		}
	})
}

func FuzzParseAddress(f *testing.F) {
	f.Add("[::ffff:10.0.0.1]:80")
	f.Fuzz(func(t *testing.T, text string) {
		// A background forward is handed its address as text.
		if address, err := ParseAddress(text); err == nil {
			if again, err := ParseAddress(address.String()); err != nil || again != address {
				t.Fatalf("%v became %v, %v", address, again, err)
			}
		}
	})
}
