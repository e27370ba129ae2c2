package proverpool

import (
	"fmt"
	"strings"
	"testing"

	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/mtls/mtlstest"
)

func TestParseAddresses(t *testing.T) {
	got, err := ParseAddresses("unix:///run/a.sock, provers.example.com:7443,[2001:db8::1]:1,")
	if fmt.Sprint(got) != "[unix:/run/a.sock provers.example.com:7443 [2001:db8::1]:1]" {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"unix:a.sock", "/run/a.sock", "example.com", ":7443", "example.com:0", "example.com:70000", "dns:///example.com:1", "a@b:1"} {
		if _, err := ParseAddresses(bad); !strings.Contains(fmt.Sprint(err), "HOST:PORT") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}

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
