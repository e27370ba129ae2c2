package checks

import (
	"errors"
	"io"
	"path"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/drivers/conformance/internal/probe"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

func capabilities(t *trial) {
	claimed := t.Rig.Capabilities
	t.require(claimed.GetName() != "", "it has no name")
	t.require(path.IsAbs(claimed.GetHome()), "its home, %q, is not an absolute path", claimed.GetHome())
	t.require(claimed.GetImages() || claimed.GetDefaultImage() == "", "it has a default image, but no images")
	t.require(claimed.GetMounts() || !claimed.GetMapsOwner(), "it maps the owner of mounts, but has no mounts")

	box := t.shared()
	view := ask(t, box.probe(t), probe.Look, probe.None{})
	t.require(view.Home == claimed.GetHome() && view.Workdir == claimed.GetHome(),
		"its home is %q, but a workload has HOME=%q and starts in %q", claimed.GetHome(), view.Home, view.Workdir)
	if claimed.GetImages() {
		id, err := t.prepareImage(t.Rig.Image)
		t.must("prepare an image again", err)
		t.require(id == box.lastStart(t).Request.GetSpec().GetImage(), "the same image has another id when it is prepared again")
		_, err = t.prepareImage(t.Rig.Path("missing.tar"))
		t.refused("an image file that is missing", err, codes.NotFound, codes.InvalidArgument, codes.FailedPrecondition)
	} else {
		t.refusedSpec("an image, which it does not claim,", func(spec *driverv1.SandboxSpec) { spec.Image = "sha256:0" })
	}
	if !claimed.GetMounts() {
		t.refusedSpec("a mount, which it does not claim,", func(spec *driverv1.SandboxSpec) {
			spec.Mounts = []*driverv1.Mount{{HostPath: t.Rig.Image, Path: "/mnt"}}
		})
	}
	t.note("images: %v, mounts: %v", claimed.GetImages(), claimed.GetMounts())
}

func (t *trial) prepareImage(name string) (id string, err error) {
	stream, err := t.Rig.Driver.PrepareImage(t.ctx, &driverv1.PrepareImageRequest{Image: name})
	if err != nil {
		return "", err
	}
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return id, nil
		}
		if err != nil {
			return "", err
		}
		id = message.GetImage().GetId()
	}
}

func badRequests(t *trial) {
	t.refusedSpec("the user root", func(spec *driverv1.SandboxSpec) { spec.User = "0" })
	t.refusedSpec("a negative limit", func(spec *driverv1.SandboxSpec) { spec.Limits = &driverv1.Limits{MemoryBytes: -1} })
	_, err := t.Rig.Driver.StartSandbox(t.ctx, &driverv1.StartSandboxRequest{Spec: t.goodSpec(), Generation: 1})
	t.refused("a start with no bootstraps", err, codes.InvalidArgument)
	for _, instance := range t.list() {
		t.require(slices.Contains(t.Rig.UIDs(), instance.GetUid()), "it lists %q, which was only ever validated or refused", instance.GetUid())
	}
}

// goodSpec is one that the driver has run, under another uid.
func (t *trial) goodSpec() *driverv1.SandboxSpec {
	spec := proto.CloneOf(t.shared().lastStart(t).Request.GetSpec())
	spec.Uid = uuid.NewString()
	return spec
}

func (t *trial) refusedSpec(what string, spoil func(*driverv1.SandboxSpec)) {
	spec := t.goodSpec()
	_, err := t.Rig.Driver.ValidateSandbox(t.ctx, &driverv1.ValidateSandboxRequest{Spec: spec})
	t.must("validate a spec that has run", err)
	spoil(spec)
	_, err = t.Rig.Driver.ValidateSandbox(t.ctx, &driverv1.ValidateSandboxRequest{Spec: spec})
	t.refused(what, err, codes.InvalidArgument, codes.FailedPrecondition)
}

// refused requires an error with one of the codes, and a message.
func (t *trial) refused(what string, err error, want ...codes.Code) {
	t.require(err != nil, "%s was accepted", what)
	got := status.Convert(err)
	t.require(slices.Contains(want, got.Code()), "%s was refused with %v (%s), not %v", what, got.Code(), got.Message(), want)
	t.require(got.Message() != "", "%s was refused without a reason", what)
}
