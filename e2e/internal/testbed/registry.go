package testbed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"

	"golang.org/x/crypto/bcrypt"
)

const registryConfig = `version: 0.1
storage: {filesystem: {rootdirectory: data}}
http: {addr: %q}
auth: {htpasswd: {realm: testbed, path: htpasswd}}
`

// Registry is a real image registry that speaks plain HTTP and demands a login.
type Registry struct {
	// Address is 127.0.0.1:PORT, the first part of an image's name.
	Address string

	scratch *scratch
	daemon  *daemon
}

// StartRegistry returns once the registry, which starts empty, takes connections.
func StartRegistry(user, password string) (*Registry, error) {
	scratch, err := newScratch()
	if err != nil {
		return nil, err
	}
	r := &Registry{scratch: scratch}
	if err := r.start(user, password); err != nil {
		return nil, errors.Join(fmt.Errorf("start registry: %w", err), r.Close())
	}
	return r, nil
}

func (r *Registry) start(user, password string) error {
	program, err := tool("usr/bin/docker-registry")
	if err != nil {
		return err
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	if err != nil {
		return err
	}
	// The registry cannot be handed a socket, so this only finds it a free port.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	r.Address = listener.Addr().String()
	dir := r.scratch.dir
	if err := errors.Join(listener.Close(),
		writeReadable(filepath.Join(dir, "htpasswd"), fmt.Sprintf("%s:%s\n", user, hash)),
		writeReadable(filepath.Join(dir, "config.yml"), fmt.Sprintf(registryConfig, r.Address)),
	); err != nil {
		return err
	}
	cmd := exec.Command(program, "serve", "config.yml")
	// It would read settings from REGISTRY_ variables.
	cmd.Dir, cmd.Env = dir, []string{}
	r.daemon, err = startDaemon(cmd, filepath.Join(dir, "registry.log"), func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.Address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return err
}

// Close stops the registry and removes its images.
func (r *Registry) Close() error {
	r.daemon.stop()
	return r.scratch.remove()
}
