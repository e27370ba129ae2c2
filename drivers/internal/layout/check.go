package layout

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/internal/kernelcheck/mountinfo"
)

// maxMounts is as many paths as a policy can grant. Each takes a descriptor at the start.
const maxMounts = 256

// kernelFolders lead to the host's processes, devices and cgroups.
var kernelFolders = []string{"/proc", "/sys", "/dev"}

// kernelFilesystems are the same things mounted elsewhere.
var kernelFilesystems = []int64{unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC, unix.DEVPTS_SUPER_MAGIC}

// check turns a request into a step, if both of its ends are acceptable.
func (b *builder) check(m Mount, recorded string) (Step, error) {
	source, err := b.checkSource(m.HostPath, recorded)
	if err != nil {
		return Step{}, err
	}
	destination := m.Path
	if destination == "" {
		destination = m.HostPath
	}
	if destination, err = b.checkDestination(destination); err != nil {
		return Step{}, err
	}
	bind := Step{Op: Bind, Source: source, Path: destination, Origin: Project}
	// The program folder is read-only as a whole, or a missing program could be supplied.
	bind.Writable = m.Writable && !slices.Contains(b.guards.programs, source)
	if source == "/" || isSystemFolder(source) || within(source, "/etc") {
		bind.Origin = SystemAlias
	}
	return bind, nil
}

func checkPath(p string) error {
	if !path.IsAbs(p) || len(p) >= unix.PathMax || strings.ContainsRune(p, 0) || !utf8.ValidString(p) {
		return fmt.Errorf("%.200q is not usable; give an absolute path in UTF-8, shorter than %d bytes", p, unix.PathMax)
	}
	return nil
}

func (b *builder) checkSource(hostPath, recorded string) (string, error) {
	if err := checkPath(hostPath); err != nil {
		return "", err
	}
	if recorded != "" {
		hostPath = recorded
	}
	source, err := filepath.EvalSymlinks(hostPath)
	if err != nil {
		return "", fmt.Errorf("%w; name a file or folder that this user can reach", err)
	}
	if recorded != "" && source != recorded {
		return "", fmt.Errorf("a symlink has taken the place of %s or of a folder above it; put the real one back, or create a new sandbox", recorded)
	}
	if err := checkPath(source); err != nil {
		return "", err
	}
	var filesystem unix.Statfs_t
	info, err := os.Lstat(source)
	if err = errors.Join(err, unix.Statfs(source, &filesystem)); err != nil {
		return "", err
	}
	if dir := holder(b.guards.hidden, source); dir != "" {
		return "", fmt.Errorf("%s holds OpenShell's own state, which no sandbox may see; keep the files elsewhere", dir)
	}
	if holder(kernelFolders, source) != "" || slices.Contains(kernelFilesystems, filesystem.Type) {
		return "", errors.New("the host's /proc, /sys and /dev cannot be mounted; copy what is needed to an ordinary folder")
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return "", errors.New("a socket, pipe or device would be a way out of the sandbox; mount only files and folders")
	}
	return source, nil
}

func (b *builder) checkDestination(p string) (string, error) {
	if err := checkPath(p); err != nil {
		return "", err
	}
	p = path.Clean(p)
	for link, target := range b.Links {
		if moved, ok := mountinfo.Rebase(p, link, path.Join("/", target)); ok {
			p = moved
			break
		}
	}
	const remedy = "choose another path inside the sandbox, as in --mount HOST:/mnt/data"
	for _, reserved := range Reserved {
		if within(p, reserved) || within(reserved, p) {
			return "", fmt.Errorf("a mount at %s would disturb the sandbox's own %s; %s", p, reserved, remedy)
		}
	}
	if p == "/etc" {
		return "", fmt.Errorf("a mount at /etc would hide the sandbox's own resolv.conf and hosts; %s", remedy)
	}
	return p, nil
}

// checkMountPoint is for a mount inside a host folder, where we make nothing.
func checkMountPoint(bind, outer Step, onHost string) error {
	info, err := os.Lstat(onHost)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s lies in the host's %s, where nothing is created; make %s first, or choose another path", bind.Path, outer.Source, onHost)
	case err != nil:
		return err
	case info.Mode().Type() == fs.ModeSymlink && outer.Writable:
		// What the link leads to would stay writable under its own name.
		return fmt.Errorf("%s is a symlink; give the real path", onHost)
	}
	return nil
}
