package journal

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/openshell/openshell/gateway/internal/store"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// Refusals beyond these are only counted, so that a caller cannot fill the log.
	refusalsPerSecond, refusalBurst = 5, 100
	// loginLasts is how long a user's further calls count as the same login.
	loginLasts = 15 * time.Minute
	// maxLogins bounds those that are remembered. One that is forgotten is recorded again.
	maxLogins = 10_000
)

type accessLimits struct {
	refusals *rate.Limiter

	mu         sync.Mutex
	unrecorded int64
	lastLogin  map[string]time.Time
}

// NoteLogin records that a user has called, unless they did so a short while ago.
func (j *Journal) NoteLogin(ctx context.Context, subject, method string) {
	j.access.mu.Lock()
	fresh := time.Since(j.access.lastLogin[subject]) > loginLasts
	if fresh {
		if j.access.lastLogin == nil || len(j.access.lastLogin) >= maxLogins {
			j.access.lastLogin = map[string]time.Time{}
		}
		j.access.lastLogin[subject] = time.Now()
	}
	j.access.mu.Unlock()
	if fresh {
		j.noteAccess(ctx, auditv1.Severity_SEVERITY_INFO, "", &auditv1.Access{Login: true, Subject: subject, Method: method})
	}
}

// NoteRefusal records a login or a call that was refused.
func (j *Journal) NoteRefusal(ctx context.Context, message string, access *auditv1.Access) {
	allowed := j.access.refusals.Allow()
	j.access.mu.Lock()
	if j.access.unrecorded++; allowed {
		access.Denied, access.Unrecorded, j.access.unrecorded = true, j.access.unrecorded-1, 0
	}
	j.access.mu.Unlock()
	if allowed {
		j.noteAccess(ctx, auditv1.Severity_SEVERITY_MEDIUM, message, access)
	}
}

// noteAccess does not fail the call: reading must work on a full disk too.
func (j *Journal) noteAccess(ctx context.Context, severity auditv1.Severity, message string, access *auditv1.Access) {
	event := &auditv1.Event{Severity: severity, Message: message, Detail: &auditv1.Event_Access{Access: access}}
	if j.db.Write(context.WithoutCancel(ctx), func(tx store.Tx) error { return j.add(tx, nil, event, maxAccessBytes) }) != nil {
		j.access.mu.Lock()
		defer j.access.mu.Unlock()
		j.access.unrecorded += 1 + access.GetUnrecorded()
	}
}
