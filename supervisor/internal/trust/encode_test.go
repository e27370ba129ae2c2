package trust

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"strconv"
	"testing"

	"pgregory.net/rapid"
	"software.sslmate.com/src/go-pkcs12"
)

func TestEncodersWriteWhatTheLibrariesDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var certificates [][]byte
		var entries []pkcs12.TrustStoreEntry
		var wantPEM []byte
		// Neither format reads a certificate. The sizes cross each width of a DER length.
		for i, size := range rapid.SliceOfN(rapid.OneOf(rapid.IntRange(1, 300), rapid.IntRange(1, 7000)), 1, 120).Draw(t, "sizes") {
			der := bytes.Repeat([]byte{byte(i), byte(size), 0xff}, size)[:size]
			certificates = append(certificates, der)
			entries = append(entries, pkcs12.TrustStoreEntry{Cert: &x509.Certificate{Raw: der}, FriendlyName: "root" + strconv.Itoa(i)})
			wantPEM = append(wantPEM, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
		}
		if got := encodePEM(certificates); !bytes.Equal(got, wantPEM) {
			t.Fatalf("the PEM is\n%s\nnot\n%s", got, wantPEM)
		}
		want, err := pkcs12.Passwordless.EncodeTrustStoreEntries(entries, "")
		if err != nil {
			t.Fatal(err)
		}
		if got, err := encodeForJava(certificates); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("the Java store is\n%x (%v), not\n%x", got, err, want)
		}
	})
}
