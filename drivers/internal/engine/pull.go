package engine

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/image"
)

// maxLayers is above what any engine can stack.
const maxLayers = 512

// Engines pass on a registry's refusal as text alone.
var (
	wantsLogin = regexp.MustCompile(`(?i)unauthorized|authentication required|no basic auth|denied|username/password`)
	notThere   = regexp.MustCompile(`(?i)not found|manifest unknown|name unknown`)
)

// fetch returns the id of an image that the engine has, or pulls it with the user's login.
func (c *connection) fetch(ctx context.Context, text string, refresh bool, progress report) (string, error) {
	reference, err := image.ParseReference(text)
	if err != nil {
		return "", err
	}
	if !refresh {
		if id, err := c.imageID(ctx, text); err != nil || id != "" {
			return id, err
		}
	}
	login, err := image.Login(ctx, reference)
	var options client.ImagePullOptions
	host := reference.Context().RegistryStr()
	if err == nil && login != nil {
		options.RegistryAuth, err = authconfig.Encode(registry.AuthConfig{
			ServerAddress: host, Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken,
		})
	}
	if err != nil {
		return "", err
	}
	progress("pulling", 0, 0)
	var id string
	if err = c.pull(ctx, text, options, progress); err == nil {
		id, err = c.imageID(ctx, text)
	}
	switch {
	case err == nil && id == "":
		err = errors.New("the engine gave no reason")
	case err == nil || client.IsErrConnectionFailed(err):
		return id, err
	case c.podman && strings.Contains(err.Error(), "HTTP response to HTTPS client"):
		return "", image.Errorf(codes.FailedPrecondition, "the registry %s speaks plain HTTP; list it with `insecure = true` in Podman's registries.conf", host)
	case wantsLogin.MatchString(err.Error()):
		return "", image.Errorf(codes.FailedPrecondition, "the registry refuses %s (%w); check the name, or run `docker login %s`", text, err, host)
	case notThere.MatchString(err.Error()):
		return "", image.Errorf(codes.NotFound, "the image %s was not found (%w); check its name and tag", text, err)
	}
	return "", image.Errorf(codes.FailedPrecondition, "%s cannot pull %s (%w); check that the engine can reach the registry, or give --from a file", c.title, text, err)
}

func (c *connection) pull(ctx context.Context, reference string, options client.ImagePullOptions, progress report) error {
	reply, err := c.ImagePull(ctx, reference, options)
	if err != nil {
		return err
	}
	defer reply.Close()
	activities := map[string]string{"Downloading": "downloading", "Extracting": "unpacking"}
	layers := map[string]map[string]jsonstream.Progress{"downloading": {}, "unpacking": {}}
	return readMessages(reply, func(message jsonstream.Message) {
		if layer, known := layers["downloading"][message.ID]; known && message.Status == "Download complete" {
			layers["downloading"][message.ID] = jsonstream.Progress{Current: layer.Total, Total: layer.Total}
		}
		activity := activities[message.Status]
		if activity == "" || message.Progress == nil || len(layers[activity]) > maxLayers {
			return
		}
		layers[activity][message.ID] = *message.Progress
		var done, total int64
		for _, layer := range layers[activity] {
			done, total = done+layer.Current, total+max(layer.Total, layer.Current)
		}
		progress(activity, done, total)
	})
}
