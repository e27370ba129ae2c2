package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/containerd/errdefs"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/account"
	"github.com/openshell/openshell/drivers/internal/image"
	"github.com/openshell/openshell/drivers/internal/layout"
)

const (
	// contentsDir caches what was found in each image, since looking takes a container and dozens of
	// requests. Its name holds the format's version. It, and each image's paths, start afresh when full.
	contentsDir           = "images-v1"
	maxContents, maxKnown = 64, 2048
	// maxAccountBytes bounds /etc/passwd and /etc/group.
	maxAccountBytes = 1 << 20
	maxVolumes      = 32
)

// contents is what a sandbox needs to know of an image.
type contents struct {
	ID       string
	Accounts account.Image
	// Workdir has no symlink in it.
	Workdir      string
	Env, Volumes []string
	// Policy is nil if the image has none.
	Policy []byte
	// Bundles are the real paths at which its programs look for certificate authorities.
	Bundles []string
	Known   map[string]entry
}

func (d *Driver) contentsOf(ctx context.Context, c *connection, reference string) (*contents, error) {
	described, err := c.ImageInspect(ctx, reference)
	if errdefs.IsNotFound(err) {
		return nil, image.Errorf(codes.NotFound, "%s no longer has the sandbox's image, %.19s; `openshell sandbox get` has its name, and a new sandbox --from that brings it back", c.title, reference)
	} else if err != nil {
		return nil, err
	}
	if err := image.CheckPlatform(&v1.ConfigFile{OS: described.Os, Architecture: described.Architecture}); err != nil {
		return nil, err
	}
	found := &contents{}
	if text, err := os.ReadFile(d.contentsFile(described.ID)); err == nil && json.Unmarshal(text, found) == nil && found.Known != nil && len(found.Known) < maxKnown {
		return found, nil
	}
	found = &contents{ID: described.ID, Known: map[string]entry{}}
	if config := described.Config; config != nil {
		found.Accounts.User, found.Workdir, found.Env = config.User, config.WorkingDir, config.Env
		for _, volume := range slices.Sorted(maps.Keys(config.Volumes)) {
			found.Volumes = append(found.Volumes, path.Join("/", volume))
		}
	}
	if len(found.Volumes) > maxVolumes {
		return nil, image.Errorf(codes.InvalidArgument, "the image declares %d volumes, and the limit is %d; use the local driver, which makes none", len(found.Volumes), maxVolumes)
	}
	return found, d.lookInto(c, found, found.read)
}

func (d *Driver) contentsFile(id string) string {
	return d.path(contentsDir, fmt.Sprintf("%x.json", sha256.Sum256([]byte(id))))
}

// remember may fail unseen: the next start is then slower, and no worse.
func (d *Driver) remember(found *contents) {
	if entries, _ := os.ReadDir(d.path(contentsDir)); len(entries) > maxContents {
		_ = os.RemoveAll(d.path(contentsDir))
	}
	if text, err := json.Marshal(found); err == nil && os.MkdirAll(d.path(contentsDir), 0o700) == nil {
		_ = os.WriteFile(d.contentsFile(found.ID), text, 0o600)
	}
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
	if found.Workdir, _, err = f.follow(ctx, path.Join("/", found.Workdir), nil); err != nil {
		return err
	}
	for _, bundle := range layout.CABundles {
		real, there, err := f.follow(ctx, bundle, nil)
		if err == nil && !there.Absent && there.Mode.IsRegular() && !slices.Contains(found.Bundles, real) {
			found.Bundles = append(found.Bundles, real)
		}
	}
	if len(found.Bundles) == 0 {
		found.Bundles = layout.CABundles[:1]
	}
	return nil
}
