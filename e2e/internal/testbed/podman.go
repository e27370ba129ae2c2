package testbed

import (
	"fmt"
	"os"
	"path/filepath"
)

const containersConf = `[containers]
seccomp_profile = "%[1]s/usr/share/containers/seccomp.json"

[network]
network_backend = "netavark"

[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
conmon_path = ["%[1]s/usr/bin/conmon"]
helper_binaries_dir = ["%[1]s/usr/lib/podman", "%[1]s/usr/libexec/podman", "%[1]s/usr/bin"]
runtime = "crun"

[engine.runtimes]
crun = ["%[1]s/usr/bin/crun"]
`

// The location matches every port, so a [Registry] can start at any time.
const registriesConf = `[[registry]]
location = "127.0.0.1"
insecure = true
`

func (e *Engine) configurePodman() error {
	e.Driver, e.Env = "podman", []string{"CONTAINER_HOST=" + e.Host}
	// Left to itself, a rootless Podman copies every layer.
	e.argv = []string{
		"podman", "--root", filepath.Join(e.home(), "data"), "--storage-driver", "overlay",
		"system", "service", "--time", "0", e.Host,
	}
	e.environ = append(e.environ, "TMPDIR="+e.home())
	if e.Kind == PodmanRootless {
		if err := e.addOwner(); err != nil {
			return err
		}
		runtime := filepath.Join(e.home(), "run")
		if err := os.Mkdir(runtime, 0o700); err != nil {
			return err
		}
		for _, dir := range []string{e.home(), runtime} {
			if err := os.Chown(dir, int(e.Credential.Uid), int(e.Credential.Gid)); err != nil {
				return err
			}
		}
		e.environ = append(e.environ, "XDG_RUNTIME_DIR="+runtime)
	}
	return writeEtc(e.dir, map[string]string{
		"containers/containers.conf": fmt.Sprintf(containersConf, e.tools),
		"containers/registries.conf": registriesConf,
		"containers/policy.json":     `{"default": [{"type": "insecureAcceptAnything"}]}`,
	})
}
