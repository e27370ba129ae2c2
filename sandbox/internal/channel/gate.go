// Package channel is the runtime's end of its link to the supervisor: who may
// call ([Gate]), and the questions and news that go out ([Supervisor]).
package channel

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"log"
	"net"
	"sync"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/token"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
)

const (
	instanceHeader = "openshell-instance"
	// maxInstance bounds the instance secret.
	maxInstance = 256
)

// A Gate admits one supervisor process of one run of one sandbox.
type Gate struct {
	bootstrap *runtimev1.Bootstrap
	pin       sync.Once
	// pinned is closed once instance is set.
	pinned   chan struct{}
	instance [sha256.Size]byte
}

// NewGate returns a gate that has seen no supervisor yet.
func NewGate(bootstrap *runtimev1.Bootstrap) *Gate {
	return &Gate{bootstrap: bootstrap, pinned: make(chan struct{})}
}

// Admit checks the metadata of a call. The first one with a valid token pins its instance.
func (g *Gate) Admit(ctx context.Context) error {
	signed, _ := token.FromCall(ctx)
	subject, err := token.Verify(g.bootstrap.GetGatewayPublicKey(), token.Channel, signed)
	if err != nil {
		return status.Error(codes.Unauthenticated, err.Error())
	}
	if subject.SandboxUID != g.bootstrap.GetSandboxUid() || subject.Generation != g.bootstrap.GetGeneration() {
		return status.Error(codes.Unauthenticated, "the token is for another sandbox, or another run of this one")
	}
	secrets := metadata.ValueFromIncomingContext(ctx, instanceHeader)
	if len(secrets) != 1 || secrets[0] == "" || len(secrets[0]) > maxInstance {
		return status.Errorf(codes.Unauthenticated, "the call needs one %s entry of 1 to %d bytes", instanceHeader, maxInstance)
	}
	g.pin.Do(func() {
		g.instance = sha256.Sum256([]byte(secrets[0]))
		close(g.pinned)
	})
	if !g.isInstance([]byte(secrets[0])) {
		return status.Error(codes.PermissionDenied, "the sandbox belongs to another supervisor process; restart the sandbox")
	}
	return nil
}

// isInstance must be called only after the pinning. Comparing hashes hides the length too.
func (g *Gate) isInstance(secret []byte) bool {
	sum := sha256.Sum256(secret)
	return subtle.ConstantTimeCompare(sum[:], g.instance[:]) == 1
}

// OutsidersOnly wraps a Unix listener so that it turns away processes of the sandbox itself.
func OutsidersOnly(listener net.Listener) net.Listener { return outsiders{listener} }

type outsiders struct{ net.Listener }

func (l outsiders) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || isOutsider(conn) {
			return conn, err
		}
		log.Print("refused a connection from inside the sandbox")
		conn.Close()
	}
}

// isOutsider relies on the kernel giving 0 as the id of a process in no namespace that we see.
func isOutsider(conn net.Conn) (outside bool) {
	socket, isUnix := conn.(*net.UnixConn)
	if !isUnix {
		return false
	}
	raw, err := socket.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		outside = err == nil && peer.Pid == 0
	}) == nil && outside
}
