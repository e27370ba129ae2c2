package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/image"
	"github.com/openshell/openshell/policy"
)

// pull is the fetching of one reference.
type pull struct {
	ref name.Reference
	// loginErr matters only if the registry turns out to want a login.
	loginErr error
	// tenant is nil for the operator.
	tenant *Tenant
}

func openRegistry(ctx context.Context, tenant *Tenant, source string) (*origin, error) {
	ref, err := image.ParseReference(source)
	if err == nil && isLoopback((&url.URL{Host: ref.Context().RegistryStr()}).Hostname()) {
		ref, err = name.ParseReference(source, name.Insecure)
	}
	if err != nil {
		return nil, err
	}
	p, auth, connections := pull{ref: ref, tenant: tenant}, authn.Anonymous, newTransport()
	var login *authn.AuthConfig
	if tenant != nil {
		connections = tenant.transport()
	} else if login, p.loginErr = image.Login(ctx, ref); login != nil {
		auth = authn.FromConfig(*login)
	}
	from, err := p.open(ctx, remote.WithContext(ctx), remote.WithAuth(auth), remote.WithTransport(connections), remote.WithPlatform(image.Platform()), remote.WithUserAgent("openshell"))
	if err != nil {
		connections.CloseIdleConnections()
		return nil, p.explain(err)
	}
	from.close = connections.CloseIdleConnections
	return from, nil
}

func (p pull) open(ctx context.Context, options ...remote.Option) (*origin, error) {
	puller, err := remote.NewPuller(options...)
	if err != nil {
		return nil, err
	}
	found, err := puller.Get(ctx, p.ref)
	if err != nil {
		return nil, err
	}
	if err := checkIndex(found); err != nil {
		return nil, err
	}
	img, err := found.Image()
	if err != nil {
		return nil, err
	}
	manifest, err := img.Manifest()
	if err != nil {
		return nil, err
	}
	if config := manifest.Config; !config.MediaType.IsConfig() || config.Size <= 0 || config.Size > image.MaxDocumentBytes {
		return nil, fmt.Errorf("it is not a container image with a configuration of at most %d MiB", image.MaxDocumentBytes>>20)
	}
	config, err := img.RawConfigFile()
	// Layers are asked for by digest alone, so that no URL in the manifest is ever fetched.
	return &origin{config: config, layers: manifest.Layers, remote: true, open: func(digest v1.Hash) (io.ReadCloser, error) {
		var content io.ReadCloser
		layer, err := puller.Layer(ctx, p.ref.Context().Digest(digest.String()))
		if err == nil {
			content, err = layer.Compressed()
		}
		if err != nil {
			return nil, p.explain(err)
		}
		return content, nil
	}}, err
}

func checkIndex(found *remote.Descriptor) error {
	if !found.MediaType.IsIndex() {
		return nil
	}
	index, err := found.ImageIndex()
	if err != nil {
		return err
	}
	manifest, err := index.IndexManifest()
	if err == nil && !slices.ContainsFunc(manifest.Manifests, func(d v1.Descriptor) bool { return d.Platform == nil || d.Platform.Satisfies(image.Platform()) }) {
		return errWrongPlatform
	}
	return err
}

var errWrongPlatform = fmt.Errorf("it has no variant for %s; choose another tag, or build it with `--platform %[1]s`", image.Platform())

// explain quotes neither the registry's answer nor a URL, since either can hold a token.
func (p pull) explain(err error) error {
	host := p.ref.Context().RegistryStr()
	if errors.Is(err, errBelowFloor) {
		return image.Errorf(codes.FailedPrecondition, "the registry %s cannot be used: %w; %s", host, errBelowFloor, policy.FloorRemedy)
	}
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		switch status := answer.StatusCode; {
		case status == http.StatusNotFound:
			return image.Errorf(codes.NotFound, "the image %s was not found; check its name and tag", p.ref)
		case status == http.StatusTooManyRequests:
			return image.Errorf(codes.FailedPrecondition, "%s limits how much may be pulled; wait, or run `docker login %[1]s`", host)
		case status != http.StatusUnauthorized && status != http.StatusForbidden:
			return image.Errorf(codes.FailedPrecondition, "%s answered with HTTP status %d; check that it is a registry, or try again later", host, status)
		case p.tenant != nil:
			return image.Errorf(codes.FailedPrecondition, "access to the image %s was denied, or it does not exist; a shared gateway "+
				"logs in only for the images that its operator lists in OPENSHELL_OPERATOR_IMAGES", p.ref)
		case p.loginErr != nil:
			return image.Errorf(codes.FailedPrecondition, "%s wants a login: %w", host, p.loginErr)
		}
		return image.Errorf(codes.FailedPrecondition, "access to the image %s was denied, or it does not exist; check its name, or run `docker login %s`", p.ref, host)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	} else if _, ok := errors.AsType[net.Error](err); !ok {
		if errors.Is(err, errWrongPlatform) {
			return image.Errorf(codes.FailedPrecondition, "the image %s cannot run here: %w", p.ref, err)
		}
		return image.Errorf(codes.FailedPrecondition, "the image %s cannot be pulled: %.300s; check the name, or push the image again", p.ref, firstLine(err))
	}
	return image.Errorf(codes.FailedPrecondition, "the registry %s is unreachable: %w; check its name, the network and HTTPS_PROXY", host, err)
}

// firstLine drops the body that the library appends to some errors.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
