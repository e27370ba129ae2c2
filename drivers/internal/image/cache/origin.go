package cache

import (
	"context"
	"errors"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/openshell/openshell/drivers/internal/image"
)

// origin is an image whose layers are still to be read.
type origin struct {
	config []byte
	layers []v1.Descriptor
	// open returns a layer as it is stored. The reader checks the digest at its end.
	open func(v1.Hash) (io.ReadCloser, error)
	// remote layers are downloaded first, several at once.
	remote bool
	close  func()
}

func (c *Cache) openFile(ctx context.Context, path string, report Report) (*origin, error) {
	img, err := image.OpenFile(ctx, path, c.path(tmpDir), func(done, total int64) { report("reading", done, total) })
	if err != nil {
		return nil, err
	}
	manifest, errManifest := img.Manifest()
	config, errConfig := img.RawConfigFile()
	if err := errors.Join(errManifest, errConfig); err != nil {
		img.Close()
		return nil, err
	}
	return &origin{config: config, layers: manifest.Layers, close: img.Close, open: func(digest v1.Hash) (io.ReadCloser, error) {
		layer, err := img.LayerByDigest(digest)
		if err != nil {
			return nil, err
		}
		return layer.Compressed()
	}}, nil
}
