package engine

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/containerd/errdefs"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/moby/client"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/account"
	"github.com/openshell/openshell/drivers/internal/image"
	"github.com/openshell/openshell/drivers/internal/layout"
)

const (
	// contentsDir caches what was found in each image, since looking takes a container and a dozen
	// requests. Its name holds the format's version, and it is emptied when it is full.
	contentsDir = "images-v1"
	maxContents = 64
	// maxAccountBytes bounds /etc/passwd and /etc/group.
	maxAccountBytes = 1 << 20
	maxLinks        = 8
)

// contents is what a sandbox needs to know of an image.
type contents struct {
	ID       string
	Accounts account.Image
	Workdir  string
	Env      []string
	// Policy is nil if the image has none.
	Policy []byte
	// Bundles are the real paths at which its programs look for certificate authorities.
	Bundles []string
	// Lacks are the paths that a sandbox needs, and the image has not.
	Lacks []string
}

func (d *Driver) contentsOf(ctx context.Context, c *connection, reference string) (*contents, error) {
	described, err := c.ImageInspect(ctx, reference)
	if errdefs.IsNotFound(err) {
		return nil, image.Errorf(codes.NotFound, "%s no longer has the image %s; pull or load it again, or create a new sandbox", c.title, reference)
	} else if err != nil {
		return nil, err
	}
	if err := image.CheckPlatform(&v1.ConfigFile{OS: described.Os, Architecture: described.Architecture}); err != nil {
		return nil, err
	}
	found := &contents{}
	cached := d.path(contentsDir, fmt.Sprintf("%x.json", sha256.Sum256([]byte(described.ID))))
	if text, err := os.ReadFile(cached); err == nil && json.Unmarshal(text, found) == nil {
		return found, nil
	}
	found = &contents{ID: described.ID}
	if config := described.Config; config != nil {
		found.Accounts.User, found.Workdir, found.Env = config.User, config.WorkingDir, config.Env
	}
	// Under a uid of its own, so that the container is an orphan if we die.
	err = d.with("look-"+rand.Text(), func(s *sandbox, ctx context.Context) error {
		options := c.confined(s.name(workloadPart), found.ID, d.labels(s.uid, ""))
		options.Config.Entrypoint, options.Config.User, options.HostConfig.NetworkMode = []string{"/never-started"}, "1:1", "none"
		id, err := c.create(ctx, options)
		if err != nil {
			return err
		}
		defer c.removeContainer(ctx, id) //nolint:errcheck // the next sweep tries again
		return found.read(ctx, files{c, id})
	})
	if err != nil {
		return nil, err
	}
	if entries, _ := os.ReadDir(d.path(contentsDir)); len(entries) >= maxContents {
		_ = os.RemoveAll(d.path(contentsDir))
	}
	// Without the cache the next start is slower, and no worse.
	if text, err := json.Marshal(found); err == nil && os.MkdirAll(d.path(contentsDir), 0o700) == nil {
		_ = os.WriteFile(cached, text, 0o600)
	}
	return found, nil
}

func (found *contents) read(ctx context.Context, f files) error {
	passwd, err := f.read(ctx, "/etc/passwd", maxAccountBytes)
	if err != nil {
		return err
	}
	group, err := f.read(ctx, "/etc/group", maxAccountBytes)
	if err != nil {
		return err
	}
	found.Accounts.Passwd, found.Accounts.Group = string(passwd), string(group)
	if found.Policy, err = f.read(ctx, image.PolicyPath, image.MaxPolicyBytes); err != nil {
		return err
	}
	for _, needed := range slices.Concat(tempFolders, guideLinks, []string{path.Join("/", found.Workdir)}) {
		if _, err := f.ContainerStatPath(ctx, f.id, client.ContainerStatPathOptions{Path: needed}); errdefs.IsNotFound(err) {
			found.Lacks = append(found.Lacks, needed)
		}
	}
	for _, bundle := range layout.CABundles {
		if real, mode, err := f.follow(ctx, bundle); err == nil && mode.IsRegular() && !slices.Contains(found.Bundles, real) {
			found.Bundles = append(found.Bundles, real)
		}
	}
	if len(found.Bundles) == 0 {
		found.Bundles = layout.CABundles[:1]
	}
	return nil
}

// files are those of a container that is never started.
type files struct {
	*connection
	id string
}

// follow resolves a path's last part. The engine resolves the rest, within the container.
func (f files) follow(ctx context.Context, at string) (real string, mode fs.FileMode, err error) {
	for range maxLinks {
		answer, err := f.ContainerStatPath(ctx, f.id, client.ContainerStatPathOptions{Path: at})
		if err != nil || answer.Stat.Mode.Type() != fs.ModeSymlink {
			return at, answer.Stat.Mode, err
		}
		if target := answer.Stat.LinkTarget; path.IsAbs(target) {
			at = target
		} else {
			at = path.Join(path.Dir(at), target)
		}
	}
	return at, fs.ModeSymlink, nil
}

// read returns nil for a file that is not there.
func (f files) read(ctx context.Context, at string, limit int64) ([]byte, error) {
	real, mode, err := f.follow(ctx, at)
	if errdefs.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("look for %s in the image: %w", at, err)
	}
	unusable := image.Errorf(codes.InvalidArgument, "%s in the image is not a plain file of at most %d bytes; correct the image", at, limit)
	if !mode.IsRegular() {
		return nil, unusable
	}
	answer, err := f.CopyFromContainer(ctx, f.id, client.CopyFromContainerOptions{SourcePath: real})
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
