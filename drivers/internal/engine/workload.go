package engine

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/drivers/internal/contract"
	"github.com/openshell/openshell/drivers/internal/layout"
	"github.com/openshell/openshell/internal/handover"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
)

// privateFolder is closed to the workload by Landlock.
const privateFolder = "/.openshell"

// podmanSecrets is where Podman shows the host's subscription keys, unless something else is mounted there.
const podmanSecrets = "/run/secrets"

// What workloadDir holds.
const (
	bootDir     = "boot"
	emptyDir    = "empty"
	emptyFile   = "empty-file"
	bundleFile  = "ca-bundle.crt"
	hostsFile   = "hosts"
	resolveFile = "resolv.conf"
)

// prepareWorkload leaves a container that is fit to start: the one of earlier generations, or a new one.
func (s *sandbox) prepareWorkload(ctx context.Context, c *connection, b *blueprint, bootstrap *runtimev1.Bootstrap) error {
	if err := errors.Join(s.driver.stageRuntime(), s.writeWorkloadFiles(b, bootstrap)); err != nil {
		return err
	}
	options, name := s.workloadOptions(c, b), s.name(workloadPart)
	described, err := json.Marshal([]any{options.Config.User, b.view.Binds, s.driver.StateDir})
	if err != nil {
		return err
	}
	shape := fmt.Sprintf("%x", sha256.Sum256(described))
	var found *container.InspectResponse
	if s.record.Container != "" {
		if found, err = c.inspect(ctx, name); err != nil {
			return err
		}
	}
	used := s.record.Shape != ""
	switch {
	case found == nil || found.ID != s.record.Container:
		if found, err = s.createWorkload(ctx, c, b, options, used); err != nil {
			return err
		}
		s.record.Container, s.record.Shape = found.ID, shape
	case s.record.Shape != shape:
		return fmt.Errorf("the sandbox's user, or what its mounts must hide, has changed since its container was made, and a container cannot follow; "+
			"`%s rm %s` lets it start afresh, with %s kept and its other files lost", s.driver.name, name, layout.Home)
	default:
		if err := c.checkMountPoints(ctx, found.ID, b.mountPoints); err != nil {
			return err
		}
	}
	s.record.Evidence, err = c.checkFence(found, options, b.image.Volumes)
	return err
}

// createWorkload is told whether a workload has had the home, which may then hold any symlink.
func (s *sandbox) createWorkload(ctx context.Context, c *connection, b *blueprint, options client.ContainerCreateOptions, used bool) (*container.InspectResponse, error) {
	s.record.Container = ""
	if used {
		s.record.Warnings = []string{"the sandbox's container was removed from outside the gateway, so its files are the image's again, but for those in " + layout.Home + " and in mounts"}
	}
	if !b.view.has(layout.Home) {
		if _, err := c.VolumeInspect(ctx, s.name(homePart), client.VolumeInspectOptions{}); used && errdefs.IsNotFound(err) {
			s.record.Warnings = []string{"the sandbox's container and volumes were removed from outside the gateway, so its files are lost, " + layout.Home + " too"}
		}
		if err := s.ensureVolume(ctx, c, client.VolumeCreateOptions{Name: s.name(homePart), Labels: b.labels}); err != nil {
			return nil, err
		}
	}
	id, err := c.create(ctx, options)
	if err != nil {
		return nil, err
	}
	if used {
		if err := c.checkMountPoints(ctx, id, b.mountPoints); err != nil {
			return nil, err
		}
		b.furnishings = slices.DeleteFunc(b.furnishings, func(f furnishing) bool { return within(path.Dir("/"+f.Name), b.home) })
	}
	if err := c.put(ctx, id, "/", b.furnishings); err != nil {
		return nil, fmt.Errorf("add the sandbox's home and account to the image: %w", err)
	}
	found, err := c.inspect(ctx, id)
	if err == nil && found == nil {
		err = fmt.Errorf("the container %s was removed while it was made", options.Name)
	}
	return found, err
}

// writeWorkloadFiles opens each to every user. Only the engine can get through the folders above.
func (s *sandbox) writeWorkloadFiles(b *blueprint, bootstrap *runtimev1.Bootstrap) (err error) {
	for _, dir := range []string{s.path(workloadDir, bootDir), s.path(workloadDir, emptyDir)} {
		err = errors.Join(err, os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755))
	}
	write := func(name, text string, mode fs.FileMode) {
		file := s.path(workloadDir, name)
		_ = os.Remove(file) // The last workload may have changed its mode.
		err = errors.Join(err, os.WriteFile(file, []byte(text), mode), os.Chmod(file, mode))
	}
	write(path.Join(bootDir, handover.EnvironmentFile), strings.Join(b.user.Environment(b.image.Env), "\x00")+"\x00", 0o644)
	write(hostsFile, layout.Hosts(b.hostname), 0o644)
	write(resolveFile, layout.ResolvConf, 0o644)
	write(emptyFile, "", 0o644)
	write(bundleFile, "", 0o666) // The runtime fills it.
	for _, bind := range b.view.Binds {
		if bind.missing {
			err = errors.Join(err, os.Mkdir(bind.Source, 0o755))
		}
	}
	bootstrap = proto.CloneOf(bootstrap)
	for _, bind := range b.view.Binds {
		var source unix.Stat_t
		err = errors.Join(err, unix.Lstat(s.sourceOf(bind), &source))
		bootstrap.ExpectedMounts = append(bootstrap.ExpectedMounts,
			&runtimev1.ExpectedMount{Path: bind.Path, Device: source.Dev, Inode: source.Ino, Nested: b.view.has(path.Dir(bind.Path))})
	}
	encoded, errEncode := proto.Marshal(bootstrap)
	write(path.Join(bootDir, handover.BootstrapFile), string(encoded), 0o644)
	return errors.Join(err, errEncode)
}

