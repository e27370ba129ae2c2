package proxy

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/openshell/openshell/supervisor/internal/mask"
)

// maxGRPCMessageBytes bounds a compressed gRPC message, before and after it is unpacked.
// It is the default limit of gRPC's own clients.
const maxGRPCMessageBytes = 4 << 20

// askForReadableReply leaves a server no compression but one that a mask can see through.
func askForReadableReply(header http.Header) {
	coding := "identity"
	if httpguts.HeaderValuesContainsToken(header["Accept-Encoding"], "gzip") {
		coding = "gzip"
	}
	header["Accept-Encoding"] = []string{coding}
	delete(header, "Grpc-Accept-Encoding")
}

// unpack undoes the compression of a response that is to be masked. The client gets it plain.
func unpack(response *http.Response, liveMask mask.Live, masked bool) error {
	if response.ContentLength == 0 || response.Request.Method == http.MethodHead || response.Body == http.NoBody || response.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	var body io.Reader = response.Body
	for _, name := range []string{"Content-Encoding", "Grpc-Encoding"} {
		packed := body
		switch coding := strings.ToLower(strings.Join(response.Header[name], ",")); {
		case coding == "", coding == "identity":
			continue
		case !masked:
			response.Body = io.NopCloser(packedReader{packed, liveMask})
			return nil
		case coding == "gzip" && name == "Grpc-Encoding":
			body = &grpcReader{src: packed}
		case coding == "gzip", coding == "x-gzip":
			body = newGzipMembers(packed)
		case coding == "deflate" && name == "Content-Encoding":
			body = &lazyReader{open: func() (io.Reader, error) { return zlib.NewReader(packed) }}
		default:
			return errors.New("the server used a compression that was not offered, in which a key could not be masked")
		}
		delete(response.Header, name)
		delete(response.Header, "Content-Length")
		response.ContentLength = -1
	}
	response.Body = io.NopCloser(body)
	return nil
}

// packedReader passes a compressed body on until its server gets a key, which could not be masked in it.
type packedReader struct {
	src  io.Reader
	mask mask.Live
}

func (r packedReader) Read(p []byte) (int, error) {
	n, err := r.src.Read(p)
	if r.mask() != nil {
		return 0, errors.New("the server now gets a key, and this response is compressed")
	}
	return n, err
}

// lazyReader lets the headers go out before the compressed stream's first bytes have come.
type lazyReader struct {
	open func() (io.Reader, error)
	src  io.Reader
}

func (r *lazyReader) Read(p []byte) (int, error) {
	if r.src == nil {
		src, err := r.open()
		if err != nil {
			return 0, err
		}
		r.src = src
	}
	return r.src.Read(p)
}

// gzipMembers reads a stream of gzip members. gzip.Reader alone would hold the end
// of one until the next had begun, which would delay a server that sends one an event.
type gzipMembers struct {
	src     *bufio.Reader
	member  *gzip.Reader
	between bool
}

func newGzipMembers(src io.Reader) io.Reader {
	return &gzipMembers{src: bufio.NewReader(src), member: new(gzip.Reader), between: true}
}

func (g *gzipMembers) Read(p []byte) (int, error) {
	if g.between {
		if err := g.member.Reset(g.src); err != nil {
			return 0, err
		}
		g.member.Multistream(false)
	}
	n, err := g.member.Read(p)
	if g.between = errors.Is(err, io.EOF); g.between {
		return n, nil
	}
	return n, err
}

// grpcReader rewrites gRPC's length-prefixed messages without their compression.
type grpcReader struct {
	src     io.Reader
	message io.Reader
}

func (g *grpcReader) Read(p []byte) (int, error) {
	for {
		if g.message != nil {
			if n, err := g.message.Read(p); n > 0 || !errors.Is(err, io.EOF) {
				return n, ignoreEOF(err)
			}
		}
		prefix := make([]byte, 5)
		if _, err := io.ReadFull(g.src, prefix); err != nil {
			return 0, err
		}
		content := io.LimitReader(g.src, int64(binary.BigEndian.Uint32(prefix[1:])))
		if prefix[0] != 0 {
			plain, err := io.ReadAll(io.LimitReader(newGzipMembers(content), maxGRPCMessageBytes+1))
			if err != nil || len(plain) > maxGRPCMessageBytes {
				return 0, errors.New("a compressed gRPC message is broken or too large")
			}
			prefix, content = binary.BigEndian.AppendUint32([]byte{0}, uint32(len(plain))), bytes.NewReader(plain)
		}
		g.message = io.MultiReader(bytes.NewReader(prefix), content)
	}
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
