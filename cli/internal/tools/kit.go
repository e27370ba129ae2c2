// Package tools finds what a sandbox must be shown of the host so that the caller's
// programs and toolchains run in it, without the files that hold their logins.
//
// A workload can plant symlinks and scripts wherever it may write, and a later run would
// follow them. So nothing that is reached through such a place is ever shown.
package tools

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/openshell/openshell/cli/internal/hostpath"
)

// maxPathEntries bounds how much of PATH is looked at.
const maxPathEntries = 128

// prefixParts are the folders of an installation that hold programs. Its settings lie beside them.
var prefixParts = []string{"bin", "sbin", "condabin", "lib", "lib64", "libexec", "include", "share"}

// loginFiles, from the top of an installation, can hold a registry's token.
var loginFiles = []string{"pip.conf", ".npmrc", "etc/npmrc", "npm/npmrc", "lib/node_modules/npm/npmrc", ".condarc", "condarc", "condarc.d", "conda-meta", "pkgs", "ssl/private"}

// Host is what the search needs to know of the caller.
type Host struct {
	Getenv func(string) string
	Homes  []string
	// Untrusted are the real paths of folders that workloads can write, or once could.
	Untrusted map[string]bool
}

// A Kit gathers what is to be shown.
type Kit struct {
	host   Host
	shared []string

	Items []Item
	// Links, from path to target, lead to the items.
	Links map[string]string
	// Hidden lie inside the items, or in system folders.
	Hidden []string
	Env    map[string]string
}

// An Item is one program or toolchain.
type Item struct {
	Name, Root string
	// Paths are real, and outside the system folders.
	Paths []string
}

// NewKit returns an empty kit.
func NewKit(host Host) *Kit {
	return &Kit{host: host, shared: host.sharedFolders(), Links: map[string]string{}, Env: map[string]string{}}
}

// Path returns the entries of the caller's PATH.
func (k *Kit) Path() []string {
	entries := filepath.SplitList(k.host.Getenv("PATH"))
	return entries[:min(len(entries), maxPathEntries)]
}

// resolve returns the real path of something that exists, unless a workload had a say in where it leads.
func (k *Kit) resolve(path string) (hostpath.Route, bool) {
	route, err := hostpath.Follow(path)
	return route, err == nil && filepath.IsAbs(path) && !route.Enters(k.host.Untrusted)
}

// show adds a path to an item, with the links on the way to it, and returns its real path or "".
func (k *Kit) show(name, root, path string) string {
	route, ok := k.resolve(path)
	if !ok || k.isShared(route.Real) {
		return ""
	}
	k.link(route)
	if hostpath.IsSystem(route.Real) || k.shows(route.Real) {
		return route.Real
	}
	i := slices.IndexFunc(k.Items, func(item Item) bool { return item.Root == root })
	if i < 0 {
		i, k.Items = len(k.Items), append(k.Items, Item{Name: name, Root: root})
	}
	k.Items[i].Paths = append(k.Items[i].Paths, route.Real)
	return route.Real
}

func (k *Kit) link(route hostpath.Route) {
	for _, link := range route.Links {
		if target, err := filepath.EvalSymlinks(link); err == nil && !hostpath.IsSystem(link) {
			k.Links[link] = target
		}
	}
}

func (k *Kit) shows(path string) bool {
	return slices.ContainsFunc(k.Items, func(item Item) bool {
		return slices.ContainsFunc(item.Paths, func(shown string) bool { return hostpath.Within(shown, path) })
	})
}

// sharedFolders returns the real paths of those that hold things of many programs, and so may hold anything.
func (h Host) sharedFolders() (shared []string) {
	folders := []string{"/tmp", "/var", h.Getenv("XDG_CONFIG_HOME"), h.Getenv("XDG_DATA_HOME")}
	for _, home := range h.Homes {
		folders = append(folders, home+"/bin", home+"/.local", home+"/.local/bin", home+"/.local/share", home+"/.config", home+"/.ssh")
	}
	for _, folder := range folders {
		if resolved, err := filepath.EvalSymlinks(folder); err == nil && filepath.IsAbs(resolved) {
			shared = append(shared, resolved)
		}
	}
	return shared
}

func (k *Kit) isShared(folder string) bool {
	return hostpath.HoldsHome(folder, k.host.Homes) || slices.ContainsFunc(k.shared, func(shared string) bool { return hostpath.Within(folder, shared) })
}

// showParts leaves out a part that is a link to somewhere else.
func (k *Kit) showParts(name, root string, parts ...string) {
	top, ok := k.resolve(root)
	if !ok || k.isShared(top.Real) {
		return
	}
	for _, part := range parts {
		if route, ok := k.resolve(filepath.Join(root, part)); ok && hostpath.Within(top.Real, route.Real) {
			k.show(name, root, filepath.Join(root, part))
		}
	}
	k.hideLogins(root)
}

// AddFile shows one of the caller's files, and returns its real path or "".
func (k *Kit) AddFile(name, path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return k.show(name, path, path)
}

// TrustedPath returns the caller's PATH without what workloads can write, for a program that runs outside.
func (k *Kit) TrustedPath() string {
	return strings.Join(slices.DeleteFunc(k.Path(), func(entry string) bool {
		_, ok := k.resolve(entry)
		return !ok
	}), ":")
}

func (k *Kit) hideLogins(root string) {
	for _, name := range loginFiles {
		if route, ok := k.resolve(filepath.Join(root, name)); ok && !slices.Contains(k.Hidden, route.Real) {
			k.Hidden = append(k.Hidden, route.Real)
		}
	}
}

// folder returns the value of a variable that names one, or else its usual place in the home folder.
func (k *Kit) folder(variable, usual string) string {
	if value := k.host.Getenv(variable); filepath.IsAbs(value) {
		return filepath.Clean(value)
	}
	return filepath.Join(k.host.Getenv("HOME"), usual)
}

func exists(elements ...string) bool {
	_, err := os.Stat(filepath.Join(elements...))
	return err == nil
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
