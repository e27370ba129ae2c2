package supervisor

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/safetext"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	// leaseTimeout bounds one request for keys. A policy waits behind it.
	leaseTimeout = 5 * time.Second
	leaseRetry   = time.Second
	// slowestLeaseRetry bounds how long a key stays away once its store is mended.
	slowestLeaseRetry = 30 * time.Second
	// renewals is how many times a lease is renewed in its life, so that one failure costs nothing.
	renewals = 3
)

// leasing keeps the key ring filled.
type leasing struct {
	// mu is held across each request, so that an older answer never overwrites a newer.
	mu      sync.Mutex
	wanted  bool
	failure string
	renewal *time.Timer
	// backoff is the last wait after a lease that lacked a key.
	backoff time.Duration

	env atomic.Pointer[map[string]string]
}

// configureKeys revokes what a config leaves out, fetches the rest, and says why it could not.
func (s *supervisor) configureKeys(config *sessionv1.Config) (failure string) {
	env := config.GetEnv()
	s.leasing.env.Store(&env)
	s.keys.Configure(config.GetCredentials())

	s.leasing.mu.Lock()
	defer s.leasing.mu.Unlock()
	s.leasing.wanted = len(config.GetCredentials()) > 0
	s.renewLease()
	return s.leasing.failure
}

// renewLease is called with leasing.mu held.
func (s *supervisor) renewLease() {
	l := &s.leasing
	if l.renewal != nil {
		l.renewal.Stop()
	}
	if !l.wanted {
		l.failure = ""
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaseTimeout)
	defer cancel()
	asked, before := time.Now(), l.failure
	lease, err := s.session.LeaseCredentials(ctx)
	if err == nil {
		s.keys.Fill(lease, asked)
	}
	if l.failure = safetext.Clip(cmp.Or(status.Convert(err).Message(), lease.GetError()), maxErrorBytes); l.failure != "" && before == "" {
		s.journal.Warn("credentials", "keys could not be fetched, and those held will lapse with their lease: "+l.failure)
	}
	l.renewal = time.AfterFunc(l.waitAfter(lease, err), func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		before := l.failure
		if s.renewLease(); l.failure != before {
			s.session.Update(func(status *sessionv1.Status) { status.CredentialsError = l.failure })
		}
	})
}

// waitAfter says when to ask again.
func (l *leasing) waitAfter(lease *sessionv1.CredentialLease, err error) time.Duration {
	renewal := lease.GetDuration().AsDuration() / renewals
	switch {
	case err != nil:
		// The keys held are running out.
		return leaseRetry
	case lease.GetError() == "":
		l.backoff = 0
		return renewal
	}
	// The missing key needs an operator, but the others must still be renewed in time.
	l.backoff = min(max(2*l.backoff, leaseRetry), slowestLeaseRetry)
	return min(l.backoff, renewal)
}

// PrepareCommand gives a new process the placeholders and settings of the providers attached now.
func (s *supervisor) PrepareCommand(command *processv1.Command) {
	env := map[string]string{}
	if settings := s.leasing.env.Load(); settings != nil {
		maps.Copy(env, *settings)
	}
	maps.Copy(env, command.GetEnv())
	s.keys.AddEnv(env)
	command.Env = env
}
