package engine

import (
	"archive/tar"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/openshell/openshell/drivers/internal/layout"
)

// An engine follows symlinks to its mount points, so whoever can plant one can have a folder of
// theirs put in the runtime's place. An image cannot, because the runtime's path is new for each
// container. A workload has seen that path, so its container is examined before it starts again.

// mountPoint is where something goes whose contents an image or a workload has chosen.
type mountPoint struct {
	asked, real string
	folder      bool
}

// fit settles where each mount will be in the image.
func (b *blueprint) fit(ctx context.Context, f files) error {
	for _, bind := range b.view.Binds {
		if b.view.has(path.Dir(bind.Path)) {
			continue
		}
		real, there, err := f.follow(ctx, bind.Path, nil)
		if err != nil {
			return err
		}
		if real != bind.Path {
			return fmt.Errorf("--mount %s: in this image %s leads to %s; give that as the path", bind.Source, bind.Path, real)
		}
		if !there.Absent && there.Mode.IsDir() != bind.Folder {
			return fmt.Errorf("--mount %s: the image has %s, and a file and a folder cannot take each other's place; choose another path", bind.Source, real)
		}
		b.addMountPoint(mountPoint{bind.Path, real, bind.Folder})
	}
	for _, asked := range slices.Concat([]string{layout.Home, layout.RunDir}, b.image.Volumes) {
		real, _, err := f.follow(ctx, asked, b.view.has)
		if asked == layout.Home {
			b.home = real
		}
		switch {
		case err != nil:
			return err
		case real == "/" || within(real, privateFolder) || real != asked && b.view.has(real):
			return fmt.Errorf("the image has %s lead to %s, where no volume can be; correct the image, or use the local driver", asked, real)
		case b.view.has(real):
			// Or the engine would hide that part of the mount behind a volume.
			if err := b.view.claim(real); err != nil {
				return fmt.Errorf("the image's VOLUME %s lies in a mount: %w", real, err)
			}
		case slices.Contains(b.image.Volumes, asked):
			// Podman does not say whether this itself is a symlink.
			b.mountPoints = append(b.mountPoints, mountPoint{asked, real, true})
		default:
			b.addMountPoint(mountPoint{asked, real, true})
		}
	}
	return nil
}

// addMountPoint leaves out one that cannot be moved: Landlock lets nothing be renamed in /, and the kernel no mount point.
func (b *blueprint) addMountPoint(point mountPoint) {
	if point.asked != point.real || strings.Count(point.real, "/") > 2 {
		b.mountPoints = append(b.mountPoints, point)
	}
}

// checkMountPoints is for a container, or a home, that a workload has had.
func (c *connection) checkMountPoints(ctx context.Context, id string, points []mountPoint) error {
	f := files{c, map[string]entry{}, func() (string, error) { return id, nil }}
	for _, point := range points {
		real, _, err := f.follow(ctx, point.asked, nil)
		if err != nil {
			return err
		}
		if real != point.real {
			return fmt.Errorf("a symlink has taken the place of the mount point %s or of a folder above it; create a new sandbox", point.asked)
		}
		if c.podman {
			if err := f.remake(ctx, id, point); err != nil {
				return fmt.Errorf("make the mount point %s: %w", point.asked, err)
			}
		}
	}
	return nil
}

// remake replaces the symlinks that Podman does not show: one at a mount point, and any that it takes for absent.
func (f files) remake(ctx context.Context, id string, point mountPoint) error {
	at := "/"
	for part := range strings.SplitSeq(point.real[1:], "/") {
		parent := at
		if at = path.Join(parent, part); at != point.real && !f.known[at].Absent {
			continue
		}
		header := tar.Header{Name: part, Typeflag: tar.TypeDir, Mode: 0o755}
		if at == point.real && !point.folder {
			header.Typeflag = tar.TypeReg
		}
		if err := f.put(ctx, id, parent, []furnishing{{Header: header}}); err != nil {
			return err
		}
	}
	return nil
}
