package engine

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/moby/moby/client"

	"github.com/openshell/openshell/drivers/internal/layout"
)

// guideLinks lead to where the runtime writes the advisor's guides while the advisor is on.
var guideLinks = []string{"/AGENTS.md", "/etc/openshell/skills"}

var tempFolders = []string{"/tmp", "/var/tmp"}

// furnishing is something that a sandbox needs and its image lacks. The runtime is not root, and could not add it.
type furnishing struct {
	tar.Header
	text string
}

// planFurnishings gives each its real path, outside every mount: Docker copies as root, with the mounts in place.
func (b *blueprint) planFurnishings(ctx context.Context, f files) (err error) {
	add := func(at string, onlyIfAbsent bool, header tar.Header, text string) {
		real, there, errFollow := f.follow(ctx, at, b.view.has)
		if err = errors.Join(err, errFollow); err == nil && real != "/" && !b.view.has(real) && (there.Absent || !onlyIfAbsent) {
			header.Name = real[1:]
			b.furnishings = append(b.furnishings, furnishing{header, text})
		}
	}
	own := tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, Uid: b.user.UID, Gid: b.user.GID}
	shared := tar.Header{Typeflag: tar.TypeDir, Mode: 0o1777}
	add(layout.Home, false, own, "")
	// Whoever made the image for another user has not thought of ours.
	add(b.image.Workdir, b.user.FromImage || slices.Contains(tempFolders, b.image.Workdir), own, "")
	for _, bind := range b.view.Binds {
		// The engine would make these as root.
		for dir := path.Dir(bind.Path); len(dir) > len(b.home) && within(dir, b.home); dir = path.Dir(dir) {
			add(dir, true, own, "")
		}
	}
	// The tmpfs that is mounted here takes this mode, whatever its options say.
	add(layout.RunDir, false, shared, "")
	for _, folder := range tempFolders {
		add(folder, true, shared, "")
	}
	links := maps.Clone(b.view.Links)
	for _, guide := range guideLinks {
		links[guide] = path.Join(layout.RunDir, "advisor", path.Base(guide))
	}
	for _, at := range slices.Sorted(maps.Keys(links)) {
		// A link that lay in another would lead the copy elsewhere.
		if !slices.ContainsFunc(b.furnishings, func(other furnishing) bool { return other.Typeflag == tar.TypeSymlink && within(at, "/"+other.Name) }) {
			add(at, true, tar.Header{Typeflag: tar.TypeSymlink, Mode: 0o777, Linkname: links[at]}, "")
		}
	}
	passwd, group := b.user.Entries(b.image.Accounts)
	for at, text := range map[string]string{"/etc/passwd": passwd, "/etc/group": group} {
		if text != "" {
			add(at, false, tar.Header{Typeflag: tar.TypeReg, Mode: 0o644}, text)
		}
	}
	// Links come last, for the same reason, and a folder before what it holds.
	slices.SortStableFunc(b.furnishings, func(x, y furnishing) int {
		return cmp.Or(min(len(x.Linkname), 1)-min(len(y.Linkname), 1), cmp.Compare(x.Name, y.Name))
	})
	return err
}

// put copies into a container that is not running, and replaces whatever is in the way.
func (c *connection) put(ctx context.Context, id, folder string, furnishings []furnishing) (err error) {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, f := range furnishings {
		f.Size, f.ModTime = int64(len(f.text)), time.Now()
		errHeader := archive.WriteHeader(&f.Header)
		_, errText := archive.Write([]byte(f.text))
		err = errors.Join(err, errHeader, errText)
	}
	if err := errors.Join(err, archive.Close()); err != nil {
		return err
	}
	_, err = c.CopyToContainer(ctx, id, client.CopyToContainerOptions{DestinationPath: folder, Content: &packed, AllowOverwriteDirWithFile: true})
	return err
}
