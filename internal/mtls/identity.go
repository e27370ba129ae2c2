package mtls

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
)

// The names of services.
const (
	Gateway   = "gateway"
	Credstore = "credstore"
	Audit     = "audit"
	Prover    = "prover"
	Driver    = "driver"
)

// The organisational units of users' certificates, unless a gateway is told others.
const (
	UserRole  = "openshell-user"
	AdminRole = "openshell-admin"
)

const trustDomain = "openshell"

// Identity is the URI that a service's certificate has among its alternative names.
func Identity(service string) *url.URL {
	return &url.URL{Scheme: "spiffe", Host: trustDomain, Path: "/service/" + service}
}

// identityOf is empty for a plain certificate. One with several identities has none that matches.
func identityOf(certificate *x509.Certificate) string {
	var found []string
	for _, uri := range certificate.URIs {
		if uri.Scheme == "spiffe" && strings.EqualFold(uri.Host, trustDomain) {
			found = append(found, uri.String())
		}
	}
	return strings.Join(found, " and ")
}

func checkIdentity(certificate *x509.Certificate, service string, plainWillDo bool) error {
	switch shown, wanted := identityOf(certificate), Identity(service).String(); {
	case shown == wanted:
		return nil
	case shown != "":
		return fmt.Errorf("the certificate is that of %.100q, not of %s", shown, wanted)
	case slices.ContainsFunc(certificate.Subject.OrganizationalUnit, func(unit string) bool { return unit == UserRole || unit == AdminRole }):
		return fmt.Errorf("the certificate is a user's, not that of %s", wanted)
	case !plainWillDo:
		return fmt.Errorf("the certificate lacks the URI %s among its alternative names", wanted)
	}
	return nil
}

// expect adds the check of the other side's identity to that of its chain.
func expect(config *tls.Config, service string) {
	plain := identityOf(config.Certificates[0].Leaf) == ""
	config.VerifyConnection = func(state tls.ConnectionState) error {
		return checkIdentity(state.PeerCertificates[0], service, plain)
	}
}

// ClientOf is [Files.Client] for a connection that must lead to that service.
func (f Files) ClientOf(service, host string) (*tls.Config, error) {
	config, err := f.Client(host)
	if err == nil {
		expect(config, service)
	}
	return config, err
}

// ServerForGateways is [Files.Server] for a port that only gateways may use.
func (f Files) ServerForGateways() (*tls.Config, error) {
	return f.server(func(config *tls.Config) { expect(config, Gateway) })
}

// Suit fails unless the files load, and their certificate is the service's or a plain one.
func (f Files) Suit(service string) error { return f.check(service, true) }

// Identify fails unless the files load, their certificate is the service's, and their authority is one.
func (f Files) Identify(service string) error {
	if err := f.check(service, false); err != nil {
		return err
	}
	text, err := os.ReadFile(f.Authority)
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil && (certificate.IsCA || certificate.Version < 3) {
			return nil
		}
	}
	return cmp.Or(err, fmt.Errorf("%s holds a certificate that is no authority; give the one that signed it, such as ca.crt", f.Authority))
}

func (f Files) check(service string, plainWillDo bool) error {
	config, _, err := f.load()
	if err != nil {
		return err
	}
	if err := checkIdentity(config.Certificates[0].Leaf, service, plainWillDo); err != nil {
		return fmt.Errorf("%s: %w; `openshell certs init` makes one for each service", f.Certificate, err)
	}
	return nil
}
