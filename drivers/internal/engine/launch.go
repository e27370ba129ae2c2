package engine

import (
	"context"
	"fmt"
	"strconv"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/openshell/openshell/internal/handover"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// launch starts the two containers side by side. The workload's starts only once the engine's
// own account of it shows a fence, and its runtime then checks from inside before it runs anything.
func (s *sandbox) launch(ctx context.Context, c *connection, b *blueprint, req *driverv1.StartSandboxRequest) error {
	// In memory, so that it is empty at each start; open to both containers' users.
	channel := client.VolumeCreateOptions{
		Name: s.name(channelPart), Labels: b.labels,
		DriverOpts: map[string]string{"type": "tmpfs", "device": "tmpfs", "o": "mode=1777,nosuid,nodev,noexec"},
	}
	if err := s.ensureVolume(ctx, c, channel); err != nil {
		return err
	}
	var workload, supervisor *container.InspectResponse
	if err := together(func() (err error) {
		if err = s.prepareWorkload(ctx, c, b, req.GetRuntime()); err == nil {
			// From here on, a successor can take over what runs.
			err = s.save()
		}
		if err == nil {
			workload, err = c.start(ctx, s.name(workloadPart))
		}
		return err
	}, func() (err error) {
		if err = s.prepareSupervisor(ctx, c, b, req.GetSupervisor()); err == nil {
			supervisor, err = c.start(ctx, s.name(supervisorPart))
		}
		return err
	}); err != nil {
		return err
	}
	return s.noteRunning(c, workload, supervisor)
}

func (s *sandbox) noteRunning(c *connection, workload, supervisor *container.InspectResponse) error {
	s.record.Stage, s.record.Details = running, map[string]string{
		"engine": c.title, "workload_container": s.name(workloadPart), "supervisor_container": s.name(supervisorPart),
		"runtime_pid": strconv.Itoa(workload.State.Pid), "supervisor_pid": strconv.Itoa(supervisor.State.Pid),
		"channel_socket": fmt.Sprintf("/proc/%d/root%s", supervisor.State.Pid, handover.ChannelSocket),
	}
	err := s.save()
	if err == nil {
		s.driver.feed.Publish(s.uid, s.instance())
	}
	return err
}

func (s *sandbox) ensureVolume(ctx context.Context, c *connection, options client.VolumeCreateOptions) error {
	if _, err := c.VolumeCreate(ctx, options); err != nil {
		return fmt.Errorf("make the volume %s: %w", options.Name, err)
	}
	return nil
}

func (c *connection) start(ctx context.Context, name string) (*container.InspectResponse, error) {
	if _, err := c.ContainerStart(ctx, name, client.ContainerStartOptions{}); err != nil {
		return nil, fmt.Errorf("start the container %s: %w", name, err)
	}
	started, err := c.inspect(ctx, name)
	if err == nil && started == nil {
		err = fmt.Errorf("the container %s was removed while it started", name)
	}
	return started, err
}

// create replaces a container of the same name, which only an interrupted start can have left.
func (c *connection) create(ctx context.Context, options client.ContainerCreateOptions) (id string, err error) {
	created, err := c.ContainerCreate(ctx, options)
	if err != nil {
		if leftover, _ := c.inspect(ctx, options.Name); leftover != nil && c.removeContainer(ctx, options.Name) == nil {
			created, err = c.ContainerCreate(ctx, options)
		}
	}
	if err != nil {
		return "", fmt.Errorf("create the container %s: %w", options.Name, err)
	}
	return created.ID, nil
}

// confined returns the settings that both containers start from.
func (c *connection) confined(name, imageID string, labels map[string]string) client.ContainerCreateOptions {
	options := client.ContainerCreateOptions{
		Name: name,
		Config: &container.Config{
			Image: imageID, Labels: labels, WorkingDir: "/",
			// An image's health check would be code that runs outside Landlock and our filter.
			Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		},
		HostConfig: &container.HostConfig{
			CapDrop: []string{"ALL"}, SecurityOpt: []string{"no-new-privileges"}, IpcMode: container.IPCModePrivate, Init: new(false),
			LogConfig: container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "1m"}},
		},
	}
	if c.selinux {
		// The alternative is to relabel the user's own files.
		options.HostConfig.SecurityOpt = append(options.HostConfig.SecurityOpt, "label=disable")
	}
	return options
}
