// Package supervisorenv says what a supervisor gets of the environment in which its driver runs.
package supervisorenv

import (
	"os"

	"github.com/openshell/openshell/internal/telemetry"
)

// MemoryVariable bounds the memory of each supervisor.
const MemoryVariable = "OPENSHELL_SUPERVISOR_MEMORY"

// Current returns where traces go, whom to trust, how to resolve names, and how much memory to use.
func Current() []string {
	env := telemetry.ForChild()
	for _, name := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "LOCALDOMAIN", "RES_OPTIONS", MemoryVariable} {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}
