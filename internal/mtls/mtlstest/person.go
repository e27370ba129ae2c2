package mtlstest

import (
	"crypto/x509"
	"crypto/x509/pkix"

	"github.com/openshell/openshell/internal/mtls"
)

// Person returns the files of a gateway's user with those roles.
func (a *Authority) Person(name string, roles ...string) mtls.Files {
	return a.issue(&x509.Certificate{Subject: pkix.Name{CommonName: name, OrganizationalUnit: roles}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
}
