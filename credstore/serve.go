package credstore

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"

	"github.com/openshell/openshell/internal/peer"
	"github.com/openshell/openshell/internal/unixsock"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
)

// Serve runs the store apart from the gateway until ctx ends, with its files and its
// socket in dir. It serves only this user, outside any sandbox.
func Serve(ctx context.Context, dir string, getenv func(string) string, listening func(socket string)) error {
	service, err := New(dir, getenv)
	if err != nil {
		return err
	}
	defer service.Close()
	folder, err := claim(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	// With the lock held, any socket here is a dead store's.
	socket := filepath.Join(dir, "credstore.sock")
	_ = os.Remove(socket)
	listener, err := unixsock.Listen("unix", socket)
	if err != nil {
		return err
	}
	defer os.Remove(socket)
	server := grpc.NewServer(grpc.MaxRecvMsgSize(2*maxValueBytes), grpc.WaitForHandlers(true))
	credstorev1.RegisterCredentialStoreServiceServer(server, service)
	defer context.AfterFunc(ctx, server.GracefulStop)()
	listening(socket)
	return server.Serve(ownerOnly{listener})
}

// claim locks the folder until it is closed. It does not change the mode of one that may hold other things.
func claim(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	var info unix.Stat_t
	switch err = unix.Fstat(int(folder.Fd()), &info); {
	case err != nil:
	case int(info.Uid) != os.Geteuid() || info.Mode&0o077 != 0:
		err = fmt.Errorf("%s must be yours alone; give a new folder, or `chmod 700` this one", dir)
	case unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil:
		err = fmt.Errorf("another credential store is using %s; stop it, or give another folder", dir)
	default:
		return folder, nil
	}
	folder.Close()
	return nil, err
}

type ownerOnly struct{ net.Listener }

func (l ownerOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || peer.CheckOwner(conn) == nil {
			return conn, err
		}
		conn.Close()
	}
}
