package classes

import (
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy"
)

// Package policy does not export its ranges, so they are read from its source.
func TestLandmarksHaveEveryRangeOfTheClassifier(t *testing.T) {
	source, err := os.ReadFile("../../../policy/address.go")
	ranges := regexp.MustCompile(`"([0-9a-f:.]+/\d+)"`).FindAllSubmatch(source, -1)
	if len(ranges) == 0 {
		t.Fatalf("found no ranges: %v", err)
	}
	for _, match := range ranges {
		if !slices.Contains(strings.Fields(landmarks+" "+carriers), string(match[1])) {
			t.Errorf("add %s to the landmarks", match[1])
		}
	}
}

func TestEveryAddressHasAClass(t *testing.T) {
	nearAnEdge := rapid.Custom(func(t *rapid.T) netip.Addr {
		bytes := rapid.SampledFrom(fixedEdges()).Filter(netip.Addr.IsValid).Draw(t, "edge").AsSlice()
		bytes[rapid.IntRange(0, len(bytes)-1).Draw(t, "at")] += rapid.Byte().Draw(t, "by")
		addr, _ := netip.AddrFromSlice(bytes)
		return addr.Unmap()
	})
	rapid.Check(t, func(t *rapid.T) {
		addrs, lists := rapid.SliceOfN(nearAnEdge, 1, 6).Draw(t, "addresses"), make([][]netip.Prefix, 2)
		for i, addr := range addrs {
			around, _ := addr.Prefix(rapid.IntRange(1, addr.BitLen()).Draw(t, "bits"))
			lists[i%2] = append(lists[i%2], around)
		}
		members := Addresses(lists...)
		for _, addr := range append(addrs, rapid.SliceOfN(nearAnEdge, 30, 30).Draw(t, "others")...) {
			alike := func(m netip.Addr) bool {
				return policy.Classify(m) == policy.Classify(addr) && Holds(lists[0], m) == Holds(lists[0], addr) && Holds(lists[1], m) == Holds(lists[1], addr)
			}
			if slices.ContainsFunc(members, alike) == (policy.Classify(addr) == policy.AlwaysBlocked) {
				t.Fatalf("%s under %v has the wrong place among %v", addr, lists, members)
			}
		}
	})
}
