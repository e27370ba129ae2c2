package localgw

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// z3Library is a path if it has a slash, and otherwise a name for the loader to look for.
const z3Library = "OPENSHELL_Z3_LIBRARY"

// defaultImage is a path if it starts with a dot or a slash.
const defaultImage = "OPENSHELL_DEFAULT_IMAGE"

// The gateway outlives the command that starts it, so it gets only these variables
// and none of the caller's secrets. Those of its options that are flags travel as such.
var (
	passedNames = []string{
		"HOME", "PATH", "OPENSHELL_DB_URL", "OPENSHELL_AUDIT_DB_URL", "OPENSHELL_CREDSTORE_BACKEND", "OPENSHELL_CREDSTORE_DB_URL",
		"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
		"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_TLS_VERIFY", "CONTAINER_HOST", defaultImage, "OPENSHELL_SUPERVISOR_NETWORK", "OPENSHELL_SUPERVISOR_MEMORY",
		// With these, a registry's credential helper finds the login. None is a secret.
		"AWS_PROFILE", "AWS_REGION", "CLOUDSDK_CONFIG", "GNUPGHOME", "PASSWORD_STORE_DIR", "DBUS_SESSION_BUS_ADDRESS",
		"RES_OPTIONS", "LOCALDOMAIN", "LD_LIBRARY_PATH", z3Library,
	}
	passedPrefixes = []string{"XDG_", "OTEL_", "OPENSHELL_VAULT_", "OPENSHELL_DRIVER_OPT_", "OPENSHELL_KUBERNETES_"}
	// These are made absolute, since the gateway runs in another folder.
	passedPaths = []string{
		"OPENSHELL_HOME", "SSL_CERT_FILE", "DOCKER_CERT_PATH", "DOCKER_CONFIG", "REGISTRY_AUTH_FILE", "HOSTALIASES", "OPENSHELL_VAULT_CACERT", "OPENSHELL_VAULT_SECRET_FILE",
		"OPENSHELL_DB_URL_FILE", "OPENSHELL_CREDSTORE_KEY_FILE", "OPENSHELL_SERVICE_CERT", "OPENSHELL_SERVICE_KEY", "OPENSHELL_SERVICE_CA",
	}
	passedPathLists = []string{"SSL_CERT_DIR", "KUBECONFIG"}
)

func environment(caller []string) []string {
	passed := []string{} // nil would make os/exec pass everything
	for _, entry := range caller {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case slices.Contains(passedPaths, name), name == z3Library && strings.Contains(value, "/"), name == defaultImage && strings.HasPrefix(value, "."):
			passed = append(passed, name+"="+absolute(value))
		case slices.Contains(passedPathLists, name):
			paths := filepath.SplitList(value)
			for i, path := range paths {
				paths[i] = absolute(path)
			}
			passed = append(passed, name+"="+strings.Join(paths, string(filepath.ListSeparator)))
		case slices.Contains(passedNames, name),
			slices.ContainsFunc(passedPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }):
			passed = append(passed, entry)
		}
	}
	return passed
}

// ClientEnvironment is for a client that outlives its caller. It can start the same gateway from any folder.
func ClientEnvironment() []string {
	passed := environment(os.Environ())
	for name, value := range OnDemand() {
		passed = append(passed, Variable(name)+"="+value)
	}
	return passed
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil && path != "" {
		return full
	}
	return path
}
