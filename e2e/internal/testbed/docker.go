package testbed

import "path/filepath"

func (e *Engine) configureDocker() error {
	e.Driver, e.Env = "docker", []string{"DOCKER_HOST=" + e.Host}
	e.argv = []string{"dockerd", "--host", e.Host, "--data-root", filepath.Join(e.home(), "data")}
	// This hides the settings of a Docker that the machine has.
	return writeEtc(e.dir, map[string]string{"docker/daemon.json": "{}"})
}
