package kubernetes

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/contract"
	"github.com/openshell/openshell/drivers/internal/image"
	"github.com/openshell/openshell/drivers/internal/image/cache"
	"github.com/openshell/openshell/drivers/kubernetes/internal/inpod"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	imagev1 "github.com/openshell/openshell/proto/openshell/image/v1"
)

const (
	maxFetches = 4
	// imagesDir caches what was found in each image. Its name holds the format's version, and it starts afresh when full.
	imagesDir                      = "images-v1"
	maxImageFiles, maxImageDirSize = 1024, 64 << 20
)

// inspected is an image that a node has run.
type inspected struct {
	// ID is a name, as a rule with a digest, so any driver can find the image again with nothing else.
	ID string
	inpod.Contents
}

func (d *driver) PrepareImage(req *driverv1.PrepareImageRequest, stream grpc.ServerStreamingServer[imagev1.Preparation]) error {
	if err := d.connect(); err != nil {
		return contract.Refuse(codes.FailedPrecondition, err)
	}
	found, err := d.prepare(stream.Context(), req, image.NewReporter(stream.Send).Report)
	if err != nil {
		return contract.Refuse(image.Code(err), err)
	}
	prepared := &imagev1.Image{Id: found.ID, User: found.Accounts.User, Workdir: found.Workdir, Policy: found.Policy}
	return stream.Send(&imagev1.Preparation{Message: &imagev1.Preparation_Image{Image: prepared}})
}

func (d *driver) prepare(ctx context.Context, req *driverv1.PrepareImageRequest, report cache.Report) (*inspected, error) {
	source, workspace, refresh := req.GetImage(), anyWorkspace, req.GetRefresh()
	known, resolve := source, func() (string, error) { return source, nil }
	tenant, err := cache.NewTenant(req.GetTenant())
	switch {
	case err != nil:
	case tenant != nil:
		if workspace = req.GetTenant().GetWorkspace(); workspace == anyWorkspace {
			return nil, image.Errorf(codes.InvalidArgument, "%q is no workspace", workspace)
		}
		known, err = d.keyFor(tenant, source)
		resolve = func() (string, error) { return d.pin(ctx, tenant, workspace, source, report) }
	case image.IsFile(source):
		known, err = image.FileKey(source)
		known, refresh, resolve = "file "+known, false, func() (string, error) { return d.push(ctx, source, report) }
	default:
		_, err = image.ParseReference(source)
	}
	if err != nil {
		return nil, err
	}
	return d.fetchOnce(ctx, known, workspace, refresh, func() (*inspected, error) {
		reference, err := resolve()
		if err != nil {
			return nil, err
		}
		if found := d.recallImage(reference); found != nil && isPinned(reference) {
			return found, nil
		}
		pullSecrets, err := d.pullSecretsOf(ctx, workspace, nil)
		if err != nil {
			return nil, err
		}
		report("pulling", 0, 0)
		return d.inspect(ctx, reference, refresh, pullSecrets, func(activity string) { report(activity, 0, 0) })
	})
}

// contentsOf looks again if the cache has been lost.
func (d *driver) contentsOf(ctx context.Context, id string, pullSecrets []string) (*inspected, error) {
	return d.fetchOnce(ctx, id, anyWorkspace, false, func() (*inspected, error) { return d.inspect(ctx, id, false, pullSecrets, unreported) })
}

// keyFor refuses a registry that the operator has not listed: a node follows one wherever it redirects.
func (d *driver) keyFor(tenant *cache.Tenant, source string) (string, error) {
	known, err := tenant.Key(source)
	if err != nil {
		return "", err
	}
	reference, _ := image.ParseReference(source) // Key has checked it.
	return "tenant " + known, d.operator.registries.check("registry", reference.Context().RegistryStr(), "")
}

func (d *driver) pin(ctx context.Context, tenant *cache.Tenant, workspace, source string, report cache.Report) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	secrets, err := d.granted(ctx, workspace)
	if err != nil {
		return "", err
	}
	reference, _ := image.ParseReference(source) // keyFor has checked it.
	login, err := loginFor(reference.Context(), secrets)
	if err != nil {
		return "", err
	}
	return tenant.Pin(ctx, source, login, report)
}

// push is the only way from a file to a node.
func (d *driver) push(ctx context.Context, path string, report cache.Report) (string, error) {
	repository, err := name.NewRepository(d.operator.pushRepository)
	if err != nil {
		return "", fmt.Errorf("a cluster cannot read a file of this machine; push the image and give its name, or set %sPUSH_REPOSITORY to a HOST/NAME that the nodes can pull from", variablePrefix)
	}
	file, err := image.OpenFile(ctx, path, d.StateDir, func(done, total int64) { report("reading", done, total) })
	if err != nil {
		return "", err
	}
	defer file.Close()
	digest, err := file.Digest()
	if err != nil {
		return "", err
	}
	// A registry may collect what has no tag.
	tag, auth := repository.Tag(digest.Hex), authn.Anonymous
	if login, err := image.Login(ctx, tag); err != nil {
		return "", err
	} else if login != nil {
		auth = authn.FromConfig(*login)
	}
	report("pushing", 0, 0)
	if err := cache.Push(ctx, tag, file, auth); err != nil {
		return "", err
	}
	return repository.Digest(digest.String()).Name(), nil
}

// fetchOnce answers from the cache, or has one caller at a time fill it. A workspace fetches one image at a time.
func (d *driver) fetchOnce(ctx context.Context, known, workspace string, refresh bool, fetch func() (*inspected, error)) (*inspected, error) {
	if found := d.recallImage(known); found != nil && !refresh {
		return found, nil
	}
	done, err := d.turns.take(ctx, "image "+known)
	if err != nil {
		return nil, err
	}
	defer done()
	if found := d.recallImage(known); found != nil && !refresh {
		return found, nil
	}
	slots := d.fetching
	if workspace != anyWorkspace {
		done, err := d.turns.take(ctx, "workspace "+workspace)
		if err != nil {
			return nil, err
		}
		defer done()
		slots = d.fetchingForTenants
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	found, err := fetch()
	if err == nil {
		d.rememberImage(found, known, found.ID)
	}
	return found, err
}

// imageFile depends on the cluster too, since an image may be on its nodes alone.
func (d *driver) imageFile(known string) string {
	return filepath.Join(d.StateDir, imagesDir, fmt.Sprintf("%x.json", sha256.Sum256([]byte(d.client.Context+"\x00"+known))))
}

func (d *driver) recallImage(known string) *inspected {
	var found inspected
	if text, err := os.ReadFile(d.imageFile(known)); err != nil || json.Unmarshal(text, &found) != nil {
		return nil
	}
	return &found
}

func (d *driver) rememberImage(found *inspected, names ...string) {
	dir := filepath.Join(d.StateDir, imagesDir)
	entries, _ := os.ReadDir(dir)
	var size int64
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
	}
	text, err := json.Marshal(found)
	if len(entries) > maxImageFiles || size > maxImageDirSize {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	err = errors.Join(err, os.MkdirAll(dir, 0o700))
	for _, known := range names {
		err = errors.Join(err, os.WriteFile(d.imageFile(known), text, 0o600))
	}
	if err != nil {
		d.Logger.Warn("cannot remember an image, so its next start will be slower", "error", err)
	}
}
