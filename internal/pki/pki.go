// Package pki makes a certificate authority, and certificates for services and users, for a trial.
// It never replaces a file. Each holder gets a folder with ca.crt, tls.crt and tls.key.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/openshell/openshell/internal/mtls"
)

const (
	authorityLife = 10 * 365 * 24 * time.Hour
	// clockSkew lets a machine whose clock is behind take a new certificate.
	clockSkew = time.Hour
)

// Services are those that have an identity.
var Services = []string{mtls.Gateway, mtls.Credstore, mtls.Audit, mtls.Prover, mtls.Driver}

// Authority signs.
type Authority struct{ pair tls.Certificate }

// In returns the paths of a holder's files.
func In(folder string) mtls.Files {
	return mtls.Files{Certificate: filepath.Join(folder, "tls.crt"), Key: filepath.Join(folder, "tls.key"), Authority: filepath.Join(folder, "ca.crt")}
}

// PrivateFolder returns the folder to hide along with a key: its own, or the authority's if it lies as [In] has it in that one.
func PrivateFolder(key string) string {
	own := filepath.Dir(key)
	if _, err := os.Stat(filepath.Join(own, "..", "ca.key")); err == nil && key == In(own).Key {
		return filepath.Dir(own)
	}
	return own
}

// Create makes an authority, as ca.crt and ca.key in dir.
func Create(dir string) (*Authority, error) {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "OpenShell trial authority " + rand.Text()[:8]}, NotAfter: time.Now().Add(authorityLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	certificate, key, err := sign(template, nil)
	if err == nil {
		err = writeAll(dir, map[string][]byte{"ca.crt": certificate, "ca.key": key})
	}
	if err != nil {
		return nil, err
	}
	return Open(dir)
}

// Open loads the authority in dir.
func Open(dir string) (*Authority, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "ca.crt"), filepath.Join(dir, "ca.key"))
	if err != nil {
		return nil, fmt.Errorf("load the authority in %s: %w", dir, err)
	}
	if !pair.Leaf.IsCA || time.Now().After(pair.Leaf.NotAfter) {
		return nil, fmt.Errorf("%s has expired, or is not an authority's certificate; make a new one in another folder", filepath.Join(dir, "ca.crt"))
	}
	return &Authority{pair}, nil
}

// Server writes the certificate of a server that is reached by its name, on loopback, or at one of the hosts.
// One of [Services] gets its identity, and only the gateway's can be shown as a client's.
func (a *Authority) Server(folder, name string, hosts []string, until time.Time) error {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	if slices.Contains(Services, name) {
		template.URIs = []*url.URL{mtls.Identity(name)}
	}
	if name == mtls.Gateway {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	for _, host := range append([]string{name, "localhost", "127.0.0.1", "::1"}, hosts...) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return a.issue(folder, template, until)
}

// User writes the certificate of a person with that role.
func (a *Authority) User(folder, subject, role string, until time.Time) error {
	return a.issue(folder, &x509.Certificate{
		Subject: pkix.Name{CommonName: subject, OrganizationalUnit: []string{role}}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, until)
}

func (a *Authority) issue(folder string, template *x509.Certificate, until time.Time) error {
	template.KeyUsage, template.NotAfter, template.BasicConstraintsValid = x509.KeyUsageDigitalSignature, until, true
	certificate, key, err := sign(template, &a.pair)
	if err != nil {
		return err
	}
	return writeAll(folder, map[string][]byte{"ca.crt": encode("CERTIFICATE", a.pair.Leaf.Raw), "tls.crt": certificate, "tls.key": key})
}

// sign makes a key and its certificate. With no issuer, that signs itself.
func sign(template *x509.Certificate, issuer *tls.Certificate) (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if template.NotBefore = time.Now().Add(-clockSkew); issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: private}
	}
	if certificate, err = x509.CreateCertificate(rand.Reader, template, issuer.Leaf, private.Public(), issuer.PrivateKey); err != nil {
		return nil, nil, err
	}
	key, err = x509.MarshalPKCS8PrivateKey(private)
	return encode("CERTIFICATE", certificate), encode("PRIVATE KEY", key), err
}

func encode(kind string, data []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})
}

// writeAll writes every file or none.
func writeAll(folder string, files map[string][]byte) (err error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	for name, content := range files {
		path, mode := filepath.Join(folder, name), fs.FileMode(0o644)
		if filepath.Ext(name) == ".key" {
			mode = 0o600
		}
		file, openErr := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if openErr != nil {
			return openErr
		}
		defer func() {
			if err != nil {
				os.Remove(path)
			}
		}()
		_, writeErr := file.Write(content)
		if err := errors.Join(writeErr, file.Close()); err != nil {
			return err
		}
	}
	return nil
}
