package local

import (
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/openshell/openshell/drivers/internal/contract"
	"github.com/openshell/openshell/drivers/internal/image"
	"github.com/openshell/openshell/drivers/internal/image/cache"
	"github.com/openshell/openshell/drivers/local/internal/state"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	imagev1 "github.com/openshell/openshell/proto/openshell/image/v1"
)

// PrepareImage implements the driver contract.
func (d *Driver) PrepareImage(req *driverv1.PrepareImageRequest, stream grpc.ServerStreamingServer[imagev1.Preparation]) error {
	tenant, err := cache.NewTenant(req.GetTenant())
	if err != nil {
		return contract.Refuse(image.Code(err), err)
	}
	var description *imagev1.Image
	prepared, err := d.images.PrepareFor(stream.Context(), tenant, req.GetImage(), req.GetRefresh(), image.NewReporter(stream.Send).Report)
	if err == nil {
		description, err = prepared.Describe()
	}
	if err != nil {
		return contract.Refuse(image.Code(err), err)
	}
	// The gateway then checks, and the policy opens, the folder that is really used. The runtime reports one that leads nowhere.
	if workdir, err := newImagePaths(prepared.Root).resolve(prepared.Workdir); err == nil {
		description.Workdir = workdir
	}
	return stream.Send(&imagev1.Preparation{Message: &imagev1.Preparation_Image{Image: description}})
}

// findImage returns nil for a sandbox without one. Its errors are gRPC statuses.
func (d *Driver) findImage(id string, record state.Record) (*cache.Image, error) {
	if (record.Generation > 0 || record.Image != "") && record.Image != id {
		return nil, contract.Refuse(codes.FailedPrecondition, errors.New("this sandbox's stored files belong with the image that it first had; create a new sandbox to run another"))
	}
	if id == "" {
		return nil, nil
	}
	found, err := d.images.Get(id)
	switch {
	case err == nil:
		return found, nil
	case image.Code(err) == codes.InvalidArgument:
		return nil, contract.Refuse(codes.InvalidArgument, err)
	}
	return nil, contract.Refuse(codes.FailedPrecondition, err)
}
