package version

import goversion "go/version"

// patchedGo has, for each series, the first Go without a known flaw in the HTTP and TLS code that faces a workload.
// `make vulncheck` says when to raise these, and go.work's toolchain with them.
var patchedGo = []string{"go1.26.10", "go1.27.3"}

// PatchedGo returns the release of Go that mends the known flaws of the given one, or "" if it has none.
func PatchedGo(built string) string {
	for _, patched := range patchedGo {
		if goversion.Lang(built) == goversion.Lang(patched) && goversion.Compare(built, patched) < 0 {
			return patched
		}
	}
	return ""
}
