// Package mtlstest makes certificates for tests.
package mtlstest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/openshell/openshell/internal/mtls"
)

// Authority signs certificates that last an hour.
type Authority struct {
	t           testing.TB
	certificate *x509.Certificate
	key         ed25519.PrivateKey
	file        string
}

// NewAuthority returns one that nobody else trusts.
func NewAuthority(t testing.TB) *Authority {
	a := &Authority{t: t, certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}}
	_, a.key, _ = ed25519.GenerateKey(nil)
	a.file = a.sign(a.certificate, a.key)
	return a
}

// Client returns the files of a client that trusts this authority.
func (a *Authority) Client() mtls.Files {
	return a.issue(&x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
}

// Server returns the files of a server with that name or address.
func (a *Authority) Server(host string) mtls.Files {
	template := &x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	return a.issue(template)
}

func (a *Authority) issue(template *x509.Certificate) mtls.Files {
	_, key, _ := ed25519.GenerateKey(nil)
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	return mtls.Files{Certificate: a.sign(template, key), Key: a.write("PRIVATE KEY", encoded, err), Authority: a.file}
}

func (a *Authority) sign(template *x509.Certificate, key ed25519.PrivateKey) string {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Minute), time.Now().Add(time.Hour)
	encoded, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	return a.write("CERTIFICATE", encoded, err)
}

func (a *Authority) write(kind string, encoded []byte, err error) string {
	path := filepath.Join(a.t.TempDir(), "file.pem")
	if err == nil {
		err = os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: encoded}), 0o600)
	}
	if err != nil {
		a.t.Fatal(err)
	}
	return path
}
