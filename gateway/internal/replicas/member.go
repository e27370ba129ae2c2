// Package replicas makes a gateway one of several that share a PostgreSQL database.
//
// Each counts up a heartbeat. One whose count stands still for a lease, as seen by another that
// has been reaching the database all that time, is removed, and with it its claims, sessions and
// locks. So no clocks are compared, and an outage of the database removes nobody.
package replicas

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"math"
	"sync"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/version"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const (
	defaultLease  = 10 * time.Second
	beatsPerLease = 5
	// leaveWait bounds the farewell. Without one, the others take over a lease later.
	leaveWait = 2 * time.Second
)

// Config is what a member needs.
type Config struct {
	DB *store.DB
	// Address is where the others reach this replica, and Credentials are for reaching them. One that is alone needs neither.
	Address     string
	Credentials credentials.TransportCredentials
	Lease       time.Duration
	Logger      *slog.Logger
}

// Member is this process's place among the replicas.
type Member struct {
	// ID is new at each start.
	ID string
	// Pace is the time between two beats.
	Pace time.Duration

	config  Config
	self    *gatewayv1.Replica
	peers   peers
	stop    func()
	running sync.WaitGroup

	mu sync.Mutex
	// term lasts while no other replica can have taken this one for dead.
	term    context.Context
	endTerm func()
	lapse   *time.Timer
	// begun is closed, and replaced, when a term begins.
	begun chan struct{}
}

// Join adds this process to the replicas.
func Join(ctx context.Context, config Config) (*Member, error) {
	config.Lease = cmp.Or(config.Lease, defaultLease)
	m := &Member{ID: rand.Text()[:12], Pace: config.Lease / beatsPerLease, config: config, begun: make(chan struct{})}
	m.self = &gatewayv1.Replica{Id: m.ID, Address: config.Address, Version: version.Current, StartTime: timestamppb.Now()}
	if _, err := m.beat(ctx); err != nil {
		return nil, err
	}
	ctx, m.stop = context.WithCancel(context.WithoutCancel(ctx))
	m.running.Go(func() { m.keepBeating(ctx) })
	return m, nil
}

// beat returns every replica's count.
func (m *Member) beat(ctx context.Context) (counts map[string]int64, err error) {
	sent, added := time.Now(), false
	err = m.config.DB.WriteUrgent(ctx, func(tx store.Tx) (err error) {
		if added, err = tx.Beat(m.self); err == nil {
			counts, err = tx.Beats()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	unbroken := m.lapse != nil && m.lapse.Stop() && !added
	if !unbroken {
		if m.endTerm != nil {
			m.endTerm()
		}
		m.term, m.endTerm = context.WithCancel(context.Background())
		close(m.begun)
		m.begun = make(chan struct{})
	}
	m.lapse = time.AfterFunc(m.config.Lease-time.Since(sent), m.endTerm)
	return counts, nil
}

// sighting is a count, and when it was first seen.
type sighting struct {
	beats int64
	since time.Time
}

func (m *Member) keepBeating(ctx context.Context) {
	var seen map[string]sighting
	for last, failing := time.Now(), false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(m.Pace):
		}
		counts, err := m.beat(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			m.config.Logger.Warn("cannot reach the database; sandboxes keep running as they are", "error", err)
		} else if err == nil && failing {
			m.config.Logger.Info("the database answers again")
		}
		// What kept this one from the database may have kept the others too.
		if failing = err != nil; failing || time.Since(last) > m.config.Lease/2 {
			seen = nil
		}
		if last = time.Now(); !failing {
			m.peers.keepOnly(counts)
			seen = m.removeSilent(ctx, counts, seen)
		}
	}
}

func (m *Member) removeSilent(ctx context.Context, counts map[string]int64, before map[string]sighting) map[string]sighting {
	seen := map[string]sighting{}
	for id, beats := range counts {
		last, known := before[id]
		switch {
		case !known || last.beats != beats:
			seen[id] = sighting{beats, time.Now()}
		case time.Since(last.since) < m.config.Lease:
			seen[id] = last
		default:
			// It waits for its turn to write, and the heartbeat must not. If it fails, the count is watched for another lease.
			m.running.Go(func() {
				if m.remove(ctx, id, beats) {
					m.config.Logger.Warn("a replica has fallen silent; its sandboxes go to the others", "replica", id)
				}
			})
		}
	}
	return seen
}

// remove takes its turn among writes, so none that has checked a claim commits after the claim is gone.
func (m *Member) remove(ctx context.Context, id string, beats int64) (removed bool) {
	ctx, cancel := context.WithTimeout(ctx, m.config.Lease)
	defer cancel()
	return m.config.DB.Write(ctx, func(tx store.Tx) (err error) {
		removed, err = tx.RemoveReplica(id, beats)
		return err
	}) == nil && removed
}

// Term returns a context that ends, or has ended, once the others may have taken this replica for dead.
func (m *Member) Term() context.Context {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.term
}

// InEachTerm calls work, one call at a time, for each stretch in which this replica is sure of its
// place. Work returns when its context ends, and InEachTerm when ctx does.
func (m *Member) InEachTerm(ctx context.Context, work func(term context.Context)) {
	for {
		m.mu.Lock()
		term, next := m.term, m.begun
		m.mu.Unlock()
		within, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(term, cancel)
		work(within)
		stop()
		cancel()
		select {
		case <-ctx.Done():
			return
		case <-next:
		}
	}
}

// Leave hands all that this replica holds to the others.
func (m *Member) Leave() {
	m.stop()
	m.running.Wait()
	m.lapse.Stop()
	m.endTerm()
	m.peers.keepOnly(nil)
	ctx, cancel := context.WithTimeout(context.Background(), leaveWait)
	defer cancel()
	m.remove(ctx, m.ID, math.MaxInt64)
}

// List describes the replicas.
func (m *Member) List(ctx context.Context) (all []*gatewayv1.Replica, err error) {
	err = m.config.DB.Read(ctx, func(tx store.Tx) (err error) {
		all, err = tx.Replicas()
		return err
	})
	for _, replica := range all {
		replica.Answering = replica.GetId() == m.ID
	}
	return all, err
}
