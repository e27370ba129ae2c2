package engine

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/client"

	"github.com/openshell/openshell/drivers/internal/layout"
)

// guideLinks lead to where the runtime writes the advisor's guides while the advisor is on.
var guideLinks = []string{"/AGENTS.md", "/etc/openshell/skills"}

var tempFolders = []string{"/tmp", "/var/tmp"}

// furnish adds to a new container what a sandbox needs and its image lacks. The runtime is not root, and could not.
func (c *connection) furnish(ctx context.Context, id string, b *blueprint) error {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	var err error
	add := func(at string, header tar.Header, text string) {
		if b.view.has(at) {
			return
		}
		header.Name, header.Size, header.ModTime = strings.TrimPrefix(at, "/"), int64(len(text)), time.Now()
		errHeader := archive.WriteHeader(&header)
		_, errText := archive.Write([]byte(text))
		err = errors.Join(err, errHeader, errText)
	}
	own := tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, Uid: b.user.UID, Gid: b.user.GID}
	add(layout.Home, own, "")
	shared := tar.Header{Typeflag: tar.TypeDir, Mode: 0o1777}
	// The tmpfs that is mounted here takes this mode, whatever its options say.
	add(layout.RunDir, shared, "")
	links := maps.Clone(b.view.Links)
	for _, lacking := range b.image.Lacks {
		switch {
		case slices.Contains(tempFolders, lacking):
			add(lacking, shared, "")
		case slices.Contains(guideLinks, lacking):
			links[lacking] = path.Join(layout.RunDir, "advisor", path.Base(lacking))
		default:
			add(lacking, own, "")
		}
	}
	for _, at := range slices.Sorted(maps.Keys(links)) {
		add(at, tar.Header{Typeflag: tar.TypeSymlink, Mode: 0o777, Linkname: links[at]}, "")
	}
	passwd, group := b.user.Entries(b.image.Accounts)
	for at, text := range map[string]string{"/etc/passwd": passwd, "/etc/group": group} {
		if text != "" {
			add(at, tar.Header{Typeflag: tar.TypeReg, Mode: 0o644}, text)
		}
	}
	if err := errors.Join(err, archive.Close()); err != nil {
		return err
	}
	_, err = c.CopyToContainer(ctx, id, client.CopyToContainerOptions{DestinationPath: "/", Content: &packed})
	return err
}
