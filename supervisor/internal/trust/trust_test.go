package trust

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func newAuthority(t *testing.T) *Authority {
	t.Helper()
	a, err := NewAuthority("box")
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestLeafVerifiesOnlyUnderItsOwnSandbox(t *testing.T) {
	ours, theirs := newAuthority(t), newAuthority(t)
	for _, host := range []string{"api.example.com", "203.0.113.9", "2001:db8::1", strings.Repeat("long.", 20) + "test"} {
		leaf, err := ours.Leaf(host)
		if err != nil {
			t.Fatal(err)
		}
		for _, a := range []*Authority{ours, theirs} {
			roots := x509.NewCertPool()
			roots.AddCert(a.certificate)
			if _, err := leaf.Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots}); (err == nil) != (a == ours) {
				t.Errorf("%s, own authority %v: %v", host, a == ours, err)
			}
		}
	}
}

func TestOperatorsKeyStaysOutOfTheSandbox(t *testing.T) {
	root := encodePEM([][]byte{newAuthority(t).certificate.Raw})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("hunter2")})
	path := filepath.Join(t.TempDir(), "roots.pem")
	if err := os.WriteFile(path, append(key, root...), 0o600); err != nil {
		t.Fatal(err)
	}
	files, err := newAuthority(t).Files(path)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range files {
		if bytes.Contains(content, []byte("PRIVATE")) || bytes.Contains(content, []byte("hunter2")) {
			t.Errorf("%s holds the key", name)
		}
		if strings.HasSuffix(name, ".crt") && !bytes.Contains(content, root) {
			t.Errorf("%s lacks the operator's root", name)
		}
	}
	if _, err := newAuthority(t).Files(path + ".absent"); err == nil || !strings.Contains(err.Error(), "SSL_CERT_FILE") {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestUsersOwnVariablesWin(t *testing.T) {
	env := map[string]string{"SSL_CERT_FILE": "/mine", "JAVA_TOOL_OPTIONS": "-Xmx1g"}
	AddEnv(env)
	if env["SSL_CERT_FILE"] != "/mine" || env["JAVA_TOOL_OPTIONS"] != "-Djavax.net.ssl.trustStore=/run/openshell/truststore.p12 -Xmx1g" {
		t.Errorf("got %v", env)
	}
}
