package identity

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/openshell/openshell/gateway/internal/fault"
)

type holder struct {
	*x509.Certificate
	key ed25519.PrivateKey
}

// issue signs a user's certificate, as changed. The zero holder makes one that signs itself.
func (h holder) issue(change func(*x509.Certificate)) holder {
	template, key := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "alice", OrganizationalUnit: []string{"users"}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, newKey()
	change(template)
	if h.key == nil {
		h = holder{template, key}
	}
	return holder{must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, h.Certificate, key.Public(), h.key)))), key}
}

func asItIs(*x509.Certificate) {}

func asAuthority(c *x509.Certificate) {
	c.Subject.CommonName, c.IsCA, c.BasicConstraintsValid, c.KeyUsage = rand.Text(), true, true, x509.KeyUsageCertSign
}

func (h holder) save(t *testing.T, file string) string {
	if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: h.Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestOnlyAUsersCertificateFromTheAuthorityIsAUser(t *testing.T) {
	root := holder{}.issue(asAuthority)
	v := newVerifier(t, Config{ClientAuthority: root.save(t, filepath.Join(t.TempDir(), "ca.crt"))})
	between := root.issue(asAuthority)
	user, err := v.FromCertificate([]*x509.Certificate{between.issue(asItIs).Certificate, between.Certificate})
	if err != nil || user.Subject != "alice" || user.Provider != "mtls" || !user.Admitted || user.Admin || user.Expires.IsZero() {
		t.Errorf("got %+v, %v", user, err)
	}
	for name, h := range map[string]holder{
		"the authority's own": root,
		"a stranger's":        holder{}.issue(asAuthority).issue(asItIs),
		"an expired one":      root.issue(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }),
		"a server's":          root.issue(func(c *x509.Certificate) { c.ExtKeyUsage[0] = x509.ExtKeyUsageServerAuth }),
		"one with no usage":   root.issue(func(c *x509.Certificate) { c.ExtKeyUsage = nil }),
		"one with no name":    root.issue(func(c *x509.Certificate) { c.Subject.CommonName = "" }),
		"a service's":         root.issue(func(c *x509.Certificate) { c.URIs = []*url.URL{must(url.Parse("spiffe://openshell/service/audit"))} }),
	} {
		if _, err := v.FromCertificate([]*x509.Certificate{h.Certificate}); !fault.Unauthenticated.Is(err) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAReplacedAuthorityTakesEffectAtOnce(t *testing.T) {
	old, next, file := holder{}.issue(asAuthority), holder{}.issue(asAuthority), filepath.Join(t.TempDir(), "ca.crt")
	v := newVerifier(t, Config{ClientAuthority: old.save(t, file)})
	next.save(t, file)
	if _, err := v.FromCertificate([]*x509.Certificate{old.issue(asItIs).Certificate}); !fault.Unauthenticated.Is(err) {
		t.Errorf("from the old authority: %v", err)
	}
	renewed := []*x509.Certificate{next.issue(asItIs).Certificate}
	if _, err := v.FromCertificate(renewed); err != nil {
		t.Errorf("from the new authority: %v", err)
	}
	os.Remove(file)
	if _, err := v.FromCertificate(renewed); !fault.ServiceFailed.Is(err) {
		t.Errorf("with no authority: %v", err)
	}
}
