// Package enginesock finds where Docker and Podman listen, without linking a client of theirs.
package enginesock

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// The engines, by the names of their drivers.
const (
	Docker = "docker"
	Podman = "podman"
)

// Find returns an engine's address as DOCKER_HOST would have it, or "" if there is no sign of one.
// An address that the user has set wins, whether or not anything listens there.
func Find(engine string) string {
	runtimeDir, dockerHost := os.Getenv("XDG_RUNTIME_DIR"), os.Getenv("DOCKER_HOST")
	if engine == Docker {
		return cmp.Or(dockerHost, fromContext(), firstSocket("/var/run/docker.sock", filepath.Join(runtimeDir, "docker.sock")))
	}
	// Podman's own manual has users point DOCKER_HOST at it.
	if !strings.Contains(dockerHost, Podman) {
		dockerHost = ""
	}
	system := "/run/podman/podman.sock"
	own := filepath.Join(runtimeDir, "podman/podman.sock")
	return cmp.Or(os.Getenv("CONTAINER_HOST"), dockerHost, firstSocket(own, system))
}

// Present reports whether an engine is worth offering.
func Present(engine string) bool {
	address := Find(engine)
	if path, local := strings.CutPrefix(address, "unix://"); local {
		return firstSocket(path) != ""
	}
	return address != ""
}

func firstSocket(paths ...string) string {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && filepath.IsAbs(path) && info.Mode().Type() == fs.ModeSocket {
			return "unix://" + path
		}
	}
	return ""
}

// fromContext returns the address of the context that `docker context use` has chosen.
func fromContext() string {
	dir := cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(os.Getenv("HOME"), ".docker"))
	var config struct{ CurrentContext string }
	readJSON(filepath.Join(dir, "config.json"), &config)
	name := sha256.Sum256([]byte(cmp.Or(os.Getenv("DOCKER_CONTEXT"), config.CurrentContext)))
	var meta struct {
		Endpoints struct{ Docker struct{ Host string } }
	}
	readJSON(filepath.Join(dir, "contexts/meta", hex.EncodeToString(name[:]), "meta.json"), &meta)
	return meta.Endpoints.Docker.Host
}

// readJSON leaves the value empty if the file is missing or damaged.
func readJSON(path string, value any) {
	if text, err := os.ReadFile(path); err == nil {
		_ = json.Unmarshal(text, value)
	}
}
