package cache

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/image"
)

// Save pulls a tenant's image into an empty folder, and returns a file there in the format of `docker save`.
// It is for a driver whose engine would follow a registry anywhere, and log in as the operator.
func (t *Tenant) Save(ctx context.Context, source, dir string, report Report) (path string, err error) {
	if _, err := t.Key(source); err != nil {
		return "", err
	}
	from, err := openRegistry(ctx, t, source)
	if err != nil {
		return "", err
	}
	defer from.close()
	config, err := from.parseConfig()
	if err != nil {
		return "", err
	}
	total, err := sizeOf(from.layers, image.MaxUnpackedBytes)
	if err := errors.Join(image.CheckPlatform(config), err); err != nil {
		return "", err
	}
	l := layers{origin: from, diffIDs: config.RootFS.DiffIDs, total: total, report: report}
	if err := l.download(ctx, dir); err != nil {
		return "", err
	}
	file, err := os.Create(filepath.Join(dir, "image.tar"))
	if err != nil {
		return "", err
	}
	return file.Name(), errors.Join(l.save(ctx, tar.NewWriter(file)), file.Close())
}

func (l *layers) save(ctx context.Context, archive *tar.Writer) error {
	add := func(name string, size int64, content io.Reader) error {
		err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600})
		if err == nil {
			_, err = io.Copy(archive, content)
		}
		return err
	}
	var names []string
	decompressed := boundedMeter(ctx, image.MaxUnpackedBytes)
	for i, layer := range l.layers {
		file, err := os.Open(l.file(i))
		if err != nil {
			return err
		}
		names = append(names, "layer-"+strconv.Itoa(i))
		err = checkLayer(io.NewSectionReader(file, 0, layer.Size), l.diffIDs[i], decompressed)
		if err == nil {
			err = add(names[i], layer.Size, file)
		}
		if err = errors.Join(err, file.Close(), os.Remove(l.file(i))); err != nil {
			return image.Errorf(codes.InvalidArgument, "layer %d of the image: %w; use another image, or build this one again", i+1, err)
		}
	}
	manifest, err := json.Marshal([]map[string]any{{"Config": "config.json", "Layers": names}})
	return errors.Join(err, add("config.json", int64(len(l.config)), bytes.NewReader(l.config)),
		add("manifest.json", int64(len(manifest)), bytes.NewReader(manifest)), archive.Close())
}

// checkLayer is needed because an engine takes a layer that it has under the same digest, whoever's it is.
func checkLayer(stored io.Reader, diffID v1.Hash, decompressed *image.Meter) error {
	plain, err := decompress(bufio.NewReaderSize(stored, bufferBytes))
	if err != nil {
		return err
	}
	defer plain.Close()
	decompressed.From = plain
	found, _, err := v1.SHA256(decompressed)
	if err == nil && found != diffID {
		err = errWrongLayer
	}
	return err
}