// sourceOf hides with a folder of ours and not a tmpfs, into which Podman would copy what it is meant to hide.
func (s *sandbox) sourceOf(b bind) string {
	switch {
	case b.Source != "":
		return b.Source
	case b.Folder:
		return s.path(workloadDir, emptyDir)
	}
	return s.path(workloadDir, emptyFile)
}

func (s *sandbox) workloadOptions(c *connection, b *blueprint) client.ContainerCreateOptions {
	options := c.confined(s.name(workloadPart), b.image.ID, b.labels)
	config, host := options.Config, options.HostConfig
	config.Hostname, config.User = b.hostname, fmt.Sprintf("%d:%d", b.user.UID, b.user.GID)
	// The runtime is deaf to any other, and the engine would wait for it when it shuts down.
	config.StopSignal = "SIGKILL"
	// The workload gets the image's values of these from the runtime, which must not act on them itself.
	config.Env = []string{"GODEBUG=", "GOGC=", "GOMAXPROCS=", "GOMEMLIMIT=", "GOTRACEBACK="}
	runtime := path.Join(privateFolder, "bin", rand.Text(), runtimeProgram)
	config.Entrypoint, config.Cmd = []string{runtime}, []string{"serve", handover.Flag}
	if b.view.isWritable() && !c.mapsOwner() {
		config.Cmd = append(config.Cmd, "--refuse-setid")
	}
	if c.mapsOwner() && len(b.view.Binds) > 0 {
		host.UsernsMode = container.UsernsMode(fmt.Sprintf("keep-id:uid=%d,gid=%d", b.user.UID, b.user.GID))
	}
	host.NetworkMode = "none"
	// The runtime serves DNS on port 53 with no capability.
	host.Sysctls = map[string]string{"net.ipv4.ip_unprivileged_port_start": "0"}
	host.Tmpfs = map[string]string{layout.RunDir: "rw,nosuid,nodev,size=64m,mode=1777"}
	if c.podman && !b.view.has(podmanSecrets) && !slices.Contains(b.image.Volumes, podmanSecrets) {
		host.Tmpfs[podmanSecrets] = "size=1m"
	}
	host.Mounts = append(s.workloadMounts(b), show(s.driver.stagedRuntime(), runtime, false))

	if l := b.limits; l.CPUMillis > 0 {
		host.CPUPeriod, host.CPUQuota = contract.CPUPeriod, l.CPUMillis*contract.CPUPeriod/1000
	}
	if l := b.limits; l.MemoryBytes > 0 {
		host.Memory, host.MemorySwap = l.MemoryBytes+contract.RuntimeMemory, l.MemoryBytes+contract.RuntimeMemory
	}
	if l := b.limits; l.Processes > 0 {
		host.PidsLimit = new(min(l.Processes+handover.RuntimeThreads, contract.MostProcesses))
	}
	return options
}

func (s *sandbox) workloadMounts(b *blueprint) []mount.Mount {
	own := func(name string) string { return s.path(workloadDir, name) }
	mounts := []mount.Mount{
		show(own(bootDir), handover.BootFolder, false),
		{Type: mount.TypeVolume, Source: s.name(channelPart), Target: handover.SocketFolder, VolumeOptions: &mount.VolumeOptions{NoCopy: true}},
		show(own(bundleFile), path.Join(layout.RunDir, bundleFile), true),
	}
	// A user's mount takes the place of these.
	usual := []mount.Mount{
		show(own(hostsFile), "/etc/hosts", false), show(own(resolveFile), "/etc/resolv.conf", false),
		{Type: mount.TypeVolume, Source: s.name(homePart), Target: layout.Home},
	}
	for _, bundle := range b.image.Bundles {
		usual = append(usual, show(own(bundleFile), bundle, false))
	}
	for _, m := range usual {
		if !b.view.has(m.Target) {
			mounts = append(mounts, m)
		}
	}
	for _, bind := range b.view.Binds {
		mounts = append(mounts, show(s.sourceOf(bind), bind.Path, bind.Writable))
	}
	return mounts
}

func show(source, target string, writable bool) mount.Mount {
	return mount.Mount{Type: mount.TypeBind, Source: source, Target: target, ReadOnly: !writable}
}
