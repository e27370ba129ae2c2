package gateway

import (
	"context"
	"errors"
	"log/slog"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/idle"
)

// rim is what every call passes: authorisation on the way in, and status codes on the way out.
type rim struct {
	door   authz.Door
	idle   *idle.Tracker
	logger *slog.Logger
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
		err = handle(ctx)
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

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }
