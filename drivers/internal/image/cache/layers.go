package cache

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/image"
	"github.com/openshell/openshell/drivers/internal/image/rootfs"
)

const (
	maxDownloads = 3
	bufferBytes  = 256 << 10
	// maxWindow is the most memory that the zstd program grants a stream unasked.
	maxWindow = 128 << 20
)

// layers are one image's, on their way into a root.
type layers struct {
	*origin
	diffIDs []v1.Hash
	total   int64
	report  Report
	// downloads is the folder that holds them by number, if they were remote.
	downloads string
}

func (l *layers) file(i int) string { return filepath.Join(l.downloads, strconv.Itoa(i)) }

func (l *layers) download(ctx context.Context, dir string) error {
	l.downloads = dir
	var done atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxDownloads)
	for i, layer := range l.layers {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			content, err := l.open(layer.Digest)
			if err != nil {
				return err
			}
			defer content.Close()
			file, err := os.Create(l.file(i))
			if err != nil {
				return err
			}
			var counted int64
			_, err = io.Copy(file, &image.Meter{From: content, After: func(read int64) error {
				if read > layer.Size {
					return errors.New("it is larger than its manifest says")
				}
				l.report("downloading", done.Add(read-counted), l.total)
				counted = read
				return ctx.Err()
			}})
			if err = errors.Join(err, file.Close()); err != nil {
				return fmt.Errorf("download layer %d of the image: %w; try again", i+1, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// unpack returns the size of the result.
func (l *layers) unpack(ctx context.Context, root string, limits rootfs.Limits) (int64, error) {
	unpacker := rootfs.NewUnpacker(root, limits)
	// This also counts what is never written, such as headers and padding.
	decompressed := boundedMeter(ctx, limits.Bytes)
	stored := &image.Meter{After: func(read int64) error {
		l.report("unpacking", read, l.total)
		return ctx.Err()
	}}
	for i := range l.layers {
		if err := l.apply(i, unpacker, stored, decompressed); err != nil {
			return 0, image.Errorf(codes.InvalidArgument, "unpack layer %d of the image: %w; use another image, or build this one again", i+1, err)
		}
	}
	return unpacker.Used.Bytes, nil
}

func boundedMeter(ctx context.Context, most int64) *image.Meter {
	return &image.Meter{After: func(read int64) error {
		if read > most {
			return fmt.Errorf("the image unpacks to more than the limit of %d MiB", most>>20)
		}
		return ctx.Err()
	}}
}

var errWrongLayer = errors.New("it does not match the digest in the image's configuration")

func (l *layers) apply(i int, unpacker *rootfs.Unpacker, stored, decompressed *image.Meter) (err error) {
	var content io.ReadCloser
	if l.remote {
		defer os.Remove(l.file(i))
		content, err = os.Open(l.file(i))
	} else {
		content, err = l.open(l.layers[i].Digest)
	}
	if err != nil {
		return err
	}
	defer content.Close()
	stored.From = content
	plain, err := decompress(bufio.NewReaderSize(stored, bufferBytes))
	if err != nil {
		return err
	}
	defer plain.Close()
	sum := sha256.New()
	decompressed.From = io.TeeReader(plain, sum)
	if err := unpacker.Apply(decompressed); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, decompressed); err != nil {
		return err
	}
	// The id covers only the configuration, so this is what ties the contents to it.
	if idPrefix+hex.EncodeToString(sum.Sum(nil)) != l.diffIDs[i].String() {
		return errWrongLayer
	}
	return nil
}

// decompress goes by the first bytes, since media types are often wrong.
func decompress(stored *bufio.Reader) (io.ReadCloser, error) {
	magic, err := stored.Peek(4)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return gzip.NewReader(stored)
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		decoder, err := zstd.NewReader(stored, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(stored), nil
}
