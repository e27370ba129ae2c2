package fence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/drivers/internal/layout"
)

const account = "sandbox"

func ownFiles(plan *Plan) map[string]string {
	return map[string]string{
		"hostname":      plan.Hostname + "\n",
		"hosts":         layout.Hosts(plan.Hostname),
		"resolv.conf":   layout.ResolvConf,
		"nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nnetworks: files\nprotocols: files\nservices: files\n",
		"passwd": fmt.Sprintf("root:x:0:0:root:/root:/usr/sbin/nologin\n%s:x:%d:%d::%s:%s\nnobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
			account, plan.UID, plan.GID, layout.Home, loginShell()),
		"group": fmt.Sprintf("root:x:0:\n%s:x:%d:\nnogroup:x:65534:\n", account, plan.GID),
	}
}

func loginShell() string {
	if unix.Access("/bin/bash", unix.X_OK) == nil {
		return "/bin/bash"
	}
	return "/bin/sh"
}

// buildEtc shows the host's /etc entry by entry, beside our own files. Mounting ours
// over the host's would not last: the kernel drops a mount when the host replaces the
// file beneath it, as it does with resolv.conf on every change of network.
func buildEtc(plan *Plan) error {
	for name, text := range ownFiles(plan) {
		if err := os.WriteFile("etc/"+name, []byte(text), 0o644); err != nil {
			return err
		}
	}
	if err := linkGuides(plan); err != nil {
		return fmt.Errorf("reserve the paths of the advisor's guides: %w", err)
	}
	entries, err := os.ReadDir("/etc")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		// An entry that exists is one of ours, and one that does not has just left the host.
		if err := showEntry("etc/"+entry.Name(), entry.Type()); err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("mount /etc/%s: %w", entry.Name(), err)
		}
	}
	// So far the root holds nothing else, and it has to stay writable a little longer.
	if err := restrict(unix.AT_FDCWD, false); err != nil {
		return fmt.Errorf("make /etc read-only: %w", err)
	}
	return failed("reopen the root", unix.MountSetattr(unix.AT_FDCWD, ".", 0, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}))
}

// guideLinks point the guides' paths to where the runtime writes them while the advisor is on.
// A path that the plan itself uses is left to the plan.
func guideLinks(plan *Plan) map[string]string {
	links := map[string]string{}
	for link, reserved := range map[string]string{"/etc/openshell/skills": "/etc/openshell", "/AGENTS.md": "/AGENTS.md"} {
		if !slices.ContainsFunc(plan.Steps, func(s layout.Step) bool { return strings.HasPrefix(s.Path+"/", reserved+"/") }) {
			links[link] = layout.RunDir + "/advisor/" + path.Base(link)
		}
	}
	return links
}

func linkGuides(plan *Plan) error {
	for link, target := range guideLinks(plan) {
		if err := errors.Join(os.MkdirAll("."+path.Dir(link), 0o755), os.Symlink(target, "."+link)); err != nil {
			return err
		}
	}
	return nil
}

func showEntry(path string, kind fs.FileMode) (err error) {
	switch kind {
	case fs.ModeSymlink:
		target, err := os.Readlink("/" + path)
		if err != nil {
			return err
		}
		return os.Symlink(target, path)
	case fs.ModeDir:
		err = unix.Mkdir(path, 0o755)
	case 0:
		err = makeFile(path)
	default:
		return nil // A socket, pipe or device would lead out.
	}
	if err != nil {
		return err
	}
	return unix.Mount("/"+path, path, "", unix.MS_BIND|unix.MS_REC, "")
}

// shareCABundle shows the file that the runtime fills later in place of the system's.
func shareCABundle(*Plan) error {
	bundle := layout.RunDir[1:] + "/ca-bundle.crt"
	if err := makeFile(bundle); err != nil {
		return err
	}
	for _, path := range layout.CABundles {
		target, err := openInside(path, 0)
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES) || isOccupied(err) {
			continue
		}
		if err == nil {
			if kindOf(target) != unix.S_IFDIR {
				err = bindReadOnly(unix.AT_FDCWD, bundle, target)
			}
			unix.Close(target)
		}
		if err != nil {
			return fmt.Errorf("mount %s: %w", path, err)
		}
	}
	return nil
}
