package limits

import (
	"path"
	"slices"
	"strings"

	"github.com/openshell/openshell/gateway/internal/fault"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// checkApart keeps a tenant's sandbox from the files and ports of the machine that runs it.
func (w *Warden) checkApart(spec *gatewayv1.SandboxSpec) error {
	switch {
	case w.config.Floor == nil:
	case len(spec.GetMounts())+len(spec.GetSymlinks())+len(spec.GetHiddenPaths()) > 0:
		return fault.NotOnShared.New("--mount: a shared gateway shows a sandbox no file of its machine or yours; " +
			"put the files in an image, or copy them in with `openshell sandbox upload`")
	case len(spec.GetHostPorts()) > 0:
		return fault.NotOnShared.New("--host-port: a shared gateway opens no port of its machine; allow the service's own address in the policy")
	}
	return nil
}

// ImageRequest says how a driver is to fetch an image for a workspace, or why it may not.
func (w *Warden) ImageRequest(workspace, image string, can *driverv1.Capabilities) (*driverv1.PrepareImageRequest, error) {
	request := &driverv1.PrepareImageRequest{Image: image}
	switch {
	case w.config.Floor == nil, !can.GetImages(), image == can.GetDefaultImage():
	case path.IsAbs(image):
		return nil, fault.NotOnShared.New("--from: a shared gateway reads no image from a file; push it to a registry, and give its name")
	case slices.ContainsFunc(w.config.OperatorImages, func(listed string) bool { return covers(listed, image) }):
	case !can.GetTenantImages():
		return nil, fault.NotOnShared.New("--from: the %s driver cannot keep a pull from internal addresses and the operator's logins; "+
			"use its default image, or ask the operator to list yours in OPENSHELL_OPERATOR_IMAGES", can.GetName())
	default:
		request.Tenant = &driverv1.Tenant{Workspace: workspace, InternalCidrs: w.config.Floor.CIDRs(), ClosedCidrs: w.config.Floor.ClosedCIDRs()}
	}
	return request, nil
}

// covers compares spellings, so another spelling of a listed image is merely fetched as a tenant's.
func covers(listed, image string) bool {
	rest, found := strings.CutPrefix(image, listed)
	switch {
	case !found || listed == "":
		return false
	case strings.HasSuffix(listed, "/"):
		// A registry may clean the path, and so leave the prefix.
		return !strings.Contains(rest, "..") && !strings.Contains(rest, "%")
	case strings.ContainsAny(path.Base(listed), ":@"):
		// A digest behind a tag takes the tag's place.
		return rest == ""
	}
	// With a slash behind it, the name would be a host's.
	return rest == "" || strings.ContainsAny(rest[:1], ":@") && !strings.Contains(rest, "/")
}
