package gateway

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/openshell/openshell/internal/pgtest"
)

// databaseVariable has the URL of a PostgreSQL server, on which each world then makes its database.
const databaseVariable = "OPENSHELL_TEST_DATABASE"

func TestAllAgainOnPostgreSQL(t *testing.T) {
	t.Parallel()
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.skip", "OnPostgreSQL|^TestReplica")
	again.Env = append(os.Environ(), databaseVariable+"="+pgtest.Start(t, "").URL)
	if out, err := again.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Errorf("%v\n%s", err, out)
	}
}
