package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/idle"
	"github.com/openshell/openshell/gateway/internal/journal"
)

// rim is what every call passes: authorisation on the way in, and status codes on the way out.
type rim struct {
	door    *authz.Door
	idle    *idle.Tracker
	logger  *slog.Logger
	journal *journal.Journal
	// serving ends when the gateway starts to go down, and takes every call with it.
	serving context.Context
}

func (r *rim) options() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.Creds(authz.PeerCredentials()),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
			err = r.pass(ctx, info.FullMethod, func(ctx context.Context) error {
				reply, err = handler(ctx, request)
				return err
			})
			return reply, err
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			return r.pass(stream.Context(), info.FullMethod, func(ctx context.Context) error {
				return handler(service, admittedStream{stream, ctx})
			})
		}),
		// This sends unknown methods through the table too.
		grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return errors.New("a method has a row and no handler") }),
	}
}

func (r *rim) pass(call context.Context, method string, handle func(context.Context) error) error {
	defer r.idle.Hold()()
	ctx, cancel := context.WithCancel(call)
	defer cancel()
	defer context.AfterFunc(r.serving, cancel)()
	ctx, err := r.door.Admit(ctx, method)
	if err == nil {
		err = r.serve(ctx, method, handle)
	} else if reason := fault.Refusal(err); reason != "" {
		r.journal.NoteRefusal(ctx, err.Error(), &auditv1.Access{Login: fault.Unauthenticated.Is(err), Method: method, Reason: reason})
	}
	if err != nil && r.serving.Err() != nil {
		err = fault.ServiceFailed.New("the gateway is stopping; sandboxes keep running, so try again")
	}
	shown, unexpected := fault.Status(call, err)
	if unexpected {
		r.logger.Error("a call failed", "method", method, "error", err)
	}
	return shown.Err()
}

func (r *rim) serve(ctx context.Context, method string, handle func(context.Context) error) error {
	caller := authz.Caller(ctx)
	if caller.Subject != "" {
		r.journal.NoteLogin(ctx, caller.Subject, method)
	}
	err := handle(ctx)
	// The message stays out: it may quote the request. A supervisor whose run is over was let in, and did nothing wrong.
	if reason := fault.Refusal(err); reason != "" && !fault.Unauthenticated.Is(err) {
		r.journal.NoteRefusal(ctx, "", &auditv1.Access{Subject: cmp.Or(caller.Subject, "sandbox:"+caller.SandboxName), Method: method, Reason: reason})
	}
	return err
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }
