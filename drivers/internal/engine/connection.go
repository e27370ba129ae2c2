package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/client"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/contract"
	"github.com/openshell/openshell/internal/enginesock"
)

const connectTimeout = 20 * time.Second

// startHints say how each engine is usually got going.
var startHints = map[string]string{
	enginesock.Docker: "start Docker, or set DOCKER_HOST and run `openshell gateway stop`",
	enginesock.Podman: "run `systemctl --user enable --now podman.socket`, or set CONTAINER_HOST and run `openshell gateway stop`",
}

// engine is found and asked about itself when it is first needed, and again after it has been away.
type engine struct {
	name string

	mu      sync.Mutex
	current *connection
}

// connection is an engine that has answered, and what it said of itself.
type connection struct {
	*client.Client
	address, title                      string
	podman, rootless, remapped, selinux bool
	// dataDir holds its images and containers.
	dataDir string
	// These say which limits it enforces.
	limitsCPU, limitsMemory, limitsProcesses bool
	// bridgeGateway is the host's address on the default bridge, if there is one.
	bridgeGateway netip.Addr
}

// mapsOwner reports whether a workload's ids can stand for the engine's owner.
func (c *connection) mapsOwner() bool { return c.podman && c.rootless }

func (e *engine) connect(ctx context.Context) (*connection, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.current != nil {
		return e.current, nil
	}
	// A socket of Podman's may have any name.
	address := enginesock.Find(e.name)
	if address == "" && e.name == enginesock.Podman {
		address = enginesock.Find(enginesock.Docker)
	}
	notFound := fmt.Errorf("no socket of %s was found; %s", e.name, startHints[e.name])
	if address == "" {
		return nil, notFound
	}
	if !strings.HasPrefix(address, "unix://") && !strings.HasPrefix(address, "tcp://") {
		return nil, fmt.Errorf("the address of %s is not unix://PATH or tcp://HOST:PORT, and the engine must be on this machine; %s", e.name, startHints[e.name])
	}
	api, err := client.New(client.WithTLSClientConfigFromEnv(), client.WithHost(address))
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, startHints[e.name])
	}
	c := &connection{Client: api, address: address}
	switch err = c.describe(ctx); {
	case errors.Is(err, fs.ErrPermission) || err != nil && strings.Contains(err.Error(), "permission denied"):
		err = fmt.Errorf("this user may not use %s; join the group that owns it and run `openshell gateway stop`, or use a rootless engine", address)
	case client.IsErrConnectionFailed(err):
		err = fmt.Errorf("%s does not answer at %s; %s", e.name, address, startHints[e.name])
	case err != nil:
		err = fmt.Errorf("%s at %s: %w", e.name, address, err)
	case e.name == enginesock.Podman && !c.podman:
		err = notFound
	}
	if err != nil {
		api.Close()
		return nil, err
	}
	e.current = c
	return c, nil
}

// disconnect has the next call start afresh, since the engine may come back as another.
func (e *engine) disconnect(c *connection) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.current == c {
		e.current = nil
	}
	c.Close()
}

// failure turns an error of the engine's into a status. The gateway repeats a call that is unavailable.
func (d *Driver) failure(err error) error {
	switch {
	case err == nil:
		return nil
	case d.ctx.Err() != nil:
		return contract.Refuse(codes.Unavailable, errors.New("the driver is shutting down"))
	case client.IsErrConnectionFailed(err):
		return contract.Refuse(codes.Unavailable, fmt.Errorf("%s does not answer; %s", d.name, startHints[d.name]))
	}
	return contract.Refuse(codes.FailedPrecondition, errors.New(inOwnWords(err)))
}

func inOwnWords(err error) string {
	return strings.ReplaceAll(err.Error(), "Error response from daemon: ", "")
}

// together runs independent requests at once.
func together(steps ...func() error) error {
	failures := make([]error, len(steps))
	var all sync.WaitGroup
	for i, step := range steps {
		all.Go(func() { failures[i] = step() })
	}
	all.Wait()
	return cmp.Or(failures...)
}
