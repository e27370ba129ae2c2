package testbed

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// BaseImage is the name of the image that [Engine.ImportBase] makes.
const BaseImage = "localhost/base:1"

// ImportBase gives the engine a small image: busybox with its applets, /tmp, and the users root and nobody.
func (e *Engine) ImportBase(ctx context.Context) error {
	archive, err := baseArchive(ctx)
	if err != nil {
		return err
	}
	cmd := e.Docker(ctx, "import", "--change", `CMD ["/bin/sh"]`, "-", BaseImage)
	cmd.Stdin = archive
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("import %s: %w: %s", BaseImage, err, out)
	}
	return nil
}

func baseArchive(ctx context.Context) (*bytes.Buffer, error) {
	path, err := Busybox()
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	applets, err := exec.CommandContext(ctx, path, "--list").Output()
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	add := func(header tar.Header, content string) {
		header.Size = int64(len(content))
		headerErr := writer.WriteHeader(&header)
		_, contentErr := writer.Write([]byte(content))
		err = errors.Join(err, headerErr, contentErr)
	}
	add(tar.Header{Name: "bin/", Mode: 0o755}, "")
	add(tar.Header{Name: "etc/", Mode: 0o755}, "")
	add(tar.Header{Name: "root/", Mode: 0o700}, "")
	add(tar.Header{Name: "tmp/", Mode: 0o1777}, "")
	add(tar.Header{Name: "etc/passwd", Mode: 0o644}, "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
	add(tar.Header{Name: "etc/group", Mode: 0o644}, "root:x:0:\nnogroup:x:65534:\n")
	add(tar.Header{Name: "bin/busybox", Mode: 0o755}, string(program))
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			add(tar.Header{Name: "bin/" + applet, Mode: 0o777, Typeflag: tar.TypeSymlink, Linkname: "busybox"}, "")
		}
	}
	return &archive, errors.Join(err, writer.Close())
}
