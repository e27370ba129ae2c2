package tools

import (
	"path/filepath"
	"strings"

	"github.com/openshell/openshell/cli/internal/hostpath"
)

// toolchains each look at one real folder of PATH, and report whether it is theirs.
var toolchains = []func(k *Kit, bin string) bool{(*Kit).pyenv, (*Kit).conda, (*Kit).node, (*Kit).rustup, (*Kit).golang, (*Kit).uv, (*Kit).venv}

// AddToolchains shows the known toolchains on the caller's PATH. They are told by their layout, so it does not matter where they lie.
func (k *Kit) AddToolchains() {
	for _, entry := range k.Path() {
		route, ok := k.resolve(entry)
		if !ok {
			continue
		}
		for _, add := range toolchains {
			if add(k, route.Real) {
				k.link(route)
			}
		}
	}
}

func (k *Kit) venv(bin string) bool {
	if !exists(filepath.Dir(bin), "pyvenv.cfg") {
		return false
	}
	k.AddProgram(bin + "/python")
	return true
}

func (k *Kit) pyenv(bin string) bool {
	root := filepath.Dir(bin)
	if bin != root+"/shims" || !exists(root, "versions") || !strings.Contains(filepath.Base(root), "pyenv") && !exists(root, "libexec/pyenv") {
		return false
	}
	k.showParts("pyenv", root, "bin", "libexec", "shims", "versions", "version", "pyenv.d", "plugins")
	for _, version := range entriesOf(root + "/versions") {
		k.hideLogins(version)
		for _, environment := range entriesOf(version + "/envs") {
			k.hideLogins(environment)
		}
	}
	k.Env["PYENV_ROOT"] = root
	k.passOn("PYENV_VERSION")
	return true
}

func (k *Kit) conda(bin string) bool {
	root := filepath.Dir(bin)
	if !exists(root, "conda-meta") {
		return false
	}
	parts := append([]string{"ssl"}, prefixParts...)
	for _, entry := range entriesOf(root) {
		// Its compilers keep their system root there.
		if name := filepath.Base(entry); strings.HasSuffix(name, "-conda-linux-gnu") || name == "compiler_compat" {
			parts = append([]string{name}, parts...)
		}
	}
	k.showParts("conda", root, parts...)
	return true
}

// node takes a version of nvm or its kin, and a prefix for global packages.
func (k *Kit) node(bin string) bool {
	root := filepath.Dir(bin)
	if hostpath.IsSystem(bin) || !exists(bin, "node") && !exists(root, "lib/node_modules") {
		return false
	}
	if bin == root+"/bin" && exists(root, "lib/node_modules") {
		k.showParts("node", root, prefixParts...)
	}
	k.addPrograms(bin, "node", "npm", "npx")
	return true
}

// rustup leaves CARGO_HOME to the sandbox: the caller's has the registry's token.
func (k *Kit) rustup(bin string) bool {
	root := k.folder("RUSTUP_HOME", ".rustup")
	if !exists(bin, "rustup") || !exists(root, "toolchains") {
		return false
	}
	k.show("cargo", bin, bin)
	k.addPrograms(bin, "rustup", "cargo", "rustc", "rustdoc")
	// It insists that the last three exist.
	k.showParts("rustup", root, "toolchains", "settings.toml", "update-hashes", "downloads", "tmp")
	k.Env["RUSTUP_HOME"] = root
	k.passOn("RUSTUP_TOOLCHAIN")
	return true
}

func (k *Kit) golang(bin string) bool {
	if route, ok := k.resolve(filepath.SplitList(k.folder("GOPATH", "go"))[0] + "/bin"); ok && route.Real == bin {
		return k.show("Go's programs", bin, bin) != ""
	}
	if !exists(bin, "go") {
		return false
	}
	route, ok := k.resolve(bin + "/go")
	root := filepath.Dir(filepath.Dir(route.Real))
	if !ok || !exists(root, "src/runtime") {
		return false
	}
	k.showParts("Go", root, "bin", "lib", "misc", "pkg", "src", "go.env", "VERSION")
	k.addPrograms(bin, "go", "gofmt")
	return true
}

// uv keeps its logins beside its Pythons.
func (k *Kit) uv(bin string) bool {
	if !exists(bin, "uv") {
		return false
	}
	k.addPrograms(bin, "uv", "uvx")
	pythons := k.host.Getenv("UV_PYTHON_INSTALL_DIR")
	if pythons == "" {
		pythons = k.folder("XDG_DATA_HOME", ".local/share") + "/uv/python"
	}
	if k.show("uv's Pythons", pythons, pythons) != "" {
		k.Env["UV_PYTHON_INSTALL_DIR"] = pythons
		for _, python := range entriesOf(pythons) {
			k.hideLogins(python)
		}
	}
	return true
}

// AddTerminal shows the caller's own descriptions of terminals, which kitty and Ghostty need.
func (k *Kit) AddTerminal() {
	if folder := k.folder("TERMINFO", ".terminfo"); k.show("terminfo", folder, folder) != "" {
		k.Env["TERMINFO"] = folder
	}
	k.passOn("COLORTERM", "COLORFGBG", "NO_COLOR", "TERM_PROGRAM", "TERM_PROGRAM_VERSION")
}

func (k *Kit) addPrograms(bin string, names ...string) {
	for _, name := range names {
		k.AddProgram(bin + "/" + name)
	}
}

func (k *Kit) passOn(variables ...string) {
	for _, variable := range variables {
		if value := k.host.Getenv(variable); value != "" {
			k.Env[variable] = value
		}
	}
}
