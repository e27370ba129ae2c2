package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// The things that an engine holds for a sandbox. Each has a name that follows from the uid.
const (
	workloadPart   = "workload"
	supervisorPart = "supervisor"
	channelPart    = "channel"
	homePart       = "home"
)

// Every part bears these labels.
const (
	// ownerLabel holds the driver's state folder, so that drivers which share an engine leave each other alone.
	ownerLabel = "openshell.owner"
	uidLabel   = "openshell.sandbox.uid"
	nameLabel  = "openshell.sandbox.name"
)

// settlePoll is how often the engine is asked again while it is busy with the same container.
const settlePoll = 10 * time.Millisecond

func (s *sandbox) name(part string) string { return "openshell-" + s.uid + "-" + part }

func (d *Driver) labels(uid, name string) map[string]string {
	return map[string]string{ownerLabel: d.StateDir, uidLabel: uid, nameLabel: name}
}

func (d *Driver) ours() client.Filters {
	return client.Filters{}.Add("label", ownerLabel+"="+d.StateDir)
}

func (s *sandbox) removeParts(ctx context.Context, c *connection) error {
	if err := together(
		func() error { return c.removeContainer(ctx, s.name(workloadPart)) },
		func() error { return c.removeContainer(ctx, s.name(supervisorPart)) },
	); err != nil {
		return err
	}
	for _, part := range []string{channelPart, homePart} {
		if _, err := c.VolumeRemove(ctx, s.name(part), client.VolumeRemoveOptions{}); err != nil && !errdefs.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// inspect returns nil for a container that does not exist.
func (c *connection) inspect(ctx context.Context, name string) (*container.InspectResponse, error) {
	answer, err := c.ContainerInspect(ctx, name, client.ContainerInspectOptions{})
	switch found := &answer.Container; {
	case errdefs.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	case found.State == nil || found.Config == nil || found.HostConfig == nil:
		return nil, fmt.Errorf("%s gives no full account of the container %s", c.title, name)
	default:
		return found, nil
	}
}

// isAlive counts a paused container, which Podman does not call running.
func isAlive(found *container.InspectResponse) bool {
	return found != nil && (found.State.Running || found.State.Paused)
}

// kill returns once the container has no process.
func (c *connection) kill(ctx context.Context, name string) error {
	return c.insist(ctx, name, isAlive, func() error {
		_, err := c.ContainerKill(ctx, name, client.ContainerKillOptions{Signal: "KILL"})
		return err
	})
}

// removeContainer takes the volumes that the image declared with it, and leaves those with a name.
func (c *connection) removeContainer(ctx context.Context, name string) error {
	return c.insist(ctx, name, func(found *container.InspectResponse) bool { return found != nil }, func() error {
		_, err := c.ContainerRemove(ctx, name, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		return err
	})
}

// maxRefusals, with the growing waits between them, gives the engine about five seconds.
const maxRefusals = 32

// insist repeats a request for as long as it is needed. An engine refuses one while the
// container is ending or being removed by itself, and each engine in other words.
func (c *connection) insist(ctx context.Context, name string, needed func(*container.InspectResponse) bool, request func() error) error {
	for refusals := 1; ; refusals++ {
		refusal := request()
		if errdefs.IsNotFound(refusal) {
			return nil
		}
		if found, err := c.inspect(ctx, name); err != nil || !needed(found) {
			return err
		}
		if refusal != nil && refusals >= maxRefusals {
			return refusal
		}
		time.Sleep(time.Duration(min(refusals, maxRefusals)) * settlePoll)
	}
}
