package identity

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/openshell/openshell/gateway/internal/fault"
)

// maxChain is how many certificates a client may show.
const maxChain = 8

// FromCertificate verifies the chain of a client that has proved that it holds the first one's key.
func (v *Verifier) FromCertificate(chain []*x509.Certificate) (User, error) {
	switch {
	case v.clients == nil:
		return User{}, fault.Unauthenticated.New("this gateway takes no client certificates; use `openshell gateway login` or a service token")
	case len(chain) == 0 || len(chain) > maxChain:
		return User{}, fault.Unauthenticated.New("show a client certificate, with a chain of at most %d", maxChain)
	}
	roots, err := v.clients.current()
	if err != nil {
		return User{}, fault.ServiceFailed.New("the gateway cannot read the authority of client certificates; tell its operator")
	}
	leaf, between := chain[0], x509.NewCertPool()
	for _, certificate := range chain[1:] {
		between.AddCert(certificate)
	}
	_, err = leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: between, CurrentTime: v.now(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	switch {
	case err != nil:
		return User{}, fault.Unauthenticated.New("the client certificate is refused (%v); ask the gateway's operator for a new one", err)
	case namesService(leaf):
		return User{}, fault.Unauthenticated.New("the certificate is a service's; use one from `openshell certs user`")
	// Verify lets a certificate that names no usage, as an authority's own does, serve for all.
	case leaf.IsCA || !slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageClientAuth):
		return User{}, fault.Unauthenticated.New("the certificate is not made for client authentication; use one from `openshell certs user`")
	}
	name := leaf.Subject.CommonName
	return v.admit(User{Subject: name, DisplayName: name, Provider: "mtls", Roles: leaf.Subject.OrganizationalUnit, Expires: leaf.NotAfter})
}

func namesService(certificate *x509.Certificate) bool {
	for _, uri := range certificate.URIs {
		if uri.Scheme == "spiffe" && strings.EqualFold(uri.Host, "openshell") && strings.HasPrefix(uri.Path, "/service/") {
			return true
		}
	}
	return false
}

// authority is a PEM file that is parsed again whenever its text differs.
type authority struct {
	file string

	mu   sync.Mutex
	text []byte
	pool *x509.CertPool
}

func (a *authority) current() (*x509.CertPool, error) {
	text, err := os.ReadFile(a.file)
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.pool == nil || !bytes.Equal(text, a.text) {
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no PEM certificate", a.file)
		}
		a.text, a.pool = text, pool
	}
	return a.pool, nil
}
