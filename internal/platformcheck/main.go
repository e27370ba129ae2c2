// Command platformcheck type-checks what we ship for the platforms that no test runs on.
// That takes seconds, where a build for each takes minutes.
package main

import (
	"fmt"
	"os"

	"golang.org/x/tools/go/packages"
)

func main() {
	if !check("linux", "./cmd/...") || !check("darwin", "./cmd/openshell", "./sdk/go/...") {
		os.Exit(1)
	}
}

func check(system string, patterns ...string) bool {
	loaded, err := packages.Load(&packages.Config{
		Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedTypes | packages.NeedSyntax,
		Env:  append(os.Environ(), "CGO_ENABLED=0", "GOARCH=arm64", "GOOS="+system),
	}, patterns...)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	if len(loaded) == 0 || packages.PrintErrors(loaded) > 0 {
		fmt.Fprintf(os.Stderr, "%v does not build for %s/arm64\n", patterns, system)
		return false
	}
	return true
}
