package confine

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
)

// systemFolders are writable only to a policy that names them.
var systemFolders = []string{"/run/openshell", "/proc", "/dev", "/sys"}

var errRedirected = errors.New("list the real path if that is to be writable")

// checkRedirect refuses a writable rule that a symlink turns on what the report would call
// read-only. No workload made that link, but an image may have any.
func checkRedirect(rule *resolvedRule, all []*resolvedRule) error {
	if !rule.GetWritable() || !rule.linked {
		return nil
	}
	text, target := filepath.Clean(rule.GetPath()), rule.path.realPath
	refuse := func(format string, args ...any) error {
		return fmt.Errorf("it leads through a symlink to %q, which %s; %w", target, fmt.Sprintf(format, args...), errRedirected)
	}
	if target == "/" {
		return refuse("holds every file")
	}
	if i := slices.IndexFunc(systemFolders, func(dir string) bool { return within(dir, target) }); i >= 0 {
		return refuse("holds %s", systemFolders[i])
	}
	around, isException := "", false
	for _, other := range all {
		// Every path lies in /, so a rule for it says nothing about this one.
		otherText := filepath.Clean(other.GetPath())
		if other.err != nil || other.GetWritable() || otherText == "/" {
			continue
		}
		// Where the rules' own texts are nested, the link opens nothing that the policy does not show.
		if within(other.path.realPath, target) && !within(otherText, text) {
			return refuse("holds the read-only %q", other.GetPath())
		}
		if within(target, other.path.realPath) {
			around = other.GetPath()
		}
		isException = isException || within(text, otherText)
	}
	if around != "" && !isException {
		return refuse("lies in the read-only %q", around)
	}
	return nil
}
