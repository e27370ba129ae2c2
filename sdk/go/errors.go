package openshell

import (
	"context"
	"errors"
	"io"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/client/sentinel"
)

// Targets for [errors.Is]. A call that its context ended matches that context's error.
var (
	ErrNotFound      = errors.New("not found")
	ErrAlreadyExists = errors.New("already exists")
	// ErrUnavailable means that the gateway or the sandbox is out of reach for now.
	ErrUnavailable = sentinel.ErrUnavailable
	// ErrUnauthenticated means that the caller's token or certificate is missing, expired or refused.
	ErrUnauthenticated = errors.New("unauthenticated")
	// ErrPermissionDenied means that the caller is known, but may not do this.
	ErrPermissionDenied = errors.New("permission denied")
	// ErrInvalidArgument means that the request is wrong as it stands, such as a policy that does not parse.
	ErrInvalidArgument = errors.New("invalid argument")
	// ErrFailedPrecondition means that the request does not fit the state of things, such as a command for a stopped sandbox.
	ErrFailedPrecondition = errors.New("failed precondition")

	// ErrQuotaExceeded means that the workspace has no room for it.
	ErrQuotaExceeded = errors.New("quota exceeded")
	// ErrRateLimited means that the workspace is over its calls per second. The call had no effect.
	ErrRateLimited = errors.New("rate limited")
	// ErrSuperseded means that a proposal with a new id, whose findings differ, has taken this one's place.
	ErrSuperseded = errors.New("superseded")
	// ErrNotApprovable means that nobody can approve the proposal as things are.
	ErrNotApprovable = errors.New("not approvable")
	// ErrStaleRevision means that the policy has changed since the revision that a change rests on.
	ErrStaleRevision = errors.New("stale revision")
	// ErrOutsideBoundary means that a change was not proved to be within a boundary. [Error.Reason] is OUTSIDE_BOUNDARY or BOUNDARY_UNDECIDED.
	ErrOutsideBoundary = errors.New("outside the boundary")

	// ErrConfiguration means that [Connect] cannot use the options, the variables or the registration.
	ErrConfiguration = errors.New("bad configuration")
	// ErrSandboxFailed means that a sandbox did not start, or ended without its main process doing so.
	ErrSandboxFailed = errors.New("sandbox failed")
	// ErrNotInForce means that a change is stored, but the sandbox could not take it up.
	ErrNotInForce = errors.New("not in force")
)

// The reasons of errors that no gateway sends.
const (
	reasonConfiguration = "CONFIGURATION"
	reasonSandboxFailed = "SANDBOX_FAILED"
	reasonNotInForce    = "NOT_IN_FORCE"
)

var sentinelsByReason = map[string]error{
	"QUOTA_EXCEEDED":          ErrQuotaExceeded,
	"RATE_LIMITED":            ErrRateLimited,
	"PROPOSAL_SUPERSEDED":     ErrSuperseded,
	"PROPOSAL_NOT_APPROVABLE": ErrNotApprovable,
	"STALE_POLICY_REVISION":   ErrStaleRevision,
	"OUTSIDE_BOUNDARY":        ErrOutsideBoundary,
	"BOUNDARY_UNDECIDED":      ErrOutsideBoundary,
	reasonConfiguration:       ErrConfiguration,
	reasonSandboxFailed:       ErrSandboxFailed,
	reasonNotInForce:          ErrNotInForce,
}

var sentinels = map[codes.Code]error{
	codes.NotFound:           ErrNotFound,
	codes.AlreadyExists:      ErrAlreadyExists,
	codes.Unavailable:        ErrUnavailable,
	codes.Unauthenticated:    ErrUnauthenticated,
	codes.PermissionDenied:   ErrPermissionDenied,
	codes.InvalidArgument:    ErrInvalidArgument,
	codes.FailedPrecondition: ErrFailedPrecondition,
	codes.Canceled:           context.Canceled,
	codes.DeadlineExceeded:   context.DeadlineExceeded,
}

// Error is a failed call.
type Error struct {
	Code codes.Code
	// Reason is a stable name for the cause. It is empty if the gateway gave none.
	Reason string
	// Message is for people. It may quote a workload, so escape it on display.
	Message string

	status *status.Status
	cause  error
}

func (e *Error) Error() string { return e.Message }

// Is matches the sentinel errors of the code and of the reason.
func (e *Error) Is(target error) bool {
	return target != nil && (sentinels[e.Code] == target || sentinelsByReason[e.Reason] == target)
}

// Unwrap returns the error of the dialer or the [TokenSource], if that is why the call failed.
func (e *Error) Unwrap() error { return e.cause }

// GRPCStatus returns the status as it arrived, with all its details.
func (e *Error) GRPCStatus() *status.Status {
	if e.status == nil {
		return status.New(e.Code, e.Message)
	}
	return e.status
}

func reasonOf(err error) string {
	if failed, ok := errors.AsType[*Error](err); ok {
		return failed.Reason
	}
	return ""
}

func invalid(message string) error { return &Error{Code: codes.InvalidArgument, Message: message} }

func interrupted(ctx context.Context) error {
	return &Error{Code: status.FromContextError(ctx.Err()).Code(), Message: "the call was interrupted: " + ctx.Err().Error()}
}

// typed leaves nil and io.EOF, which are no statuses, as they are.
func (c *Client) typed(err error) error {
	if own, ok := errors.AsType[*Error](err); ok {
		return own
	}
	st, ok := status.FromError(err)
	if err == nil || !ok {
		return err
	}
	e := &Error{Code: st.Code(), Message: st.Message(), status: st}
	for _, detail := range st.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			e.Reason = info.GetReason()
			return e
		}
	}
	// With no ErrorInfo the text is gRPC's own, which helps nobody.
	switch e.Code {
	case codes.Unavailable:
		e.Message = "the connection to the gateway or the sandbox was lost"
		if last := c.dialError.Load(); last != nil && *last != nil {
			e.cause = *last
			e.Message = "cannot reach the gateway: " + e.cause.Error()
		} else if cause, ok := connectionFailure(st.Message()); ok {
			e.Message = "cannot reach the gateway: " + cause
		}
	case codes.DeadlineExceeded:
		e.Message = "the gateway did not answer in time"
	case codes.Canceled:
		e.Message = "the call was interrupted"
	case codes.Unimplemented:
		e.Message = "the gateway does not know this call, so it may be of an older version (" + st.Message() + ")"
	}
	return e
}

func (c *Client) typeUnaryErrors(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	return c.typed(invoke(ctx, method, request, reply, conn, opts...))
}

func (c *Client) typeStreamErrors(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, opts...)
	if err != nil {
		return nil, c.typed(err)
	}
	return typedStream{stream, c}, nil
}

type typedStream struct {
	grpc.ClientStream
	client *Client
}

func (s typedStream) SendMsg(m any) error { return s.client.typed(s.ClientStream.SendMsg(m)) }
func (s typedStream) RecvMsg(m any) error { return s.client.typed(s.ClientStream.RecvMsg(m)) }

// cutShort is for streams whose clean end comes too early to be a success.
func cutShort(err error, message string) error {
	if errors.Is(err, io.EOF) {
		return &Error{Code: codes.Unavailable, Message: message}
	}
	return err
}
