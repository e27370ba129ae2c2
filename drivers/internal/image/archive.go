package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
)

// A saved image has few members, with short names. Others are not indexed.
const (
	maxMembers    = 8192
	maxMemberName = 256
	maxLinks      = 8
	bufferBytes   = 256 << 10
)

var (
	gzipMagic = []byte{0x1f, 0x8b}
	zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}
)

// archive is the index of a tar file.
type archive struct {
	path string
	// plain is the decompressed copy of a gzipped file, since gzip cannot be read from the middle.
	plain   *os.File
	whole   *member
	members map[string]*member
	links   map[string]string
}

// member is a stretch of the decompressed file. It implements partial.CompressedLayer.
type member struct {
	in           *archive
	offset, size int64
	digest       v1.Hash
	kind         types.MediaType
}

// openRegular does not wait for the writer of a FIFO.
func openRegular(path string) (*os.File, int64, error) {
	var info fs.FileInfo
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err == nil {
		info, err = file.Stat()
	}
	if err := checkFile(path, info, err); err != nil {
		file.Close()
		return nil, 0, err
	}
	return file, info.Size(), nil
}

func scan(ctx context.Context, path, scratch string, progress func(done, total int64)) (_ *archive, err error) {
	// Merely opening a device can have an effect.
	if _, err := FileKey(path); err != nil {
		return nil, err
	}
	file, size, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	buffered := bufio.NewReaderSize(&Meter{From: file, After: func(done int64) error {
		progress(done, size)
		return ctx.Err()
	}}, bufferBytes)
	a := &archive{path: path, members: map[string]*member{}, links: map[string]string{}}
	defer func() {
		if err != nil {
			a.close()
		}
	}()
	var stream io.Reader = buffered
	// A file too short for this fails below.
	magic, _ := buffered.Peek(len(gzipMagic))
	if bytes.Equal(magic, gzipMagic) {
		stream, err = a.decompress(buffered, scratch)
	}
	if err == nil {
		err = a.index(stream)
	}
	switch _, coded := errors.AsType[codedError](err); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && !coded:
		return nil, Errorf(codes.InvalidArgument, "%s cannot be read as a tar file (%w); %s", path, err, fileRemedy)
	}
	return a, err
}

// decompress keeps what is read in a file with no name, which not even a killed process leaves behind.
func (a *archive) decompress(gzipped io.Reader, scratch string) (io.Reader, error) {
	stream, err := gzip.NewReader(gzipped)
	if err != nil {
		return nil, err
	}
	c := &copier{from: stream, path: a.path}
	if a.plain, c.err = os.CreateTemp(scratch, "image"); c.err == nil {
		c.to, c.err = a.plain, os.Remove(a.plain.Name())
	}
	// Tar's headers would otherwise each cost a write.
	return bufio.NewReaderSize(c, bufferBytes), nil
}

// copier is [io.TeeReader] that stays failed, and does not blame the file.
type copier struct {
	from io.Reader
	to   io.Writer
	path string
	err  error
}

func (c *copier) Read(p []byte) (n int, err error) {
	if c.err == nil {
		n, err = c.from.Read(p)
		_, c.err = c.to.Write(p[:n])
	}
	if c.err != nil {
		return 0, Errorf(codes.FailedPrecondition, "decompress %s: %w; free some space there, or give the file decompressed", c.path, c.err)
	}
	return n, err
}

func (a *archive) close() {
	if a.plain != nil {
		a.plain.Close()
	}
}

func (a *archive) index(stream io.Reader) error {
	whole := sha256.New()
	meter := &Meter{From: io.TeeReader(stream, whole), After: func(done int64) error {
		if done > MaxUnpackedBytes {
			return Errorf(codes.InvalidArgument, "%s holds more than the limit of %d GiB; use a smaller image", a.path, MaxUnpackedBytes>>30)
		}
		return nil
	}}
	entries, content := tar.NewReader(meter), bufio.NewReaderSize(nil, bufferBytes)
	for count := 0; ; count++ {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) && count == 0 {
			return errors.New("it is empty")
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		switch name := path.Join("/", header.Name); {
		case count >= maxMembers || len(name) > maxMemberName || len(header.Linkname) > maxMemberName:
		case header.Typeflag == tar.TypeSymlink:
			a.links[name] = path.Join(path.Dir(name), header.Linkname)
		case header.Typeflag == tar.TypeLink:
			a.links[name] = path.Join("/", header.Linkname)
		case header.Typeflag == tar.TypeReg && header.PAXRecords["GNU.sparse.major"]+header.PAXRecords["GNU.sparse.map"] == "":
			m, sum := &member{in: a, offset: meter.Done, size: header.Size}, sha256.New()
			content.Reset(entries)
			magic, _ := content.Peek(len(zstdMagic))
			m.kind = layerKind(magic)
			if _, err := content.WriteTo(sum); err != nil {
				return err
			}
			m.digest, a.members[name] = digestOf(sum), m
		}
	}
	// The padding counts towards the digest, and gzip's checksum comes after it.
	_, err := io.Copy(io.Discard, meter)
	a.whole = &member{in: a, size: meter.Done, digest: digestOf(whole), kind: types.OCIUncompressedLayer}
	return err
}

func layerKind(magic []byte) types.MediaType {
	switch {
	case bytes.HasPrefix(magic, gzipMagic):
		return types.OCILayer
	case bytes.HasPrefix(magic, zstdMagic):
		return types.OCILayerZStd
	}
	return types.OCIUncompressedLayer
}

func digestOf(sum hash.Hash) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum.Sum(nil))}
}

// find follows links, with which `docker save` stores a repeated layer once.
func (a *archive) find(name string) (*member, error) {
	at := path.Join("/", name)
	for range maxLinks {
		if m := a.members[at]; m != nil {
			return m, nil
		}
		at = a.links[at]
	}
	return nil, fmt.Errorf("%.100q is missing from the file; save the image again", name)
}

func (m *member) Digest() (v1.Hash, error)            { return m.digest, nil }
func (m *member) Size() (int64, error)                { return m.size, nil }
func (m *member) MediaType() (types.MediaType, error) { return m.kind, nil }

// Compressed fails at its end if a plain file has changed since it was indexed.
func (m *member) Compressed() (io.ReadCloser, error) {
	if m.in.plain != nil {
		return io.NopCloser(io.NewSectionReader(m.in.plain, m.offset, m.size)), nil
	}
	file, _, err := openRegular(m.in.path)
	if err != nil {
		return nil, err
	}
	return &memberReader{Closer: file, member: m, from: io.NewSectionReader(file, m.offset, m.size), sum: sha256.New()}, nil
}

type memberReader struct {
	io.Closer
	member *member
	from   io.Reader
	sum    hash.Hash
}

func (r *memberReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.sum.Write(p[:n])
	if errors.Is(err, io.EOF) && digestOf(r.sum) != r.member.digest {
		err = fmt.Errorf("%s changed while it was being read; try again once it is written", r.member.in.path)
	}
	return n, err
}
