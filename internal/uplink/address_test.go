package uplink

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func joined(addresses []Address) string {
	var texts []string
	for _, address := range addresses {
		texts = append(texts, address.String())
	}
	return strings.Join(texts, " , ")
}

func TestAddressesSurvivePrinting(t *testing.T) {
	host := rapid.OneOf(rapid.StringMatching(`[a-t][a-z0-9.-]{0,20}`), rapid.Custom(func(t *rapid.T) string {
		return netip.AddrFrom16([16]byte{0xfd, 15: rapid.Byte().Draw(t, "last")}).String()
	}))
	address := rapid.Custom(func(t *rapid.T) Address { return Address{host.Draw(t, "host"), rapid.Uint16Min(1).Draw(t, "port")} })
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(address, 1, maxAddresses).Draw(t, "addresses")
		if got, err := ParseAddresses(joined(want)); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

func TestAddressesThatCannotBeDialledAreRefused(t *testing.T) {
	for _, list := range []string{
		"", "gateway", ":443", "gateway:0", "gateway:65536", "gateway:https", "https://gateway:443", "a:1,", "a b:1",
		"unix:1", "0.0.0.0:443", "[::]:443", "[fe80::1%eth0]:443", strings.Repeat("a:1,", maxAddresses) + "a:1",
	} {
		if got, err := ParseAddresses(list); err == nil {
			t.Errorf("%q gave %v", list, got)
		}
	}
}

func FuzzParseAddresses(f *testing.F) {
	f.Add("gateway.example.com:17670, [fd00::1]:443,10.0.0.1:1")
	f.Fuzz(func(t *testing.T, list string) {
		if first, err := ParseAddresses(list); err == nil {
			if again, err := ParseAddresses(joined(first)); err != nil || !slices.Equal(first, again) {
				t.Errorf("%v became %v, %v", first, again, err)
			}
		}
	})
}
