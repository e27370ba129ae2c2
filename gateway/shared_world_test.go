package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/mtls/mtlstest"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const (
	platformAdminRole, platformUserRole = "openshell-admin", "openshell-user"

	asUser  = gatewayv1.WorkspaceRole_WORKSPACE_ROLE_USER
	asAdmin = gatewayv1.WorkspaceRole_WORKSPACE_ROLE_ADMIN
)

// newSharedWorld is a world whose gateway serves over TLS on loopback, to users with certificates from w.authority.
// The world's own clients are those of a platform admin named "operator". Config.Shared is set before adjust sees it.
func newSharedWorld(t *testing.T, adjust ...func(*Config)) *world {
	share := func(c *Config) {
		c.Shared = &Shared{Users: Users{AdminRole: platformAdminRole, UserRole: platformUserRole}}
	}
	return newWorld(t, append([]func(*Config){share}, adjust...)...)
}

// serveShared listens on the same port after a restart.
func (w *world) serveShared() (serve func(context.Context) error, operator *grpc.ClientConn) {
	if w.authority == nil {
		w.authority = mtlstest.NewAuthority(w.t)
	}
	files, shared := w.authority.Server("127.0.0.1"), w.config.Shared
	listener := must(net.Listen("tcp", cmp.Or(shared.SupervisorAddress, "127.0.0.1:0")))
	shared.SupervisorAddress, shared.SupervisorAuthority, shared.Users.ClientAuthority = listener.Addr().String(), files.Authority, files.Authority
	w.driver.do(func() { w.driver.authority = files.Authority })
	w.gateway = must(Open(w.ctx, w.config))
	config := &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(files.Certificate, files.Key))}, ClientAuth: tls.RequestClientCert}
	return func(ctx context.Context) error { return w.gateway.ServeTLS(ctx, listener, config) },
		dialTLS(shared.SupervisorAddress, w.authority.Person("operator", platformAdminRole))
}

// dialTLS shows a certificate if the files name one.
func dialTLS(address string, files mtls.Files, options ...grpc.DialOption) *grpc.ClientConn {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(files.Authority)))
	if files.Certificate != "" {
		config.Certificates = []tls.Certificate{must(tls.LoadX509KeyPair(files.Certificate, files.Key))}
	}
	return must(grpc.NewClient("passthrough:///"+address, append(options, grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithNoProxy())...))
}

// dialGateway connects as a supervisor would, to either kind of gateway.
func (d *scriptedDriver) dialGateway(address string) *grpc.ClientConn {
	if socket, local := strings.CutPrefix(address, "unix:"); local {
		return dial(socket)
	}
	var files mtls.Files
	d.do(func() { files.Authority = d.authority })
	return dialTLS(address, files)
}

// over returns a view of the world whose clients and helpers use another connection, which ends with the test.
func (w *world) over(conn *grpc.ClientConn) *world {
	w.t.Cleanup(func() { conn.Close() })
	view := *w
	view.use(conn)
	return &view
}

// as is the world of someone with a certificate, which has the user role unless others are given.
func (w *world) as(name string, roles ...string) *world {
	if len(roles) == 0 {
		roles = []string{platformUserRole}
	}
	return w.over(dialTLS(w.config.Shared.SupervisorAddress, w.authority.Person(name, roles...)))
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if b == "" {
		return nil, nil
	}
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }

// bearing is the world of someone with a token and no certificate or, for "", with nothing.
func (w *world) bearing(secret string) *world {
	shared := w.config.Shared
	return w.over(dialTLS(shared.SupervisorAddress, mtls.Files{Authority: shared.SupervisorAuthority}, grpc.WithPerRPCCredentials(bearer(secret))))
}

func (w *world) workspaces() gatewayv1.WorkspaceServiceClient {
	return gatewayv1.NewWorkspaceServiceClient(w.conn)
}

// workspace creates one, and returns its resource name.
func (w *world) workspace(name string) string {
	return must(w.workspaces().CreateWorkspace(w.ctx, &gatewayv1.CreateWorkspaceRequest{WorkspaceId: name})).GetName()
}

// member adds someone to a workspace, given by its resource name, and returns their world.
func (w *world) member(workspace, name string, role gatewayv1.WorkspaceRole) *world {
	must(w.workspaces().AddMember(w.ctx, &gatewayv1.AddMemberRequest{Parent: workspace, Subject: name, Role: role}))
	return w.as(name)
}
