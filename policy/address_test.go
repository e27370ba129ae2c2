package policy_test

import (
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy"
)

func TestClassify(t *testing.T) {
	for want, addrs := range map[policy.Class]string{
		policy.AlwaysBlocked: `0.0.0.0 0.9.9.9 127.255.0.1 169.254.169.254 224.0.0.1 :: ::1 fe80::1 ff02::1 2606:4700::1%eth0
			100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 fd20:ce::254 fd00:100::100:200 64:ff9b:1::7f00:1`,
		policy.Internal: "10.0.0.1 172.31.0.1 192.168.0.1 100.100.100.199 198.19.0.1 203.0.113.9 255.255.255.255 fd12::9 fec0::1 2001::1 64:ff9b:1::808:808",
		policy.Public:   "1.1.1.1 172.32.0.1 100.128.0.1 169.255.0.1 2606:4700::1",
	} {
		for addr := range strings.FieldsSeq(addrs) {
			if got := policy.Classify(netip.MustParseAddr(addr)); got != want {
				t.Errorf("%s is %v, want %v", addr, got, want)
			}
		}
	}
	wantSame(t, policy.AlwaysBlocked, policy.Classify(netip.Addr{}))
}

func TestEmbeddedIPv4KeepsItsClass(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		head := rapid.SampledFrom([][2]byte{{0, 1}, {8, 8}, {10, 0}, {127, 0}, {169, 254}, {192, 168}}).Draw(t, "head")
		v4 := [4]byte{head[0], head[1], rapid.Byte().Draw(t, "c"), rapid.Byte().Draw(t, "d")}
		for prefix, at := range map[string]int{"::ffff:0:0": 12, "::ffff:0:0:0": 12, "::": 12, "64:ff9b::": 12, "2002::1": 2} {
			v6 := netip.MustParseAddr(prefix).As16()
			copy(v6[at:], v4[:])
			wantSame(t, policy.Classify(netip.AddrFrom4(v4)), policy.Classify(netip.AddrFrom16(v6)))
		}
	})
}

func TestParseAllowedIP(t *testing.T) {
	for entry, want := range map[string]string{
		"10.1.2.3/16": "10.1.0.0/16", "10.0.0.1": "10.0.0.1/32", "::ffff:10.0.0.0/104": "10.0.0.0/8", "100.64.0.0/10": "100.64.0.0/10",
		"0.0.0.0/0": "", "::/0": "", "169.0.0.0/8": "", "::ffff:127.0.0.0/104": "", "100.100.100.200": "", "fd12::1%eth0": "", "a.test": "",
	} {
		if got, err := policy.ParseAllowedIP(entry); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%s: got %v, %v; want %q", entry, got, err, want)
		}
	}
}

func TestNormalizeHost(t *testing.T) {
	for host, want := range map[string]string{
		"API.Example.COM.": "api.example.com", "_a.1.test": "_a.1.test", "[FD12:0::9]": "fd12::9", "::ffff:10.0.0.1": "10.0.0.1", "10.0.0.1.": "10.0.0.1",
		"": "", ".": "", "a.test..": "", "*.a.test": "", "0x7f.1": "", "2130706433": "", "127.1": "", "0177.0.0.1": "", "0X7F000001": "", "[10.0.0.1]": "",
		"fe80::1%eth0": "", "a.test\x00": "", "a b.test": "", "\u212a.test": "", "u@a.test": "", strings.Repeat("a", 64) + ".test": "",
	} {
		if got, err := policy.NormalizeHost(host); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v; want %q", host, got, err, want)
		}
	}
}
