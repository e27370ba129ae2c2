package limits

import (
	"context"
	"math"
	"sync"

	"golang.org/x/time/rate"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
)

const (
	// burstSeconds of unused calls are saved up, since one command makes several.
	burstSeconds = 5
	// maxBuckets bounds the counts that are kept at once. One that is forgotten gets a new burst.
	maxBuckets = 16384
)

type rates struct {
	mu      sync.Mutex
	buckets map[string]*bucket
	// epoch grows when any quota changes. A bucket of an earlier one must read its rate again.
	epoch uint64
}

type bucket struct {
	epoch     uint64
	perSecond int64
	limiter   *rate.Limiter
}

// Allow counts one call by a workspace's member against its rate.
func (w *Warden) Allow(ctx context.Context, workspace string) error {
	return w.allow(ctx, workspace, workspace)
}

// AllowApart is [Warden.Allow] with a count of the account's own, which no other caller can use up.
func (w *Warden) AllowApart(ctx context.Context, workspace, account string) error {
	return w.allow(ctx, workspace, workspace+" "+account)
}

func (w *Warden) allow(ctx context.Context, workspace, key string) error {
	b, epoch := w.rates.find(key)
	if b == nil {
		err := w.config.DB.Read(ctx, func(tx store.Tx) error {
			quota, _, err := w.allowance(tx, workspace)
			if err == nil {
				b = w.rates.put(key, quota.GetCallsPerSecond(), epoch)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if b.perSecond > 0 && !b.limiter.Allow() {
		return fault.RateLimited.New("workspace %q may make %d call(s) a second; wait and try again, %s", workspace, b.perSecond, askForMore)
	}
	return nil
}

func (r *rates) find(key string) (current *bucket, epoch uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if b := r.buckets[key]; b != nil && b.epoch == r.epoch {
		current = b
	}
	return current, r.epoch
}

// put keeps the count if the rate is the same.
func (r *rates) put(key string, perSecond int64, epoch uint64) *bucket {
	r.mu.Lock()
	defer r.mu.Unlock()
	b, old := &bucket{epoch: epoch, perSecond: perSecond}, r.buckets[key]
	if old != nil && old.perSecond == perSecond {
		b.limiter = old.limiter
	} else {
		b.limiter = rate.NewLimiter(rate.Limit(perSecond), int(min(perSecond, math.MaxInt32/burstSeconds))*burstSeconds)
	}
	if old == nil {
		makeRoom(r.buckets, maxBuckets)
	}
	r.buckets[key] = b
	return b
}

func (r *rates) outdate() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.epoch++
}

func (w *Warden) followQuotas(ctx context.Context) {
	changed, stop := w.config.DB.Listen(store.QuotaTopic)
	defer stop()
	for {
		w.rates.outdate()
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
	}
}
