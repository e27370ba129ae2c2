package cache

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"

	"github.com/openshell/openshell/drivers/internal/image"
	it "github.com/openshell/openshell/drivers/internal/image/imagetest"
	"github.com/openshell/openshell/internal/egress"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// tenantOf gives a tenant a made-up network, in which every address leads to the registry.
// Only open.example.com is at one that its floor allows, and to dial another fails the test.
func tenantOf(t *testing.T, r *it.Registry, workspace string) *Tenant {
	secure, roots := httptest.NewTLSServer(r.Config.Handler), x509.NewCertPool()
	t.Cleanup(secure.Close)
	roots.AddCert(secure.Certificate())
	tenant := it.Must(NewTenant(&driverv1.Tenant{Workspace: workspace, InternalCidrs: []string{"10.1.0.0/16"}}))
	tenant.resolver = egress.Resolver{Lookup: func(_ context.Context, host string) ([]netip.Addr, error) {
		if host == "open.example.com" {
			return []netip.Addr{netip.MustParseAddr("10.1.0.1")}, nil
		}
		return []netip.Addr{netip.MustParseAddr("10.2.0.1")}, nil
	}}
	tenant.network = egress.Config{Roots: roots, Connect: func(_ context.Context, to string) (net.Conn, error) {
		if to != "10.1.0.1:443" {
			t.Errorf("%s was dialled", to)
		}
		return net.Dial("tcp", secure.Listener.Addr().String())
	}}
	return tenant
}

func TestATenantsPullStaysAboveTheFloor(t *testing.T) {
	it.NoLogins(t)
	r, c := it.NewRegistry(t), open(t, Config{})
	tenant, moved := tenantOf(t, r, "red"), saying("moved")
	r.Push("app", saying("public"))
	r.Push("moved", moved)
	if got := says(it.Must(c.PrepareFor(t.Context(), tenant, "open.example.com/app", false, quiet))); got != "public" {
		t.Errorf("got %q", got)
	}
	onLayer(r, moved, func(w http.ResponseWriter, req *http.Request) bool {
		http.Redirect(w, req, "https://closed.example.com/layer", http.StatusTemporaryRedirect)
		return true
	})
	for _, source := range []string{"closed.example.com/app", "10.2.0.1/app", r.Host + "/app", "open.example.com/moved"} {
		_, errCache := c.PrepareFor(t.Context(), tenant, source, false, quiet)
		_, errSave := tenant.Save(t.Context(), source, t.TempDir(), quiet)
		if got := fmt.Sprint(errCache, errSave); strings.Count(got, "OPENSHELL_INTERNAL_CIDRS") != 2 {
			t.Errorf("%s: got %s", source, got)
		}
	}
}

func TestATenantGetsNoImageOfAnothers(t *testing.T) {
	home, r, c := it.NoLogins(t), it.NewRegistry(t), open(t, Config{})
	t.Setenv("DOCKER_CONFIG", home)
	it.Must(0, os.WriteFile(home+"/config.json", fmt.Appendf(nil, `{"auths":{%q:{"username":%q,"password":%q},"open.example.com":{"username":%[2]q,"password":%[3]q}}}`,
		r.Host, it.User, it.Password), 0o600))
	secret, red := saying("secret"), tenantOf(t, r, "red")
	operators := r.Push("private/app", secret)
	id := it.Must(c.Prepare(t.Context(), operators, false, quiet)).ID
	// It has the private image's configuration, and other layers.
	r.Push("copy", forged{saying("other"), secret})
	for source, want := range map[string]string{
		"open.example.com/private/app": "OPENSHELL_OPERATOR_IMAGES", operators: "internal address", id: "by its id",
		it.Save(t, secret): "not an image reference", "open.example.com/copy": "does not match the digest",
	} {
		_, errCache := c.PrepareFor(t.Context(), red, source, false, quiet)
		_, errSave := red.Save(t.Context(), source, t.TempDir(), quiet)
		if got := fmt.Sprint(errCache, errSave); strings.Count(got, want) != 2 {
			t.Errorf("%s: got %s", source, got)
		}
	}

	for _, workspace := range []string{"red", "blue"} {
		r.Push("app", saying(workspace))
		if got := says(it.Must(c.PrepareFor(t.Context(), tenantOf(t, r, workspace), "open.example.com/app", false, quiet))); got != workspace {
			t.Errorf("%s got the image of %s", workspace, got)
		}
	}
}

// forged is an image with another's configuration.
type forged struct {
	v1.Image
	other v1.Image
}

func (f forged) RawConfigFile() ([]byte, error) { return f.other.RawConfigFile() }

func (f forged) ConfigName() (v1.Hash, error) { return f.other.ConfigName() }

func (f forged) Digest() (v1.Hash, error) { return partial.Digest(f) }

func (f forged) RawManifest() ([]byte, error) {
	manifest := it.Must(f.Image.Manifest()).DeepCopy()
	manifest.Config = it.Must(f.other.Manifest()).Config
	return json.Marshal(manifest)
}

func TestASavedImageIsTheOneThatWasPulled(t *testing.T) {
	r := it.NewRegistry(t)
	img := it.Must(mutate.Config(it.Image(v1.Config{}, it.Tar(it.File("f", "first")), it.Tar(it.File("f", "second"))), v1.Config{User: "7"}))
	r.Push("app", img)
	path := it.Must(tenantOf(t, r, "red").Save(t.Context(), "open.example.com/app", t.TempDir(), quiet))
	found := it.Must(open(t, Config{}).Prepare(t.Context(), path, false, quiet))
	if says(found) != "second" || found.ID != it.Must(img.ConfigName()).String() || !image.IsFile(path) {
		t.Errorf("got %+v", found)
	}
}
