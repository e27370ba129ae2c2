package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/idle"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/replicas"
	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// unwatchedFor spares a short unary call the cost of being watched for a revocation.
const unwatchedFor = time.Second

var sessionMethods = "/" + sessionv1.SessionService_ServiceDesc.ServiceName + "/"

// rim is what every call passes: authorisation on the way in, and status codes on the way out.
type rim struct {
	door    *authz.Door
	idle    *idle.Tracker
	logger  *slog.Logger
	journal *journal.Journal
	// serving ends when the gateway starts to go down, and takes every call with it.
	serving context.Context
	// replica is nil unless supervisors have other replicas to go to.
	replica *replicas.Member
}

func (r *rim) options() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.Creds(authz.PeerCredentials()),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
			err = r.pass(ctx, info.FullMethod, func(c *admittedCall) error {
				ctx, err := c.authorize(request, unwatchedFor)
				if err == nil {
					reply, err = handler(ctx, request)
				}
				return err
			})
			return reply, err
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			return r.pass(stream.Context(), info.FullMethod, func(c *admittedCall) error {
				if !authz.NeedsRequest(info.FullMethod) {
					if _, err := c.authorize(nil, 0); err != nil {
						return err
					}
				}
				// A handler may take the end of its context for a client that has had enough.
				return cmp.Or(handler(service, admittedStream{stream, c}), c.refusal())
			})
		}),
		// This sends unknown methods through the table too.
		grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return errors.New("a method has a row and no handler") }),
	}
}

func (r *rim) pass(call context.Context, method string, handle func(*admittedCall) error) error {
	defer r.idle.Hold()()
	ctx, end := context.WithCancelCause(call)
	defer end(nil)
	defer context.AfterFunc(r.serving, func() { end(nil) })()
	term := r.termOf(method)
	if term.Err() != nil {
		return cutOff(call)
	}
	defer context.AfterFunc(term, func() { end(nil) })()
	ctx, err := r.door.Admit(ctx, method)
	if err == nil {
		err = r.serve(&admittedCall{door: r.door, method: method, ctx: ctx, end: end}, handle)
	} else if reason := fault.Refusal(err); reason != "" {
		r.journal.NoteRefusal(ctx, err.Error(), &auditv1.Access{Login: fault.Unauthenticated.Is(err), Method: method, Reason: reason})
	}
	if err != nil && r.serving.Err() != nil {
		err = fault.ServiceFailed.New("the gateway is stopping; sandboxes keep running, so try again")
	} else if err != nil && term.Err() != nil {
		return cutOff(call)
	}
	shown, unexpected := fault.Status(call, err)
	if unexpected {
		r.logger.Error("a call failed", "method", method, "error", err)
	}
	return shown.Err()
}

// termOf bounds a supervisor's calls by this replica's term. One that has lost the database hears of
// no change of policy, and must not keep supervisors from those that do. An open relay needs no database.
func (r *rim) termOf(method string) context.Context {
	if r.replica == nil || !strings.HasPrefix(method, sessionMethods) || method == sessionv1.SessionService_RelayExec_FullMethodName {
		return context.Background()
	}
	return r.replica.Term()
}

func cutOff(call context.Context) error {
	shown, _ := fault.Status(call, sqlstore.ErrUnavailable)
	return shown.Err()
}

func (r *rim) serve(c *admittedCall, handle func(*admittedCall) error) error {
	caller := authz.Caller(c.ctx)
	if caller.Subject != "" {
		r.journal.NoteLogin(c.ctx, caller.Subject, c.method)
	}
	err := handle(c)
	if err != nil {
		err = cmp.Or(c.refusal(), err)
	}
	// The message stays out: it may quote the request. A supervisor whose run is over was let in, and did nothing wrong.
	if reason := fault.Refusal(err); reason != "" && (caller.Subject != "" || !fault.Unauthenticated.Is(err)) {
		r.journal.NoteRefusal(c.ctx, "", &auditv1.Access{Subject: cmp.Or(caller.Subject, "sandbox:"+caller.SandboxName), Method: c.method, Reason: reason})
	}
	return err
}

// admittedCall has a known caller, who may yet be refused: for the request, or by a revocation.
type admittedCall struct {
	door       *authz.Door
	method     string
	ctx        context.Context
	end        context.CancelCauseFunc
	authorized atomic.Bool

	mu      sync.Mutex
	refused error
}

// authorize returns the handler's context, and after a delay starts to watch the caller's access.
func (c *admittedCall) authorize(request any, delay time.Duration) (context.Context, error) {
	ctx, err := c.door.Authorize(c.ctx, c.method, request)
	if err != nil {
		c.refuse(err)
		return nil, err
	}
	c.authorized.Store(true)
	if authz.Caller(ctx).Subject != "" {
		watch := time.AfterFunc(delay, func() {
			if err := c.door.Watch(ctx); err != nil {
				c.refuse(err)
			}
		})
		context.AfterFunc(ctx, func() { watch.Stop() })
	}
	return ctx, nil
}

func (c *admittedCall) refuse(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refused = cmp.Or(c.refused, err)
	c.end(err)
}

func (c *admittedCall) refusal() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refused
}

// admittedStream passes no message before the first is authorised, and none after a refusal.
type admittedStream struct {
	grpc.ServerStream
	call *admittedCall
}

func (s admittedStream) Context() context.Context { return s.call.ctx }

func (s admittedStream) RecvMsg(message any) error {
	if err := cmp.Or(s.ServerStream.RecvMsg(message), s.call.refusal()); err != nil || s.call.authorized.Load() {
		return err
	}
	_, err := s.call.authorize(message, 0)
	return err
}

func (s admittedStream) SendMsg(message any) error {
	if err := s.call.refusal(); err != nil {
		return err
	}
	if !s.call.authorized.Load() {
		return errors.New("a handler answered before it had read its request")
	}
	return s.ServerStream.SendMsg(message)
}
