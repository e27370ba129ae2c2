package capture

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func checkAddress(t rapid.TB, raw []byte) {
	if address, ok := decodeAddress(raw); ok {
		encoded := encodeAddress(address)
		if again, _ := decodeAddress(encoded); again != address || !bytes.Equal(encoded[:4], raw[:4]) {
			t.Fatalf("%x gives %v, and then %x and %v", raw, address, encoded, again)
		}
	}
}

func TestAddressRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		family := rapid.SampledFrom([]uint16{unix.AF_INET, unix.AF_INET6, unix.AF_UNIX}).Draw(t, "family")
		rest := rapid.SliceOfN(rapid.Byte(), 12, 30).Draw(t, "rest")
		checkAddress(t, append(binary.NativeEndian.AppendUint16(nil, family), rest...))
	})
}

func FuzzAddress(f *testing.F) {
	f.Add(encodeAddress(netip.MustParseAddrPort("203.0.113.7:443")))
	f.Add(encodeAddress(netip.MustParseAddrPort("[::ffff:203.0.113.7]:443")))
	f.Fuzz(func(t *testing.T, raw []byte) { checkAddress(t, raw) })
}
