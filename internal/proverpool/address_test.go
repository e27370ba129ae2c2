package proverpool

import (
	"fmt"
	"strings"
	"testing"

	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/mtls/mtlstest"
)

func TestHostsNeedTLSAndSocketsHaveNone(t *testing.T) {
	files := mtlstest.NewAuthority(t).Client()
	host, socket := []Address{{Host: "example.com", Port: 1}}, []Address{{Socket: "/s"}}
	for want, replicas := range map[string]Replicas{
		"<nil>":            {Addresses: host, TLS: files},
		"needs mutual TLS": {Addresses: host, TLS: mtls.Files{Authority: files.Authority}},
		"/absent":          {Addresses: host, TLS: mtls.Files{Certificate: files.Certificate, Key: "/absent", Authority: files.Authority}},
		"drop them":        {Addresses: socket, TLS: files},
	} {
		if err := replicas.Validate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
