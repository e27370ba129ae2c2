// Package apparmor holds the profile that lets OpenShell make user namespaces on Ubuntu.
package apparmor

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/openshell/openshell/internal/lazyregexp"
)

//go:embed openshell
var profile string

// plainPath has nothing that a profile would read as a pattern or as syntax.
var plainPath = lazyregexp.New(`^(/[\pL\pN_.+ -]+)+$`)

// Profile returns the profile for the programs in a folder.
func Profile(folder string) (string, error) {
	if !plainPath.MatchString(folder) {
		return "", fmt.Errorf("an AppArmor profile cannot name %q; move the programs to a folder such as /usr/local/bin", folder)
	}
	return strings.Replace(profile, `"/usr/local/bin/`, `"`+folder+"/", 1), nil
}
