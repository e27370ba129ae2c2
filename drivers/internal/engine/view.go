package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/openshell/openshell/drivers/internal/account"
	"github.com/openshell/openshell/drivers/internal/layout"
	"github.com/openshell/openshell/internal/kernelcheck/mountinfo"
)

const (
	// maxBinds is above what the most mounts, with their guards, come to.
	maxBinds = 1024
	// maxAccessWarnings keeps a project with many protected files from filling the screen.
	maxAccessWarnings = 3
)

// view is a layout in the only terms that an engine has: one bind mount for each path.
type view struct {
	Binds []bind
	// Links maps a path to its target.
	Links map[string]string
}

// bind shows Source, or hides what is at Path behind something empty if there is none.
type bind struct {
	Source, Path     string
	Writable, Folder bool
	// missing means that Source is a mount point's parent, which is still to be made.
	missing bool
}

func translate(steps []layout.Step) (view, error) {
	v := view{Links: map[string]string{}}
	for _, step := range steps {
		if err := v.apply(step); err != nil {
			return view{}, fmt.Errorf("%s %s: %w", step.Op, step.Path, err)
		}
	}
	return v, v.sealSubmounts()
}

func (v *view) apply(step layout.Step) error {
	if step.Op == layout.Link {
		v.Links[step.Path] = step.Source
		return nil
	}
	outer, onHost := v.holder(step.Path)
	if outer != nil && outer.Source == "" && step.Op != layout.Bind || outer != nil && outer.Path == step.Path && step.Op == layout.Pin {
		return nil // It is hidden, or held in place, already.
	}
	next := bind{Source: step.Source, Path: step.Path, Writable: step.Writable}
	if onHost != "" {
		// An engine follows symlinks, so it would guard or cover some other place.
		if err := refuseSymlinks(outer.Source, onHost); err != nil {
			return err
		}
	}
	if step.Op != layout.Bind {
		next.Source, next.Writable = onHost, step.Op == layout.Pin && outer.Writable
	}
	info, err := os.Lstat(next.Source)
	next.missing = step.Op == layout.Pin && step.Create && errors.Is(err, fs.ErrNotExist)
	if err != nil && !next.missing {
		return err
	}
	next.Folder = next.missing || info.IsDir()
	if step.Op == layout.Cover {
		next.Source = ""
	}
	// An engine mounts parents first, whatever the order, so what this step would lie over must go.
	v.Binds = slices.DeleteFunc(v.Binds, func(b bind) bool {
		return b.Path == step.Path || within(b.Path, step.Path) && (step.Op == layout.Bind || step.Op == layout.Cover)
	})
	for i := range v.Binds {
		if step.Op == layout.Seal && within(v.Binds[i].Path, step.Path) {
			v.Binds[i].Writable = false
		}
	}
	v.Binds = append(v.Binds, next)
	return nil
}

// holder returns the innermost mount that holds a path, and where that lies on the host unless it is hidden.
func (v *view) holder(path string) (innermost *bind, onHost string) {
	for _, b := range v.Binds {
		if within(path, b.Path) && (innermost == nil || len(b.Path) > len(innermost.Path)) {
			innermost = &b
		}
	}
	if innermost != nil && innermost.Source != "" {
		onHost, _ = mountinfo.Rebase(path, innermost.Path, innermost.Source)
	}
	return innermost, onHost
}

func refuseSymlinks(top, path string) error {
	for ; len(path) > len(top); path = filepath.Dir(path) {
		if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSymlink {
			return fmt.Errorf("%s is a symlink, which a container engine can neither hold in place nor cover; mount a folder that does not hold it, or use the local driver", path)
		}
	}
	return nil
}

// sealSubmounts makes up for engines that leave the filesystems below a read-only mount writable.
func (v *view) sealSubmounts() error {
	if len(v.Binds) == 0 {
		return nil
	}
	mounts, err := mountinfo.Read()
	if err != nil {
		return err
	}
	for _, b := range slices.Clone(v.Binds) {
		if b.Writable || b.Source == "" {
			continue
		}
		for _, m := range mounts {
			path, below := mountinfo.Rebase(m.Point, b.Source, b.Path)
			if !below {
				continue
			}
			if outer, onHost := v.holder(path); !outer.Writable && outer.Path != path && onHost == m.Point {
				if info, err := os.Lstat(m.Point); err == nil {
					v.Binds = append(v.Binds, bind{Source: m.Point, Path: path, Folder: info.IsDir()})
				}
			}
		}
	}
	if len(v.Binds) > maxBinds {
		return fmt.Errorf("--mount: with the filesystems below them, the mounts come to more than %d; mount smaller folders", maxBinds)
	}
	return nil
}

// claim makes a path inside a mount, and the folders on the way, mounts of their own.
func (v *view) claim(at string) error {
	outer, onHost := v.holder(at)
	switch _, err := os.Lstat(onHost); {
	case outer.Path == at:
		return nil
	case outer.Source == "":
		return errors.New("that part of the mount is hidden; mount a smaller folder")
	case err != nil && !outer.Writable:
		return fmt.Errorf("%w; make that folder", err)
	}
	if err := v.claim(filepath.Dir(at)); err != nil {
		return err
	}
	return v.apply(layout.Step{Op: layout.Pin, Path: at, Create: true})
}

func (v *view) has(path string) bool {
	outer, _ := v.holder(path)
	return outer != nil
}

func (v *view) isWritable() bool {
	return slices.ContainsFunc(v.Binds, func(b bind) bool { return b.Writable })
}

func within(path, dir string) bool {
	_, inside := mountinfo.Rebase(path, dir, "/")
	return inside
}

// accessWarnings names the mounts that the workload's ids do not let it use. A stranger's ids are nobody's on the host.
func accessWarnings(steps []layout.Step, user account.Account, stranger bool) (warnings []string) {
	var named []string
	for _, step := range steps {
		info, err := os.Stat(step.Source)
		if step.Op != layout.Bind || err != nil || slices.ContainsFunc(named, func(dir string) bool { return within(step.Source, dir) }) {
			continue
		}
		owner, mode := info.Sys().(*syscall.Stat_t), info.Mode().Perm()
		if !stranger && int(owner.Uid) == user.UID {
			mode >>= 6
		} else if !stranger && int(owner.Gid) == user.GID {
			mode >>= 3
		}
		verb, need := "read", fs.FileMode(0o4)
		if step.Writable {
			verb, need = "write to", 0o6
		}
		if mode&need == need || len(named) == maxAccessWarnings {
			continue
		}
		remedy := fmt.Sprintf("set process.run_as_user to %d in the policy", owner.Uid)
		if owner.Uid == 0 || stranger {
			remedy = "change its owner or mode"
		}
		named = append(named, step.Source)
		warnings = append(warnings, fmt.Sprintf("the sandbox's user, %d, cannot %s %q, which belongs to %d; %s, or use the local driver", user.UID, verb, step.Source, owner.Uid, remedy))
	}
	return warnings
}
