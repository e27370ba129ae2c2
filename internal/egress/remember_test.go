package egress

import (
	"context"
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnAnswerIsRememberedBrieflyAndAFailureNever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked := 0
		lookup := Remembering(func(_ context.Context, host string) ([]netip.Addr, error) {
			if asked++; host == "missing.example.com" {
				return nil, errors.New("no such host")
			}
			return []netip.Addr{netip.AddrFrom4([4]byte{203, 0, 113, byte(asked)})}, nil
		})
		want := func(host, address string) {
			t.Helper()
			if addrs, err := lookup(t.Context(), host); (err != nil) != (address == "") || err == nil && addrs[0].String() != address {
				t.Fatalf("%s gave %v and %v, want %q", host, addrs, err, address)
			}
		}
		want("a.example.com", "203.0.113.1")
		want("b.example.com", "203.0.113.2")
		time.Sleep(rememberFor - time.Nanosecond)
		want("a.example.com", "203.0.113.1")
		want("missing.example.com", "")
		want("missing.example.com", "")
		time.Sleep(time.Nanosecond)
		want("a.example.com", "203.0.113.5")
	})
}
