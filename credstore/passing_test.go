package credstore

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
)

// The gateway lets a supervisor keep its keys through Unavailable, and through no other code.
func TestPassingVaultErrorsAreUnavailable(t *testing.T) {
	tokenFile := filepath.Join(t.TempDir(), "token")
	check(t, os.WriteFile(tokenFile, []byte("token"), 0o600))
	for answer, want := range map[int]codes.Code{
		412: codes.Unavailable, 429: codes.Unavailable, 500: codes.Unavailable, 502: codes.Unavailable, 504: codes.Unavailable,
		405: codes.FailedPrecondition,
	} {
		for step, failing := range map[string]string{"login": "/v1/", "read": "/v1/secret/"} {
			t.Run(fmt.Sprint(answer, " to a ", step), func(t *testing.T) {
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if strings.HasPrefix(r.URL.Path, failing) {
						w.WriteHeader(answer)
					}
					fmt.Fprint(w, `{"data": {}}`)
				}))
				t.Cleanup(server.Close)
				s := start(t, t.TempDir(), map[string]string{"CREDSTORE_BACKEND": backendKV, "VAULT_ADDR": server.URL, "VAULT_SECRET_FILE": tokenFile})
				fails(t, s.get("a/1"), want, fmt.Sprint("Vault answered ", answer))
			})
		}
	}
}
