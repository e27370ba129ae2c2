// Package keys holds a sandbox's real keys, and puts them in the place of
// placeholders in requests that may carry them. Values stay in memory, on a lease.
package keys

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
	"github.com/openshell/openshell/supervisor/internal/mask"
)

const (
	// maxRetired bounds the earlier values that are still masked: a server may remember one.
	maxRetired = 32
	// closeWait bounds how long a revocation waits for the exchanges that it ends.
	closeWait = 2 * time.Second
)

// secret cannot be printed or compared, even from inside another value.
type secret func() string

// Ring is safe for concurrent use. Its zero value holds no key.
type Ring struct {
	mu       sync.RWMutex
	keys     map[string]*key // by placeholder
	retired  []retiredKey
	leaseEnd time.Time
	lapse    *time.Timer

	usesMu sync.Mutex
	uses   map[*Use]struct{}
}

// key is immutable.
type key struct {
	provider string
	variable string
	reaches  []reach
	entry    string

	value   secret // nil until it is leased
	expires time.Time
	mask    *mask.Mask
}

type retiredKey struct {
	reaches []reach
	mask    *mask.Mask
}

// Configure says which keys there are and where they may go. It returns once the
// exchanges that used a key which is gone, or may no longer go there, have ended.
func (r *Ring) Configure(credentials []*sessionv1.Credential) {
	r.mu.Lock()
	next := make(map[string]*key, len(credentials))
	for _, c := range credentials {
		k := &key{provider: c.GetProvider(), variable: c.GetVariable(), reaches: compileReaches(c.GetReaches()), entry: c.GetEntry()}
		// A value that was entered for fewer places must not go on under the reach of its successor.
		if old := r.keys[c.GetPlaceholder()]; old != nil && old.entry == k.entry {
			k.value, k.expires, k.mask = old.value, old.expires, old.mask
		}
		next[c.GetPlaceholder()] = k
	}
	r.replace(next)
}

// Fill takes the values of a lease that was asked for at the given time.
func (r *Ring) Fill(lease *sessionv1.CredentialLease, asked time.Time) {
	r.mu.Lock()
	r.leaseEnd = asked.Add(lease.GetDuration().AsDuration())
	if r.lapse != nil {
		r.lapse.Stop()
	}
	r.lapse = time.AfterFunc(time.Until(r.leaseEnd), r.forgetIfLapsed)
	r.replace(r.withValues(lease.GetKeys()))
}

func (r *Ring) forgetIfLapsed() {
	r.mu.Lock()
	if time.Now().Before(r.leaseEnd) {
		r.mu.Unlock()
		return
	}
	r.replace(r.withValues(nil))
}

func (r *Ring) withValues(leased map[string]*sessionv1.LeasedKey) map[string]*key {
	next := make(map[string]*key, len(r.keys))
	for placeholder, old := range r.keys {
		k := &key{provider: old.provider, variable: old.variable, reaches: old.reaches, entry: old.entry}
		// A line break would let a value write headers of its own.
		if value := string(leased[placeholder].GetValue()); value != "" && leased[placeholder].GetEntry() == k.entry && !strings.ContainsAny(value, "\r\n\x00") {
			k.value, k.mask = func() string { return value }, old.mask
			if old.value == nil || old.value() != value {
				k.mask = mask.New(value)
			}
			if expiry := leased[placeholder].GetExpireTime(); expiry != nil {
				k.expires = expiry.AsTime()
			}
		}
		next[placeholder] = k
	}
	return next
}

// replace is called with mu held, and releases it.
func (r *Ring) replace(next map[string]*key) {
	for placeholder, old := range r.keys {
		if k := next[placeholder]; old.mask != nil && (k == nil || k.mask != old.mask) {
			r.retired = append(r.retired, retiredKey{old.reaches, old.mask})
		}
	}
	r.retired = slices.Delete(r.retired, 0, max(0, len(r.retired)-maxRetired))
	r.keys = next

	var ending []chan struct{}
	r.usesMu.Lock()
	for use := range r.uses {
		for placeholder := range use.placeholders {
			if k := next[placeholder]; k == nil || k.value == nil || !k.reachesTo(use.to) {
				use.cancel()
				ending = append(ending, use.ended)
			}
		}
	}
	r.usesMu.Unlock()
	r.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	for _, ended := range ending {
		select {
		case <-ended:
		case <-ctx.Done():
		}
	}
}

// AddEnv gives a new process its placeholders. A value that the user set stays.
func (r *Ring) AddEnv(env map[string]string) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for placeholder, k := range r.keys {
		if _, set := env[k.variable]; !set && !k.expired() {
			env[k.variable] = placeholder
		}
	}
}

func (k *key) expired() bool { return !k.expires.IsZero() && !time.Now().Before(k.expires) }

// Serves reports whether some key may go to the server, on any path.
func (r *Ring) Serves(server Server) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, k := range r.keys {
		if k.boundBy(func(b binding) bool { return b.serves(server) }) {
			return true
		}
	}
	return false
}

// Mask returns the mask for whatever comes from a server: it may repeat a key that
// an earlier request brought it.
func (r *Ring) Mask(server Server) *mask.Mask {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var masks []*mask.Mask
	for _, k := range r.keys {
		if knownTo(k.reaches, server) {
			masks = append(masks, k.mask)
		}
	}
	for _, k := range r.retired {
		if knownTo(k.reaches, server) {
			masks = append(masks, k.mask)
		}
	}
	return mask.Join(masks...)
}
