package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/contract"
	"github.com/openshell/openshell/drivers/internal/image"
	"github.com/openshell/openshell/drivers/internal/image/cache"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	imagev1 "github.com/openshell/openshell/proto/openshell/image/v1"
)

type report = func(activity string, done, total int64)

// PrepareImage implements the driver contract. The engine keeps the image, like any other.
func (d *Driver) PrepareImage(req *driverv1.PrepareImageRequest, stream grpc.ServerStreamingServer[imagev1.Preparation]) error {
	ctx, progress := stream.Context(), image.NewReporter(stream.Send).Report
	c, err := d.connect(ctx)
	if err != nil {
		return contract.Refuse(codes.FailedPrecondition, err)
	}
	var id string
	tenant, err := cache.NewTenant(req.GetTenant())
	switch {
	case err != nil:
	case tenant != nil:
		id, err = d.fetchFor(ctx, c, tenant, req.GetImage(), req.GetRefresh(), progress)
	case image.IsFile(req.GetImage()):
		id, err = d.importFile(ctx, c, req.GetImage(), progress)
	default:
		id, err = c.fetch(ctx, req.GetImage(), req.GetRefresh(), progress)
	}
	var found *contents
	if err == nil {
		found, err = d.contentsOf(ctx, c, id)
	}
	if client.IsErrConnectionFailed(err) {
		return d.failure(err)
	} else if err != nil {
		return contract.Refuse(image.Code(err), errors.New(inOwnWords(err)))
	}
	prepared := &imagev1.Image{Id: found.ID, User: found.Accounts.User, Workdir: found.Workdir, Policy: found.Policy}
	return stream.Send(&imagev1.Preparation{Message: &imagev1.Preparation_Image{Image: prepared}})
}

// imageID is empty if the engine has no such image.
func (c *connection) imageID(ctx context.Context, reference string) (string, error) {
	found, err := c.ImageInspect(ctx, reference)
	if errdefs.IsNotFound(err) {
		return "", nil
	}
	return found.ID, err
}

// importFile keeps one image for each path: that of the file as it now is.
func (d *Driver) importFile(ctx context.Context, c *connection, path string, progress report) (string, error) {
	key, err := image.FileKey(path)
	if err != nil {
		return "", err
	}
	tag := fmt.Sprintf("localhost/openshell-file-%.6x:%s", sha256.Sum256([]byte(path)), key)
	if id, err := c.imageID(ctx, tag); err != nil || id != "" {
		return id, err
	}
	select {
	case d.importing <- struct{}{}:
		defer func() { <-d.importing }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if id, err := c.imageID(ctx, tag); err != nil || id != "" {
		return id, err
	}
	return c.load(ctx, tag, path, d.StateDir, progress)
}

// load gives the engine a file's image under our own tag alone, so that it replaces none of the user's.
func (c *connection) load(ctx context.Context, tag, path, scratch string, progress report) (string, error) {
	opened, err := image.OpenFile(ctx, path, scratch, func(done, total int64) { progress("reading", done, total) })
	if err != nil {
		return "", err
	}
	defer opened.Close()
	config, err := opened.ConfigFile()
	if err == nil {
		err = image.CheckPlatform(config)
	}
	reference, errTag := name.NewTag(tag, name.WithDefaultRegistry(""))
	info, errFile := os.Stat(path)
	if err := errors.Join(err, errTag, errFile); err != nil {
		return "", err
	}
	saved, saving := io.Pipe()
	defer saved.Close()
	go func() { saving.CloseWithError(tarball.Write(reference, opened, saving)) }()
	answer, err := c.ImageLoad(ctx, &image.Meter{From: saved, After: func(done int64) error {
		progress("loading", done, max(done, info.Size()))
		return nil
	}}, client.ImageLoadWithQuiet(true))
	if err == nil {
		defer answer.Close()
		err = readMessages(answer, func(jsonstream.Message) {})
	}
	var id string
	if err == nil {
		id, err = c.imageID(ctx, tag)
	}
	if err != nil || id == "" {
		return "", image.Errorf(codes.FailedPrecondition, "%s cannot load %s: %w", c.title, path, errors.Join(err, ctx.Err()))
	}
	c.removeOlder(ctx, tag)
	return id, nil
}

// removeOlder drops the other tags of a repository of ours. The engine keeps any that a container uses.
func (c *connection) removeOlder(ctx context.Context, tag string) {
	repository, _, _ := strings.Cut(tag, ":")
	listed, _ := c.ImageList(ctx, client.ImageListOptions{Filters: client.Filters{}.Add("reference", repository)})
	for _, item := range listed.Items {
		for _, other := range slices.DeleteFunc(item.RepoTags, func(t string) bool { return t == tag || !strings.HasPrefix(t, repository+":") }) {
			_, _ = c.ImageRemove(ctx, other, client.ImageRemoveOptions{})
		}
	}
}

// readMessages returns the failure that an engine reports in the course of a reply.
func readMessages(reply io.Reader, each func(jsonstream.Message)) error {
	for messages := json.NewDecoder(reply); ; {
		var message struct {
			jsonstream.Message
			// Some versions of Podman fill in only this.
			Text string `json:"error"`
		}
		switch err := messages.Decode(&message); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case message.Error != nil:
			return errors.New(message.Error.Message)
		case message.Text != "":
			return errors.New(message.Text)
		}
		each(message.Message)
	}
}
