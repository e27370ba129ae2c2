package patient

import (
	"context"
	"errors"
	"io"
	"path"
	"reflect"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

// Wrap makes all of a client's calls patient, including those that the SDK makes for it.
func (w *Waiter) Wrap(c *openshell.Client) {
	c.Gateway = gatewayv1.NewGatewayServiceClient(conn{w, c.Gateway})
	c.Sandboxes = gatewayv1.NewSandboxServiceClient(conn{w, c.Sandboxes})
	c.Policies = gatewayv1.NewPolicyServiceClient(conn{w, c.Policies})
	c.Settings = gatewayv1.NewSettingsServiceClient(conn{w, c.Settings})
	c.Profiles = gatewayv1.NewProfileServiceClient(conn{w, c.Profiles})
	c.Providers = gatewayv1.NewProviderServiceClient(conn{w, c.Providers})
	c.Proposals = gatewayv1.NewProposalServiceClient(conn{w, c.Proposals})
	c.Trail = gatewayv1.NewTrailServiceClient(conn{w, c.Trail})
	c.Workspaces = gatewayv1.NewWorkspaceServiceClient(conn{w, c.Workspaces})
	c.Tokens = gatewayv1.NewTokenServiceClient(conn{w, c.Tokens})
	c.Quotas = gatewayv1.NewQuotaServiceClient(conn{w, c.Quotas})
}

// conn hands each call to the method of that name in a generated client. The SDK takes no interceptor.
type conn struct {
	*Waiter
	service any
}

func (c conn) call(method string, args ...any) (any, error) {
	in := make([]reflect.Value, len(args))
	for i, arg := range args {
		in[i] = reflect.ValueOf(arg)
	}
	out := reflect.ValueOf(c.service).MethodByName(path.Base(method)).CallSlice(in)
	err, _ := out[1].Interface().(error)
	return out[0].Interface(), err
}

func (c conn) Invoke(ctx context.Context, method string, request, reply any, opts ...grpc.CallOption) error {
	return c.repeat(ctx, func() error {
		answer, err := c.call(method, ctx, request, opts)
		if err == nil {
			proto.Merge(reply.(proto.Message), answer.(proto.Message))
		}
		return err
	})
}

func (c conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	s := &stream{waiter: c.Waiter, ctx: ctx, sends: desc.ClientStreams}
	s.open = func(args ...any) error {
		opened, err := c.call(method, append(append([]any{ctx}, args...), opts)...)
		if err != nil {
			c.failure.Store(&err)
			return err
		}
		s.ClientStream = opened.(grpc.ClientStream)
		return nil
	}
	if s.sends {
		return s, s.open()
	}
	return s, nil // it opens with its request
}

// stream is opened again if a refusal is the answer to its first message.
// Until that answer has come, only one goroutine may use it.
type stream struct {
	grpc.ClientStream
	waiter *Waiter
	ctx    context.Context
	open   func(request ...any) error
	// sends means that the client may send more than a request.
	sends bool
	first any
	// settled means that more has happened than opening it again would repeat.
	settled bool
}

func (s *stream) SendMsg(message any) error {
	if s.first == nil && !s.settled {
		if s.first = message; !s.sends {
			return s.open(message)
		}
	} else {
		s.settle()
	}
	return s.ClientStream.SendMsg(message)
}

func (s *stream) CloseSend() error {
	if !s.sends {
		return nil // opening has done that
	}
	s.settle()
	return s.ClientStream.CloseSend()
}

func (s *stream) RecvMsg(message any) error {
	if s.settled || s.first == nil {
		return s.ClientStream.RecvMsg(message)
	}
	s.settle()
	refused := false
	return s.waiter.repeat(s.ctx, func() error {
		if refused {
			if err := s.reopen(); err != nil {
				return err
			}
		}
		refused = true
		return s.ClientStream.RecvMsg(message)
	})
}

// settle writes only once, since sender and receiver may run at once from then on.
func (s *stream) settle() {
	if !s.settled {
		s.settled = true
	}
}

func (s *stream) reopen() error {
	if !s.sends {
		return s.open(s.first)
	}
	err := s.open()
	if err == nil {
		err = s.ClientStream.SendMsg(s.first)
	}
	if errors.Is(err, io.EOF) { // receiving tells why
		return nil
	}
	return err
}
