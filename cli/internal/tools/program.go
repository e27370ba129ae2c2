package tools

import (
	"bufio"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/openshell/openshell/cli/internal/hostpath"
)

const (
	// maxShebang is as much of a script as the kernel reads, and maxInterpreters as deep as it goes.
	maxShebang      = 256
	maxInterpreters = 4
	// maxPackageEntries bounds the search for a package's native program.
	maxPackageEntries = 5000
)

// LookUp finds a command as a shell would, but passes over what workloads can write. It returns "" if there is none.
func (k *Kit) LookUp(command string) string {
	candidates := []string{command}
	if !strings.Contains(command, "/") {
		candidates = nil
		for _, folder := range k.Path() {
			candidates = append(candidates, folder+"/"+command)
		}
	}
	for _, path := range candidates {
		if isProgram(path) {
			if _, ok := k.resolve(path); ok {
				return path
			}
		}
	}
	return ""
}

// AddProgram shows a command with its installation and its interpreter.
func (k *Kit) AddProgram(command string) {
	for range 1 + maxInterpreters {
		path := k.LookUp(command)
		if path == "" {
			return
		}
		route, _ := k.resolve(path)
		name := filepath.Base(path)
		k.link(route)
		// A virtual environment's Python is a link, and the environment is where the link is.
		for _, file := range append(route.Links, route.Real) {
			if prefix := filepath.Dir(filepath.Dir(file)); exists(prefix, "pyvenv.cfg") {
				k.showParts(name, prefix, append([]string{"pyvenv.cfg"}, prefixParts...)...)
			}
		}
		k.addInstallation(name, route.Real)
		if command = Interpreter(route.Real, true); command == "" {
			return
		}
		k.addUserPackages(name, route.Real, command)
	}
}

func (k *Kit) addInstallation(name, program string) {
	if hostpath.IsSystem(program) {
		return
	}
	if modules := modulesAbove(program); modules != "" {
		// The whole of it, since a package's platform binary and its dependencies may be its siblings.
		k.show(name, modules, modules)
		k.hideLogins(modules)
	} else if folder := filepath.Dir(program); filepath.Base(folder) == "bin" {
		k.showParts(name, filepath.Dir(folder), prefixParts...)
	}
	k.show(name, program, program)
}

// addUserPackages is for what `pip install --user` made, which Python looks for under HOME.
func (k *Kit) addUserPackages(name, script, interpreter string) {
	base := k.folder("PYTHONUSERBASE", ".local")
	if route, ok := k.resolve(base); !ok || filepath.Dir(script) != route.Real+"/bin" || !strings.HasPrefix(filepath.Base(interpreter), "python") {
		return
	}
	for _, lib := range entriesOf(base + "/lib") {
		if strings.HasPrefix(filepath.Base(lib), "python") && k.show(name, base+"/lib", lib) != "" {
			k.Env["PYTHONUSERBASE"] = base
		}
	}
}

// modulesAbove returns the outermost folder of npm or pnpm packages that holds a path, or "".
func modulesAbove(path string) (outermost string) {
	for folder := filepath.Dir(path); folder != "/"; folder = filepath.Dir(folder) {
		if name := filepath.Base(folder); name == "node_modules" || name == ".pnpm" {
			outermost = folder
		}
	}
	return outermost
}

// Interpreter returns the program on a script's first line, or "". With throughEnv it is the one that env would run.
func Interpreter(script string, throughEnv bool) string {
	if info, err := os.Stat(script); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(script)
	if err != nil {
		return ""
	}
	defer file.Close()
	line, _ := bufio.NewReader(io.LimitReader(file, maxShebang)).ReadString('\n')
	return interpreterIn(line, throughEnv)
}

func interpreterIn(line string, throughEnv bool) string {
	line, isScript := strings.CutPrefix(line, "#!")
	// The kernel takes a carriage return as part of the name.
	words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' })
	if !isScript || len(words) == 0 {
		return ""
	}
	if throughEnv && filepath.Base(words[0]) == "env" {
		if i := slices.IndexFunc(words[1:], func(word string) bool { return word[0] != '-' && !strings.Contains(word, "=") }); i >= 0 {
			return words[1+i]
		}
	}
	return words[0]
}

// Executables returns the real paths of the files that the kernel would run for a command: a rule
// names those, and never a script. It is empty if they cannot be told.
func (k *Kit) Executables(command string) (paths []string) {
	route, ok := k.resolve(k.LookUp(command))
	if !ok {
		return nil
	}
	interpreter, folder := Interpreter(route.Real, true), filepath.Dir(route.Real)
	switch {
	case interpreter == "":
		return []string{route.Real}
	case filepath.Base(folder) == "shims":
		for _, version := range entriesOf(filepath.Dir(folder) + "/versions") {
			if route, ok := k.resolve(version + "/bin/" + filepath.Base(command)); ok && Interpreter(route.Real, false) == "" {
				paths = append(paths, route.Real)
			}
		}
	case modulesAbove(route.Real) != "":
		if paths = nativePrograms(packageOf(route.Real), filepath.Base(command)); len(paths) == 0 {
			if route, ok := k.resolve(k.LookUp(interpreter)); ok {
				paths = []string{route.Real}
			}
		}
	}
	return paths
}

// packageOf returns the folder of the innermost package that holds a file.
func packageOf(file string) string {
	for ; file != "/"; file = filepath.Dir(file) {
		above := filepath.Dir(file)
		if strings.HasPrefix(filepath.Base(above), "@") {
			above = filepath.Dir(above)
		}
		if filepath.Base(above) == "node_modules" {
			return file
		}
	}
	return ""
}

// nativePrograms searches a package, and the platform packages beside it, for the program that its script starts.
func nativePrograms(pkg, name string) (found []string) {
	budget, family := maxPackageEntries, pkg[:len(pkg)-len(filepath.Base(pkg))]+name+"-linux"
	for _, sibling := range entriesOf(filepath.Dir(pkg)) {
		if sibling != pkg && !strings.HasPrefix(sibling, pkg+"-linux") && !strings.HasPrefix(sibling, family) {
			continue
		}
		root, _ := filepath.EvalSymlinks(sibling)
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if budget--; budget < 0 {
				return fs.SkipAll
			}
			if err == nil && entry.Type().IsRegular() && slices.Contains([]string{name, "." + name, name + ".exe"}, entry.Name()) &&
				isProgram(path) && Interpreter(path, false) == "" {
				found = append(found, path)
			}
			return nil
		})
	}
	return found
}

func entriesOf(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(folder, entry.Name()))
	}
	return paths
}
