package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// checkFence holds the engine's own account of a container, not yet started, against what was
// asked for. A plug-in, a proxy or a setting of the engine's can change a request, and
// `docker network connect` a stopped container. It returns what it saw.
func (c *connection) checkFence(found *container.InspectResponse, asked client.ContainerCreateOptions) ([]string, error) {
	host, wanted := found.HostConfig, asked.HostConfig
	var networks []string
	if found.NetworkSettings != nil {
		for name := range found.NetworkSettings.Networks {
			if name != "none" {
				networks = append(networks, name)
			}
		}
	}
	option := func(prefix string) bool {
		return slices.ContainsFunc(host.SecurityOpt, func(o string) bool { return strings.HasPrefix(o, prefix) })
	}
	var fault string
	switch {
	case !host.NetworkMode.IsNone() || len(networks) > 0:
		fault = "a network"
	case found.Config.User != asked.Config.User:
		fault = "the user " + found.Config.User
	case host.Privileged || len(host.CapAdd) > 0 || len(host.CapDrop) == 0:
		fault = "capabilities"
	case !option("no-new-privileges"):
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
