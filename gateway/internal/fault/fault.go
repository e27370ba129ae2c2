// Package fault holds the errors that the gateway shows to its callers. Any other error
// is internal: the caller learns only that it happened, and the log has the rest.
package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/sqlstore"
)

const (
	domain = "openshell"
	// maxMessageBytes keeps a status within the header limits of any gRPC client.
	maxMessageBytes = 4096
)

// Kind is a class of error. Its reason is part of the API, and never changes.
type Kind struct {
	code   codes.Code
	reason string
}

// The kinds of error. Unauthenticated makes a supervisor end its workload, so it is never
// used for a failure that may pass.
var (
	InvalidRequest   = Kind{codes.InvalidArgument, "INVALID_REQUEST"}
	InvalidPolicy    = Kind{codes.InvalidArgument, "INVALID_POLICY"}
	NoWorkspace      = Kind{codes.NotFound, "WORKSPACE_NOT_FOUND"}
	NoSandbox        = Kind{codes.NotFound, "SANDBOX_NOT_FOUND"}
	NoDriver         = Kind{codes.NotFound, "DRIVER_NOT_FOUND"}
	NoRevision       = Kind{codes.NotFound, "REVISION_NOT_FOUND"}
	NoProfile        = Kind{codes.NotFound, "PROFILE_NOT_FOUND"}
	NoProvider       = Kind{codes.NotFound, "PROVIDER_NOT_FOUND"}
	NoTemplate       = Kind{codes.NotFound, "TEMPLATE_NOT_FOUND"}
	TemplateExists   = Kind{codes.AlreadyExists, "TEMPLATE_EXISTS"}
	NoService        = Kind{codes.NotFound, "SERVICE_NOT_FOUND"}
	NoProposal       = Kind{codes.NotFound, "PROPOSAL_NOT_FOUND"}
	NotApprovable    = Kind{codes.FailedPrecondition, "PROPOSAL_NOT_APPROVABLE"}
	Superseded       = Kind{codes.FailedPrecondition, "PROPOSAL_SUPERSEDED"}
	AdvisorOff       = Kind{codes.FailedPrecondition, "ADVISOR_DISABLED"}
	ProfileExists    = Kind{codes.AlreadyExists, "PROFILE_EXISTS"}
	ProviderExists   = Kind{codes.AlreadyExists, "PROVIDER_EXISTS"}
	InUse            = Kind{codes.FailedPrecondition, "IN_USE"}
	SecretMissing    = Kind{codes.FailedPrecondition, "SECRET_MISSING"}
	StaleVersion     = Kind{codes.Aborted, "STALE_RESOURCE_VERSION"}
	StaleRevision    = Kind{codes.Aborted, "STALE_POLICY_REVISION"}
	NoRelay          = Kind{codes.NotFound, "RELAY_NOT_FOUND"}
	SandboxExists    = Kind{codes.AlreadyExists, "SANDBOX_EXISTS"}
	NotRunning       = Kind{codes.FailedPrecondition, "SANDBOX_NOT_RUNNING"}
	ManagedGlobally  = Kind{codes.FailedPrecondition, "MANAGED_GLOBALLY"}
	StoredPolicy     = Kind{codes.FailedPrecondition, "STORED_POLICY_INVALID"}
	NotConnected     = Kind{codes.Unavailable, "SUPERVISOR_NOT_CONNECTED"}
	ServiceFailed    = Kind{codes.Unavailable, "SERVICE_UNAVAILABLE"}
	SessionReplaced  = Kind{codes.Aborted, "SESSION_REPLACED"}
	InternalAddress  = Kind{codes.InvalidArgument, "INTERNAL_ADDRESS"}
	NotOnShared      = Kind{codes.InvalidArgument, "NOT_ON_SHARED_GATEWAY"}
	QuotaExceeded    = Kind{codes.ResourceExhausted, "QUOTA_EXCEEDED"}
	RateLimited      = Kind{codes.ResourceExhausted, "RATE_LIMITED"}
	TooManyProcesses = Kind{codes.ResourceExhausted, "TOO_MANY_EXECS"}
	Unauthenticated  = Kind{codes.Unauthenticated, "UNAUTHENTICATED"}
	MethodNotAllowed = Kind{codes.PermissionDenied, "METHOD_NOT_ALLOWED"}
	diskFull         = Kind{codes.ResourceExhausted, "DISK_FULL"}
	internal         = Kind{codes.Internal, "INTERNAL"}
)

