package image

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"google.golang.org/grpc/codes"
)

const (
	maxFileBytes = 10 << 30
	fileRemedy   = "give a file that `docker save` wrote, or a tar of a root filesystem, either plain or gzipped"
)

// FileKey changes whenever the file does. It reads none of it.
func FileKey(path string) (string, error) {
	info, err := os.Stat(path)
	if err := checkFile(path, info, err); err != nil {
		return "", err
	}
	stat := info.Sys().(*syscall.Stat_t)
	sum := sha256.Sum256(fmt.Append(nil, stat.Dev, stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()))
	return hex.EncodeToString(sum[:16]), nil
}

func checkFile(path string, info fs.FileInfo, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Errorf(codes.NotFound, "%s does not exist; %s", path, fileRemedy)
	case err != nil:
		return Errorf(codes.InvalidArgument, "%w; name a file that this user can read", err)
	case !info.Mode().IsRegular():
		return Errorf(codes.InvalidArgument, "%s is not a regular file; %s", path, fileRemedy)
	case info.Size() > maxFileBytes:
		return Errorf(codes.InvalidArgument, "%s is larger than the limit of %d GiB; gzip it, or push the image to a registry", path, maxFileBytes>>30)
	}
	return nil
}

// File is the image in a file. A layer's Compressed is its bytes as stored, which may be a plain tar.
type File struct {
	v1.Image
	archive *archive
}

// Close frees the room that a gzipped file has taken. No layer can be read afterwards.
func (f *File) Close() { f.archive.close() }

// OpenFile reads a `docker save` file, an OCI layout in a tar, or a tar of a root filesystem,
// which becomes an image of one layer. It tells progress how much of the file it has read.
// A gzipped file is decompressed once, and takes up to [MaxUnpackedBytes] in the folder scratch.
func OpenFile(ctx context.Context, path, scratch string, progress func(done, total int64)) (*File, error) {
	a, err := scan(ctx, path, scratch, progress)
	if err != nil {
		return nil, err
	}
	found, err := a.image()
	if err != nil {
		a.close()
		return nil, err
	}
	return &File{found, a}, nil
}

func (a *archive) image() (v1.Image, error) {
	config, layers, err := a.findImage()
	if err != nil {
		return nil, Errorf(codes.InvalidArgument, "%s: %w", a.path, err)
	}
	parsed, err := v1.ParseConfigFile(bytes.NewReader(config))
	if err != nil || len(parsed.RootFS.DiffIDs) != len(layers) {
		return nil, Errorf(codes.InvalidArgument, "%s: the image's configuration is damaged, or does not match its layers; save the image again", a.path)
	}
	return partial.CompressedToImage(fileImage{config, layers})
}

// fileImage has a manifest of our making, since two of the three formats hold none.
type fileImage struct {
	config []byte
	layers []*member
}

func (fileImage) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

func (i fileImage) RawConfigFile() ([]byte, error) { return i.config, nil }

func (i fileImage) RawManifest() ([]byte, error) {
	digest, size, err := v1.SHA256(bytes.NewReader(i.config))
	if err != nil {
		return nil, err
	}
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: v1.Descriptor{MediaType: types.OCIConfigJSON, Digest: digest, Size: size}}
	for _, layer := range i.layers {
		manifest.Layers = append(manifest.Layers, v1.Descriptor{MediaType: layer.kind, Digest: layer.digest, Size: layer.size})
	}
	return json.Marshal(manifest)
}

func (i fileImage) LayerByDigest(digest v1.Hash) (partial.CompressedLayer, error) {
	for _, layer := range i.layers {
		if layer.digest == digest {
			return layer, nil
		}
	}
	return nil, fmt.Errorf("the image has no layer %s", digest)
}
