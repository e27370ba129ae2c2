package openshell

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
)

// A TokenSource returns a bearer token. It is asked at the start of every call, also by several
// at once, so it should keep a token for as long as that is good. Its error fails the call
// with [ErrUnauthenticated], unless it matches [ErrUnavailable].
type TokenSource func(context.Context) (string, error)

// bearer is a token as gRPC credentials, which gRPC itself refuses to send without TLS.
type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }

// authorize asks the source itself, since gRPC would keep only the text of its error.
func (c *Client) authorize(ctx context.Context, opts []grpc.CallOption) ([]grpc.CallOption, error) {
	if c.token == nil {
		return opts, nil
	}
	token, err := c.token(ctx)
	if err == nil && (token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })) {
		err = errors.New("the token is empty, or holds a space or a character that is not ASCII")
	}
	code := codes.Unauthenticated
	switch {
	case err == nil:
		return append([]grpc.CallOption{grpc.PerRPCCredentials(bearer(token))}, opts...), nil
	case errors.Is(ctx.Err(), context.Canceled):
		code = codes.Canceled
	case ctx.Err() != nil:
		code = codes.DeadlineExceeded
	case errors.Is(err, ErrUnavailable):
		code = codes.Unavailable
	}
	return nil, &Error{Code: code, Message: err.Error(), cause: err}
}

func (c *Client) authorizeUnary(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	opts, err := c.authorize(ctx, opts)
	if err != nil {
		return err
	}
	return invoke(ctx, method, request, reply, conn, opts...)
}

func (c *Client) authorizeStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	opts, err := c.authorize(ctx, opts)
	if err != nil {
		return nil, err
	}
	return open(ctx, desc, conn, method, opts...)
}
