package credstore

import (
	"encoding/base64"
	"testing"

	"github.com/openshell/openshell/credstore/internal/vault"
	"github.com/openshell/openshell/internal/vaulttest"
)

// The databases of each release are in e2e/testdata/stored. This is what they left in Vault.
func TestTheFirstFormatsInVaultAreRead(t *testing.T) {
	server := vaulttest.Start(t)
	_, err := server.KVv2("secret").Put(t.Context(), "openshell/web/key-1", map[string]any{"format": "1", "value": "aHVudGVyMi0A/y1odW50ZXIy"})
	check(t, err)
	check(t, start(t, t.TempDir(), onVault(server, backendKV)).get("web/key-1"))

	server.Write("transit/keys/openshell")
	wrapped, _ := server.Write("transit/encrypt/openshell", "plaintext", base64.StdEncoding.EncodeToString([]byte("a data key"))).Data["ciphertext"].(string)
	env := onVault(server, backendTransit)
	o, err := readOptions(func(name string) string { return env[name[len("OPENSHELL_"):]] })
	check(t, err)
	client, err := vault.Connect(o.vault)
	check(t, err)
	defer client.Close()
	key, err := vault.Transit{Client: client, Mount: o.mount, Key: o.path}.Unwrap(t.Context(), "transit:transit/openshell", []byte(wrapped))
	if string(key) != "a data key" {
		t.Errorf("the data key is %q: %v", key, err)
	}
}
