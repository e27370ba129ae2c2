package policy_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy"
)

func floorOf(t rapid.TB, cidrs string) *policy.Floor {
	t.Helper()
	floor, err := policy.ParseFloor(strings.Fields(cidrs))
	if err != nil {
		t.Fatal(err)
	}
	return floor
}

func breachesOf(floor *policy.Floor, e policy.Endpoint) []string {
	return floor.Breaches(&policy.Policy{Rules: map[string]policy.Rule{"r": {Endpoints: []policy.Endpoint{e}}}})
}

func TestFloorNamesWhatIsPlainlyBelowIt(t *testing.T) {
	for _, c := range []struct {
		open, host, allowed string
		breach              bool
	}{
		{"", "api.example.com", "1.1.1.0/24", false},
		{"", "10.0.0.1", "", true},
		{"", "100.64.0.1", "", true},
		{"", "[::ffff:10.0.0.1]", "", true},
		{"10.0.0.0/8", "64:ff9b::10.0.0.1", "", true},
		{"10.0.0.0/8", "10.0.0.1", "10.0.0.0/24", false},
		{"0.0.0.0/0", "169.254.7.7", "", true},
		{"", "Host.OpenShell.Internal", "", true},
		{"172.17.0.1/32", "host.openshell.internal", "", false},
		{"10.1.0.0/16", "*.example.com", "10.0.0.0/8", true},
		{"10.0.0.0/9 10.128.0.0/9", "", "10.0.0.0/7", false},
		{"10.0.0.0/8", "", "fd00:1::/64", true},
	} {
		e := policy.Endpoint{Host: c.host, AllowedIPs: strings.Fields(c.allowed)}
		if got := breachesOf(floorOf(t, c.open), e); (len(got) > 0) != c.breach || breachesOf(nil, e) != nil {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestARangeBreachesTheFloorIfAnyOfItsAddressesDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// 192.0.2.0/24 is internal, and 192.0.3.0/24 public.
		draw := rapid.Custom(func(t *rapid.T) netip.Prefix {
			addr := netip.AddrFrom4([4]byte{192, 0, rapid.ByteRange(2, 3).Draw(t, "net"), rapid.Byte().Draw(t, "host")})
			return netip.PrefixFrom(addr, rapid.IntRange(23, 32).Draw(t, "bits")).Masked()
		})
		floor, asked, want := &policy.Floor{Open: rapid.SliceOfN(draw, 0, 6).Draw(t, "open")}, draw.Draw(t, "asked"), false
		for addr := asked.Addr(); asked.Contains(addr); addr = addr.Next() {
			want = want || floor.Stops(addr)
		}
		if got := breachesOf(floor, policy.Endpoint{AllowedIPs: []string{asked.String()}}); (len(got) > 0) != want {
			t.Fatalf("got %q", got)
		}
	})
}

func FuzzFloor(f *testing.F) {
	f.Add("10.0.0.0/9", "10.0.0.0/8")
	f.Add("fd00::/8", "::ffff:10.0.0.0/104")
	f.Fuzz(func(t *testing.T, open, entry string) {
		floor, errFloor := policy.ParseFloor([]string{open})
		prefix, errEntry := policy.ParseAllowedIP(entry)
		if errFloor != nil || errEntry != nil {
			return
		}
		breaches := breachesOf(floor, policy.Endpoint{AllowedIPs: []string{entry}})
		if first := prefix.Addr(); policy.Classify(first) == policy.Internal && floor.Stops(first) && len(breaches) == 0 {
			t.Errorf("%s passes %s", entry, fmt.Sprint(floor.CIDRs()))
		}
	})
}