// Error is an error whose message is meant for the caller.
type Error struct {
	kind    Kind
	message string
}

func (e *Error) Error() string { return e.message }

// New returns an error of this kind. The message names the cause and the remedy.
func (k Kind) New(format string, args ...any) error {
	return &Error{k, fmt.Sprintf(format, args...)}
}

// Is reports whether err is of this kind.
func (k Kind) Is(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.kind == k
}

// IsShown reports whether err is of any kind, and so meant for the caller.
func IsShown(err error) bool {
	_, shown := errors.AsType[*Error](err)
	return shown
}

// Refusal returns the reason of an error by which the gateway turned a request down, or "" for any other.
func Refusal(err error) string {
	e, ok := errors.AsType[*Error](err)
	if ok && slices.Contains([]codes.Code{codes.Unauthenticated, codes.PermissionDenied, codes.InvalidArgument, codes.FailedPrecondition}, e.kind.code) {
		return e.kind.reason
	}
	return ""
}

// Within says what an error is about, and keeps its kind.
func Within(subject string, err error) error {
	if e, ok := errors.AsType[*Error](err); ok {
		return &Error{e.kind, subject + ": " + e.message}
	}
	return err
}

// Passed hands on another part's refusal of the caller's request. Any other failure of that
// part becomes [ServiceFailed], so that its codes are never mistaken for the gateway's own.
func Passed(reason string, err error) error {
	switch failure := status.Convert(err); failure.Code() {
	case codes.OK:
		return nil
	case codes.InvalidArgument, codes.FailedPrecondition, codes.OutOfRange, codes.ResourceExhausted, codes.NotFound:
		return &Error{Kind{failure.Code(), reason}, failure.Message()}
	default:
		// gRPC wraps what our dialer said in words that help nobody.
		if _, cause, found := strings.Cut(failure.Message(), "Error while dialing: "); found {
			return &Error{ServiceFailed, strings.TrimSuffix(cause, `"`)}
		}
		return &Error{ServiceFailed, failure.Message()}
	}
}

// Status turns a handler's error into what the caller gets, and reports whether it was unexpected.
func Status(ctx context.Context, err error) (_ *status.Status, unexpected bool) {
	if err == nil {
		return nil, false
	}
	if ctx.Err() != nil {
		return status.FromContextError(ctx.Err()), false
	}
	e, expected := errors.AsType[*Error](err)
	switch {
	case errors.Is(err, sqlstore.ErrFull):
		e = &Error{diskFull, "the disk with the gateway's state is full, so nothing was changed; free some space there"}
	case errors.Is(err, sqlstore.ErrUnavailable):
		// The heartbeat has logged it, once.
		e, expected = &Error{ServiceFailed, "the gateway cannot reach its database; sandboxes keep running. Try again, and check first whether a change was made"}, true
	case errors.Is(err, sqlstore.ErrBadText):
		e, expected = &Error{InvalidRequest, "the request holds a NUL character, which cannot be stored; remove it"}, true
	case !expected:
		e = &Error{internal, "the gateway failed; its log has the cause"}
	}
	plain := status.New(e.kind.code, safetext.Clip(e.message, maxMessageBytes))
	if detailed, err := plain.WithDetails(&errdetails.ErrorInfo{Domain: domain, Reason: e.kind.reason}); err == nil {
		return detailed, !expected
	}
	return plain, !expected
}
