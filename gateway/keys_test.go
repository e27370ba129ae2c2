package gateway

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/openshell/openshell/internal/mtls/mtlstest"
)

func TestSupervisorsGetAnAuthorityWithoutItsKey(t *testing.T) {
	files := mtlstest.NewAuthority(t).Server("gateway.test")
	certificate, both := must(os.ReadFile(files.Authority)), filepath.Join(t.TempDir(), "both.pem")
	must(0, os.WriteFile(both, slices.Concat(must(os.ReadFile(files.Key)), certificate), 0o600))
	if got := must(readAuthority(both)); !bytes.Equal(got, certificate) {
		t.Error("more than the certificate was passed on")
	}
	for want, config := range map[string]Config{
		"needs an address":   {Shared: &Shared{}},
		"is not HOST:PORT":   {Shared: &Shared{SupervisorAddress: "https://gateway.test"}},
		"is not a PEM file":  {Shared: &Shared{SupervisorAddress: "gateway.test:443", SupervisorAuthority: files.Key}},
		"life cannot be -1s": {Options: Options{TokenLife: -time.Second}},
	} {
		if _, err := openKeyring(t.Context(), nil, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
