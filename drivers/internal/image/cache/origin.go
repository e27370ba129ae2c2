package cache

import (
	"context"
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

func openFile(ctx context.Context, path string, report Report) (*origin, error) {
	img, err := image.OpenFileContext(ctx, path, func(done, total int64) { report("reading", done, total) })
	if err != nil {
		return nil, err
	}
	manifest, err := img.Manifest()
	if err != nil {
		return nil, err
	}
	config, err := img.RawConfigFile()
	return &origin{config: config, layers: manifest.Layers, close: func() {}, open: func(digest v1.Hash) (io.ReadCloser, error) {
		layer, err := img.LayerByDigest(digest)
		if err != nil {
			return nil, err
		}
		return layer.Compressed()
	}}, err
}
