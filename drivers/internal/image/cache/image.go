package cache

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/account"
	"github.com/openshell/openshell/drivers/internal/image"
	"github.com/openshell/openshell/drivers/internal/image/rootfs"
	imagev1 "github.com/openshell/openshell/proto/openshell/image/v1"
)

const (
	idPrefix   = "sha256:"
	rootDir    = "root"
	recordFile = "image.json"
	// maxTableBytes bounds /etc/passwd and /etc/group.
	maxTableBytes = 1 << 20
	// maxSettingBytes bounds USER, WORKDIR and ENV together, well within what execve takes.
	maxSettingBytes = 128 << 10
)

var idPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// Image is one that is unpacked.
type Image struct {
	ID string `json:"-"`
	// Root must not be changed. What it holds is untrusted, so look in it with package rootfs.
	Root    string   `json:"-"`
	User    string   `json:"user,omitempty"`
	Workdir string   `json:"workdir,omitempty"`
	Env     []string `json:"env,omitempty"`
	// Bytes is roughly what it takes on disk.
	Bytes int64 `json:"bytes"`
}

// Get finds an image by its id, and counts as a use of it.
func (c *Cache) Get(id string) (*Image, error) {
	if !idPattern.MatchString(id) {
		return nil, image.Errorf(codes.InvalidArgument, "%.80q is not the id of an image; prepare the image first", id)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	found, err := c.load(id)
	if err != nil {
		return nil, image.Errorf(codes.NotFound, "the image %.19s is not in the cache (%w); create a sandbox from it to fetch it again", id, err)
	}
	now := c.config.Now()
	return found, os.Chtimes(filepath.Join(c.folder(id), recordFile), now, now)
}

func (c *Cache) folder(id string) string { return c.path(imagesDir, strings.TrimPrefix(id, idPrefix)) }

func (c *Cache) load(id string) (*Image, error) {
	found := &Image{ID: id, Root: filepath.Join(c.folder(id), rootDir)}
	text, err := os.ReadFile(filepath.Join(c.folder(id), recordFile))
	if err == nil {
		_, err = os.Lstat(found.Root)
	}
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	return found, json.Unmarshal(text, found)
}

// Describe is the last message of PrepareImage.
func (i *Image) Describe() (*imagev1.Image, error) {
	policy, err := i.read(image.PolicyPath, image.MaxPolicyBytes)
	return &imagev1.Image{Id: i.ID, User: i.User, Workdir: i.Workdir, Policy: policy}, err
}

// Accounts is what the image says about its users.
func (i *Image) Accounts() (account.Image, error) {
	passwd, errPasswd := i.read("/etc/passwd", maxTableBytes)
	group, errGroup := i.read("/etc/group", maxTableBytes)
	return account.Image{User: i.User, Passwd: string(passwd), Group: string(group)}, errors.Join(errPasswd, errGroup)
}

// read returns nil for a file that the image lacks.
func (i *Image) read(p string, limit int64) ([]byte, error) {
	text, err := rootfs.ReadFile(i.Root, p, limit)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, image.Errorf(codes.InvalidArgument, "the image's %w; correct that and build it again", err)
	}
	return text, nil
}

// settle makes WORKDIR absolute, as engines do, and checks the settings' size.
func (i *Image) settle() error {
	if i.Workdir != "" && !path.IsAbs(i.Workdir) {
		i.Workdir = path.Join("/", i.Workdir)
	}
	size := len(i.User) + len(i.Workdir) + len(i.Env)
	for _, entry := range i.Env {
		size += len(entry)
	}
	if size > maxSettingBytes {
		return image.Errorf(codes.InvalidArgument, "the image's ENV, USER and WORKDIR are larger than the limit of %d KiB; keep long values in files", maxSettingBytes>>10)
	}
	return nil
}
