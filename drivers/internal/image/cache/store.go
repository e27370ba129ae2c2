package cache

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/image"
	"github.com/openshell/openshell/drivers/internal/image/rootfs"
)

// maxLayers is twice what engines can stack.
const maxLayers = 256

// store builds an image in tmp/ and moves it into place.
func (c *Cache) store(ctx context.Context, id string, from *origin, report Report) error {
	config, err := from.parseConfig()
	if err != nil {
		return err
	}
	record := Image{User: config.Config.User, Workdir: config.Config.WorkingDir, Env: config.Config.Env}
	total, err := sizeOf(from.layers, c.config.ImageBytes)
	if err := errors.Join(image.CheckPlatform(config), record.settle(), err); err != nil {
		return err
	}
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}

	work := c.tmpPath()
	defer c.discard(work)
	built := filepath.Join(work, "image")
	root := filepath.Join(built, rootDir)
	// The root gets the group of all that it will hold, even below a set-gid folder.
	if err := errors.Join(os.MkdirAll(root, 0o700), os.Chown(root, -1, os.Getegid()), os.Chmod(root, 0o755)); err != nil {
		return err
	}
	l := layers{origin: from, diffIDs: config.RootFS.DiffIDs, total: total, report: report}
	if from.remote {
		err = l.download(ctx, work)
	}
	if err == nil {
		record.Bytes, err = l.unpack(ctx, root, rootfs.Limits{Bytes: c.config.ImageBytes, Entries: c.config.ImageEntries})
	}
	if err == nil {
		err = c.commit(id, built, record)
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return fmt.Errorf("there is no room for the image in %s; free some space there", c.config.Dir)
	}
	return err
}

func (o *origin) parseConfig() (*v1.ConfigFile, error) {
	config, err := v1.ParseConfigFile(bytes.NewReader(o.config))
	if err != nil || len(config.RootFS.DiffIDs) != len(o.layers) {
		return nil, image.Errorf(codes.InvalidArgument, "the image's configuration is damaged, or does not match its layers; build it again")
	}
	return config, nil
}

func sizeOf(layers []v1.Descriptor, most int64) (total int64, err error) {
	for i, layer := range layers {
		if i == maxLayers || layer.Size < 0 || layer.Size > most-total {
			return 0, image.Errorf(codes.InvalidArgument, "the image is over the limit of %d layers and %d MiB; use a smaller one", maxLayers, most>>20)
		}
		total += layer.Size
	}
	return total, nil
}

func (c *Cache) commit(id, built string, record Image) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(built, recordFile), text, 0o600); err != nil {
		return err
	}
	dir, err := os.Open(built)
	if err != nil {
		return err
	}
	defer dir.Close()
	// Without this, a power cut could leave the name in place and the files empty.
	if err := unix.Syncfs(int(dir.Fd())); err != nil {
		return fmt.Errorf("write the image to disk: %w", err)
	}
	now := c.config.Now()
	if err := os.Chtimes(filepath.Join(built, recordFile), now, now); err != nil {
		return err
	}
	// Whatever is there could not be loaded. It goes with the rest of the work.
	_ = os.Rename(c.folder(id), built+".damaged")
	return os.Rename(built, c.folder(id))
}
