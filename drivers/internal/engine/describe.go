package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"
)

const maxInfoBytes = 1 << 20

// describe asks an engine what it is and what it can enforce.
func (c *connection) describe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	version, err := c.ServerVersion(ctx, client.ServerVersionOptions{})
	if err != nil {
		return err
	}
	c.podman = slices.ContainsFunc(version.Components, func(part system.ComponentVersion) bool { return strings.HasPrefix(part.Name, "Podman") })
	if c.podman {
		c.title, err = "Podman "+version.Version, c.describePodman(ctx)
	} else {
		c.title, err = "Docker "+version.Version, c.describeDocker(ctx)
	}
	if c.rootless {
		c.title += " (rootless)"
	}
	bridge, _ := c.NetworkInspect(ctx, bridgeNetwork, client.NetworkInspectOptions{}) // An engine may have none.
	for _, subnet := range bridge.Network.IPAM.Config {
		if first := cmp.Or(subnet.Gateway, subnet.Subnet.Masked().Addr().Next()); first.Is4() {
			c.bridgeGateway = first
		}
	}
	return err
}

func (c *connection) describeDocker(ctx context.Context) error {
	answer, err := c.Info(ctx, client.InfoOptions{})
	info := answer.Info
	has := func(option string) bool {
		return slices.ContainsFunc(info.SecurityOptions, func(o string) bool { return strings.HasPrefix(o+",", "name="+option+",") })
	}
	c.rootless, c.remapped, c.selinux, c.dataDir = has("rootless"), has("userns"), has("selinux"), info.DockerRootDir
	if info.CgroupDriver != "none" {
		c.limitsCPU, c.limitsMemory, c.limitsProcesses = info.CPUCfsQuota, info.MemoryLimit, info.PidsLimit
	}
	return err
}

// describePodman uses Podman's own call. Docker's says neither that it is rootless, nor that it then ignores limits.
func (c *connection) describePodman(ctx context.Context) error {
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return c.Dialer()(ctx) }, DisableKeepAlives: true}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://podman/v4.0.0/libpod/info", nil)
	if err != nil {
		return err
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	var info struct {
		Host struct {
			CgroupVersion, CgroupManager string
			CgroupControllers            []string
			Security                     struct{ Rootless, SELinuxEnabled bool }
		}
		Store struct{ GraphRoot string }
	}
	if err := json.NewDecoder(io.LimitReader(reply.Body, maxInfoBytes)).Decode(&info); err != nil || reply.StatusCode != http.StatusOK {
		return fmt.Errorf("it does not describe itself (%s); Podman 4.3 or later is needed, and `podman info` must work", reply.Status)
	}
	host := info.Host
	c.rootless, c.selinux, c.dataDir = host.Security.Rootless, host.Security.SELinuxEnabled, info.Store.GraphRoot
	if !c.rootless || host.CgroupVersion == "v2" && host.CgroupManager == "systemd" {
		has := func(controller string) bool { return slices.Contains(host.CgroupControllers, controller) }
		c.limitsCPU, c.limitsMemory, c.limitsProcesses = has("cpu"), has("memory"), has("pids")
	}
	return nil
}
