package project

import (
	"slices"

	"github.com/openshell/openshell/internal/lazyregexp"
)

// homeRun are like hostRun, but for a home folder.
var homeRun = []string{".ssh", ".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".gitconfig", ".config", ".local"}

// HostRuns reports whether shells, editors, agents or git act on a file or folder of that name without being asked.
func HostRuns(name string) bool {
	return slices.Contains(hostRun, name) || slices.Contains(homeRun, name)
}

// loginAnywhere finds a login in a URL under any key or in a section's name, and a password in an inline helper.
var loginAnywhere = lazyregexp.New(`(?i)://([^/@:\s]*:[^/@\s]+|[^/@:\s]{20,})@|password\s*=|smtppass\s*=`)

// ConfigHoldsLogin reports whether a file of git's settings has a password or token in it, or cannot be checked.
func ConfigHoldsLogin(path string) bool {
	config, err := readGitFile(path)
	return err != nil || holdsLogin(config) || loginAnywhere.MatchString(config)
}
