package engine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/drivers/internal/layout"
	"github.com/openshell/openshell/internal/handover"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// Paths in the supervisor's container.
const (
	supervisorPath = "/openshell-supervisor"
	ownFolder      = "/.openshell/own"
	gatewayFolder  = "/.openshell/gateway"
	rootsFolder    = "/.openshell/roots"
)

// prepareSupervisor creates the container of one generation's supervisor.
func (s *sandbox) prepareSupervisor(ctx context.Context, c *connection, b *blueprint, bootstrap *sessionv1.Bootstrap) error {
	d := s.driver
	bootstrap = proto.CloneOf(bootstrap)
	mounts := []mount.Mount{
		show(s.path(supervisorDir), ownFolder, true),
		{Type: mount.TypeVolume, Source: s.name(channelPart), Target: handover.SocketFolder, ReadOnly: true, VolumeOptions: &mount.VolumeOptions{NoCopy: true}},
	}
	// A gateway on a port has nothing to be shown.
	if socket, local := strings.CutPrefix(bootstrap.GetGatewayAddress(), "unix:"); local {
		bootstrap.GatewayAddress = "unix:" + path.Join(gatewayFolder, path.Base(socket))
		mounts = append(mounts, show(filepath.Dir(socket), gatewayFolder, false))
	}
	bootstrap.SpoolFolder = path.Join(ownFolder, spoolDir)
	bootstrap.ChannelSocket, bootstrap.HandoffSocket, bootstrap.RuntimeMayLag = handover.ChannelSocket, handover.HandoffSocket, true
	// On a named network we may be a container too, whose addresses are not the machine's.
	if address := c.hostAddress(d.supervisorNetwork); address.IsValid() && !d.onNamedNetwork() {
		bootstrap.HostAddress = address.String()
	}
	// A file, which the supervisor removes, keeps the tokens out of the engine's records.
	encoded, err := proto.Marshal(bootstrap)
	if err := errors.Join(err, os.RemoveAll(s.path(supervisorDir)), os.MkdirAll(s.path(supervisorDir, spoolDir), 0o700),
		os.WriteFile(s.path(supervisorDir, bootstrapFile), encoded, 0o600)); err != nil {
		return err
	}

	options := c.confined(s.name(supervisorPart), "", b.labels)
	config, host := options.Config, options.HostConfig
	config.Entrypoint, config.Cmd = []string{supervisorPath}, []string{"--bootstrap", path.Join(ownFolder, bootstrapFile)}
	// It must be our user on the host, to open the gateway's socket and its folder.
	if config.User = fmt.Sprintf("%d:%d", os.Geteuid(), os.Getegid()); c.rootless {
		config.User = "0:0"
	}
	if c.remapped {
		host.UsernsMode = "host"
	}
	host.NetworkMode, host.ReadonlyRootfs = container.NetworkMode(d.supervisorNetwork), true
	config.Env, host.Mounts = shareRoots(d.SupervisorEnv)
	if d.onNamedNetwork() {
		if err := s.copyRoots(host.Mounts); err != nil {
			return err
		}
	}
	host.Mounts = append(host.Mounts, mounts...)
	// The image may have been pruned since it was last seen.
	for _, recheck := range []bool{false, true} {
		if config.Image, err = d.supervisorImage(ctx, c, recheck); err == nil {
			_, err = c.create(ctx, options)
		}
		if !errdefs.IsNotFound(err) {
			break
		}
	}
	return err
}

// shareRoots has a supervisor trust what it would on the host, whose certificates its image lacks.
func shareRoots(hostEnv []string) (env []string, mounts []mount.Mount) {
	share := func(source, target string) bool {
		source, err := filepath.EvalSymlinks(source)
		if err == nil {
			mounts = append(mounts, show(source, target, false))
		}
		return err == nil
	}
	_ = slices.ContainsFunc(layout.CABundles, func(bundle string) bool { return share(bundle, layout.CABundles[0]) })
	for _, entry := range hostEnv {
		if name, value, _ := strings.Cut(entry, "="); name == "SSL_CERT_FILE" || name == "SSL_CERT_DIR" {
			paths := filepath.SplitList(value)
			for i, source := range paths {
				// One that is missing keeps its name, for the supervisor to complain of.
				if target := path.Join(rootsFolder, fmt.Sprint(len(mounts))); share(source, target) {
					paths[i] = target
				}
			}
			entry = name + "=" + strings.Join(paths, ":")
		}
		env = append(env, entry)
	}
	return env, mounts
}

// copyRoots has the mounts show copies in the sandbox's folder, since the engine cannot see the files of a driver in a container.
func (s *sandbox) copyRoots(mounts []mount.Mount) error {
	for i := range mounts {
		source, copied := mounts[i].Source, s.path(supervisorDir, fmt.Sprint("roots-", i))
		files := []string{""}
		if entries, err := os.ReadDir(source); err == nil {
			if err := os.Mkdir(copied, 0o700); err != nil {
				return err
			}
			files = nil
			for _, entry := range entries {
				files = append(files, entry.Name())
			}
		}
		for _, name := range files {
			// A folder of certificates may hold other folders, and links that lead nowhere.
			if info, err := os.Stat(filepath.Join(source, name)); err != nil || !info.Mode().IsRegular() {
				continue
			}
			text, err := os.ReadFile(filepath.Join(source, name))
			if err == nil {
				err = os.WriteFile(filepath.Join(copied, name), text, 0o600)
			}
			if err != nil {
				return fmt.Errorf("copy the trusted certificates: %w", err)
			}
		}
		mounts[i].Source = copied
	}
	return nil
}

// hostAddress is where a supervisor finds this machine, other than on loopback, which no policy can allow.
func (c *connection) hostAddress(network string) netip.Addr {
	var own []netip.Addr
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().Is4() && prefix.Addr().IsGlobalUnicast() {
			own = append(own, prefix.Addr())
		}
	}
	// Podman's bridge is there only while a container is on it, and a rootless engine's is not the host's at all.
	if c.bridgeGateway.IsValid() && !c.rootless && (network == bridgeNetwork || !c.podman && slices.Contains(own, c.bridgeGateway)) {
		return c.bridgeGateway
	}
	if len(own) == 0 {
		return netip.Addr{}
	}
	return own[0]
}
