package project

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/openshell/openshell/cli/internal/render"
)

const (
	modulesFile = ".gitmodules"
	// maxModulesFile holds thousands of submodules.
	maxModulesFile = 1 << 20
	// maxMounts is the gateway's limit. A submodule takes two or more.
	maxMounts = 192
)

// protectSubmodules covers each submodule that is checked out, however deep: `git status`
// on the host enters them all, and runs what their settings name.
func (v *View) protectSubmodules(folder string, folderNamed bool) error {
	giveUp := func(cause error) error {
		risk := fmt.Sprintf("not every submodule's .git can be made read-only (%v), so the command could plant settings that git runs on this machine", cause)
		if !folderNamed {
			return fmt.Errorf("%s; accept that with --mount %s", risk, render.ShellWord(folder+":rw"))
		}
		v.Warnings = append(v.Warnings, risk)
		return nil
	}
	seen := map[string]bool{folder: true}
	for queue := append(repositoriesAbove(folder), folder); len(queue) > 0; queue = queue[1:] {
		paths, err := submodulePaths(queue[0])
		if err != nil {
			return giveUp(err)
		}
		for _, path := range paths {
			module := filepath.Join(queue[0], path)
			if _, inside := within(folder, module); !inside || seen[module] || !hasGit(module) {
				continue
			}
			seen[module], queue = true, append(queue, module)
			before := len(v.Mounts)
			if err := v.protectGit(module, folder, folderNamed); err != nil {
				return err
			}
			if len(v.Mounts) > maxMounts || len(seen) > maxMounts {
				v.Mounts = v.Mounts[:before]
				return giveUp(fmt.Errorf("they take more than %d mounts", maxMounts))
			}
		}
	}
	return nil
}

// repositoriesAbove does not stop at the nearest, or a .git that one run planted would hide the real list from the next.
func repositoriesAbove(folder string) (repositories []string) {
	for folder != filepath.Dir(folder) {
		if folder = filepath.Dir(folder); hasGit(folder) {
			repositories = append(repositories, folder)
		}
	}
	return repositories
}

func hasGit(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, ".git"))
	return err == nil
}

// submodulePaths reads the list itself, since git would obey the repository's settings.
func submodulePaths(repository string) (paths []string, err error) {
	name := filepath.Join(repository, modulesFile)
	switch info, err := os.Lstat(name); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxModulesFile:
		return nil, fmt.Errorf("%s is not an ordinary file of at most %d bytes", name, maxModulesFile)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxModulesFile))
	return listedPaths(string(text)), err
}

// listedPaths returns the value of each `path` key that lies below the repository.
func listedPaths(config string) (paths []string) {
	config = strings.ReplaceAll(config, "\r\n", "\n")
	for config != "" {
		line, rest, _ := strings.Cut(config, "\n")
		key, _, assigns := strings.Cut(line, "=")
		// A key may follow its section's header on one line.
		if name := key[strings.LastIndex(key, "]")+1:]; assigns && strings.EqualFold(strings.TrimSpace(name), "path") {
			var path string
			if path, rest = configValue(config[len(key)+1:]); filepath.IsLocal(path) {
				paths = append(paths, path)
			}
		}
		config = rest
	}
	return paths
}

var configEscapes = map[byte]string{'\n': "", 'n': "\n", 't': "\t", 'b': "\b", '"': `"`, '\\': `\`}

// configValue undoes the quotes, escapes and comments of git-config(1), up to the end of the value's line.
func configValue(text string) (value, rest string) {
	var out []byte
	quoted, comment, kept := false, false, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n':
			return string(out[:kept]), text[i+1:]
		case comment || !quoted && (c == '#' || c == ';'):
			comment = true
		case c == '"':
			quoted, kept = !quoted, len(out)
		case c == '\\' && i+1 < len(text):
			i++
			out = append(out, configEscapes[text[i]]...)
			kept = len(out)
		case quoted || c != ' ' && c != '\t':
			out = append(out, c)
			kept = len(out)
		case len(out) > 0:
			out = append(out, c)
		}
	}
	return string(out[:kept]), ""
}
