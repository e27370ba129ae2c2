// Package listen opens the socket of a service that runs apart from the gateway.
package listen

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/peer"
	"github.com/openshell/openshell/internal/unixsock"
)

// Listener lets in only authenticated callers.
type Listener struct {
	net.Listener
	// Address is in the form that [On] takes, with the port that was chosen.
	Address     string
	Credentials credentials.TransportCredentials
}

// On opens unix:PATH for this user outside any sandbox, or HOST:PORT for mutual TLS.
func On(address string, files mtls.Files) (*Listener, error) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		if files != (mtls.Files{}) {
			return nil, errors.New("a Unix socket has no TLS; drop the --tls flags, or listen on HOST:PORT")
		}
		return listenUnix(path)
	}
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("cannot listen on %q; give --listen unix:PATH or --listen HOST:PORT", address)
	}
	if !files.Complete() {
		return nil, errors.New("a service never listens unauthenticated; give --tls-cert, --tls-key and --tls-client-ca, or listen on unix:PATH")
	}
	config, err := files.Server()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return &Listener{listener, listener.Addr().String(), credentials.NewTLS(config)}, nil
}

func listenUnix(path string) (*Listener, error) {
	if path == "" {
		return nil, errors.New("unix: needs the path of a socket")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	lock, err := claim(path)
	if err != nil {
		return nil, err
	}
	listener, err := unixsock.Listen("unix", path)
	if err != nil {
		lock.Close()
		return nil, err
	}
	release := sync.OnceValue(func() error { return errors.Join(listener.Close(), os.Remove(path), lock.Close()) })
	return &Listener{ownerOnly{listener, release}, "unix:" + path, insecure.NewCredentials()}, nil
}

// claim clears the way for a socket, and keeps other services from it until the file is closed.
func claim(socket string) (*os.File, error) {
	dir := filepath.Dir(socket)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	var folder unix.Stat_t
	if err := unix.Stat(dir, &folder); err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	if int(folder.Uid) != os.Geteuid() || folder.Mode&0o077 != 0 {
		return nil, fmt.Errorf("%s must be yours alone; put the socket in a new folder, or `chmod 700` this one", dir)
	}
	if info, err := os.Lstat(socket); err == nil && info.Mode().Type() != fs.ModeSocket {
		return nil, fmt.Errorf("%s exists and is not a socket; give another path", socket)
	}
	lock, err := os.OpenFile(socket+".lock", os.O_CREATE|os.O_RDWR|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		lock.Close()
		return nil, fmt.Errorf("another service is listening on %s; stop it, or give another path", socket)
	}
	// With the lock held, any socket here is a dead service's.
	_ = os.Remove(socket)
	return lock, nil
}

type ownerOnly struct {
	net.Listener
	release func() error
}

func (l ownerOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || peer.CheckOwner(conn) == nil {
			return conn, err
		}
		conn.Close()
	}
}

func (l ownerOnly) Close() error { return l.release() }
