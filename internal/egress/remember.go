package egress

import (
	"context"
	"net/netip"
	"sync"
	"time"
)

const (
	// rememberFor spares a burst of connections all lookups but its first. The resolver does
	// not tell how long an answer holds, so this outlasts only a TTL of zero.
	rememberFor        = time.Second
	maxRememberedNames = 256
)

// Remembering returns a lookup that repeats an answer for a moment, but never a failure.
// The addresses are still vetted for each connection.
func Remembering(lookup Lookup) Lookup {
	type answer struct {
		addrs []netip.Addr
		asked time.Time
	}
	var mu sync.Mutex
	answers := map[string]answer{}
	return func(ctx context.Context, host string) ([]netip.Addr, error) {
		mu.Lock()
		last, known := answers[host]
		mu.Unlock()
		now := time.Now()
		if known && now.Sub(last.asked) < rememberFor {
			return last.addrs, nil
		}
		addrs, err := lookup(ctx, host)
		if err == nil && len(addrs) <= maxAddresses {
			mu.Lock()
			defer mu.Unlock()
			if len(answers) >= maxRememberedNames {
				clear(answers)
			}
			answers[host] = answer{addrs, now}
		}
		return addrs, err
	}
}
