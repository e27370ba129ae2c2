package engine

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
)

// checkFence holds the engine's own account of a container, not yet started, against what was
// asked for. A plug-in, a proxy or a setting of the engine's can change a request, and
// `docker network connect` a stopped container. It returns what it saw.
func (c *connection) checkFence(found *container.InspectResponse, asked client.ContainerCreateOptions, volumes []string) ([]string, error) {
	host, wanted := found.HostConfig, asked.HostConfig
	var networks []string
	if found.NetworkSettings != nil {
		for name := range found.NetworkSettings.Networks {
			if name != "none" {
				networks = append(networks, name)
			}
		}
	}
	option := func(forms ...string) bool {
		return slices.ContainsFunc(host.SecurityOpt, func(o string) bool { return slices.Contains(forms, strings.Replace(o, ":", "=", 1)) })
	}
	// The runtime's own path differs between containers.
	foreign := slices.IndexFunc(found.Mounts, func(m container.MountPoint) bool {
		return !slices.Contains(volumes, path.Clean(m.Destination)) && wanted.Tmpfs[m.Destination] == "" && !slices.Contains(found.Config.Entrypoint, m.Destination) &&
			!slices.ContainsFunc(wanted.Mounts, func(w mount.Mount) bool { return w.Target == m.Destination && w.ReadOnly != m.RW })
	})
	var fault string
	switch {
	case !host.NetworkMode.IsNone() || len(networks) > 0:
		fault = "a network"
	case found.Config.User != asked.Config.User:
		fault = "the user " + found.Config.User
	case foreign >= 0:
		fault = "another mount than was asked for at " + found.Mounts[foreign].Destination
	case len(host.Devices) > 0:
		fault = "a device"
	// Podman lists the capabilities that it has dropped one by one.
	case host.Privileged || len(host.CapAdd) > 0 || len(host.CapDrop) == 0 || !c.podman && !slices.Contains(host.CapDrop, "ALL"):
		fault = "capabilities"
	case !option("no-new-privileges", "no-new-privileges=true"):
		fault = "a way to gain privileges"
	case option("seccomp=unconfined"):
		fault = "no seccomp profile"
	case host.PidMode.IsHost() || host.PidMode.IsContainer() || host.IpcMode.IsHost() || host.IpcMode.IsContainer():
		fault = "another's processes or shared memory"
	case host.Memory != wanted.Memory || host.CPUQuota != wanted.CPUQuota || wanted.PidsLimit != nil && (host.PidsLimit == nil || *host.PidsLimit != *wanted.PidsLimit):
		fault = "other limits than were asked for"
	}
	if fault != "" {
		return nil, fmt.Errorf("%s has given the container %s %s, so it was not started; undo that, or check the engine's settings and plug-ins", c.title, asked.Name, fault)
	}
	return []string{
		fmt.Sprintf("%s: network mode %s, and attached to no network", c.title, host.NetworkMode),
		fmt.Sprintf("%s: user %s, not privileged, no capability added, no-new-privileges", c.title, found.Config.User),
	}, nil
}
