package engine

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/image"
	"github.com/openshell/openshell/drivers/internal/image/rootfs"
)

// entry is what a container has at a path.
type entry struct {
	Absent bool        `json:",omitempty"`
	Mode   fs.FileMode `json:",omitempty"`
	Target string      `json:",omitempty"`
}

// files are those of a container that is not running.
type files struct {
	*connection
	// known spares requests, which take up to tens of milliseconds each.
	known map[string]entry
	// container is called only if a request is needed.
	container func() (id string, err error)
}

// lookInto shows an image's files through a container that is never started.
func (d *Driver) lookInto(c *connection, found *contents, look func(context.Context, files) error) error {
	// Under a uid of its own, so that the container is an orphan if we die.
	return d.with("look-"+rand.Text(), func(s *sandbox, ctx context.Context) error {
		var id string
		err := look(ctx, files{c, found.Known, func() (_ string, err error) {
			if id == "" {
				options := c.confined(s.name(workloadPart), found.ID, d.labels(s.uid, ""))
				options.Config.Entrypoint, options.Config.User, options.HostConfig.NetworkMode = []string{"/never-started"}, "1:1", "none"
				id, err = c.create(ctx, options)
			}
			return id, err
		}})
		if id != "" {
			_ = c.removeContainer(ctx, id) // The next sweep tries again.
			if err == nil {
				d.remember(found)
			}
		}
		return err
	})
}

// lookUp takes a path whose folder has been looked up, and is no symlink.
func (f files) lookUp(ctx context.Context, at string) (entry, error) {
	if known, ok := f.known[at]; ok {
		return known, nil
	}
	if above, ok := f.known[path.Dir(at)]; ok && !above.Mode.IsDir() {
		f.known[at] = entry{Absent: true}
		return f.known[at], nil
	}
	id, err := f.container()
	if err != nil {
		return entry{}, err
	}
	answer, err := f.ContainerStatPath(ctx, id, client.ContainerStatPathOptions{Path: at})
	if err != nil && !errdefs.IsNotFound(err) {
		return entry{}, fmt.Errorf("look for %s in the container: %w", at, err)
	}
	found := entry{Absent: err != nil, Mode: answer.Stat.Mode.Type()}
	if found.Mode&fs.ModeSymlink != 0 {
		found.Mode, found.Target = fs.ModeSymlink, answer.Stat.LinkTarget
	}
	f.known[at] = found
	return found, nil
}

// follow returns where a path leads, and what is there. It looks at nothing for which isCovered, which may be nil, is true.
func (f files) follow(ctx context.Context, at string, isCovered func(string) bool) (real string, there entry, err error) {
	real, err = rootfs.Follow(at, func(next string) (string, error) {
		if isCovered != nil && isCovered(next) {
			return "", nil
		}
		found, err := f.lookUp(ctx, next)
		return found.Target, err
	})
	if real == "/" {
		return real, entry{Mode: fs.ModeDir}, err
	}
	return real, f.known[real], err
}

// read returns nil for a file that is not there.
func (f files) read(ctx context.Context, at string, limit int64) ([]byte, error) {
	real, there, err := f.follow(ctx, at, nil)
	if err != nil || there.Absent {
		return nil, err
	}
	unusable := image.Errorf(codes.InvalidArgument, "%s in the image is not a plain file of at most %d bytes; correct the image", at, limit)
	if !there.Mode.IsRegular() {
		return nil, unusable
	}
	id, err := f.container()
	if err != nil {
		return nil, err
	}
	answer, err := f.CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: real})
	if err != nil {
		return nil, fmt.Errorf("read %s in the image: %w", at, err)
	}
	defer answer.Content.Close()
	archive := tar.NewReader(answer.Content)
	if header, err := archive.Next(); err != nil || header.Typeflag != tar.TypeReg || header.Size > limit {
		return nil, unusable
	}
	return io.ReadAll(archive)
}
