package tools

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/cli/internal/hostpath"
)

// newHome makes "program", "link -> target" and "script = text" entries in a home folder.
func newHome(t *testing.T, path string, entries ...string) (*Kit, string) {
	t.Helper()
	home, _ := filepath.EvalSymlinks(t.TempDir())
	for _, entry := range entries {
		entry = strings.ReplaceAll(entry, "~", home)
		name, _, _ := strings.Cut(entry, " ")
		name = filepath.Join(home, name)
		err := os.MkdirAll(filepath.Dir(name), 0o700)
		if _, target, isLink := strings.Cut(entry, " -> "); isLink {
			err = os.Symlink(target, name)
		} else if _, text, _ := strings.Cut(entry, " = "); err == nil {
			err = os.WriteFile(name, []byte(text), 0o700)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	env := map[string]string{"HOME": home, "PATH": strings.ReplaceAll(path, "~", home)}
	return NewKit(Host{Getenv: func(name string) string { return env[name] }, Homes: []string{home}, Untrusted: map[string]bool{home + "/project": true}}), home
}

func TestWhatIsSeenAndWhatIsNot(t *testing.T) {
	for name, c := range map[string]struct {
		path, command string
		seen, unseen  []string
	}{
		"pyenv": {"~/.pyenv/shims", "", []string{".pyenv/shims/python", ".pyenv/libexec/pyenv", ".pyenv/version", ".pyenv/versions/3.12/bin/python"},
			[]string{".pyenv/versions/3.12/pip.conf", ".pyenv/versions/miniconda/.condarc", ".pyenv/.git/config"}},
		"conda": {"~/miniconda/condabin", "", []string{"miniconda/condabin/conda", "miniconda/lib/libz.so", "miniconda/x86_64-conda-linux-gnu/sysroot/x"},
			[]string{"miniconda/conda-meta/history", "miniconda/.condarc", "miniconda/pkgs/urls.txt", "miniconda/etc/conda/activate.d/keys.sh"}},
		"rustup": {"~/.cargo/bin", "", []string{".cargo/bin/rustup", ".cargo/bin/cargo -> rustup", ".rustup/toolchains/stable/bin/rustc", ".rustup/settings.toml"},
			[]string{".cargo/credentials.toml", ".cargo/config.toml"}},
		"uv": {"~/.local/bin", "", []string{".local/bin/uv", ".local/share/uv/python/3.12/bin/python3"},
			[]string{".local/bin/deploy", ".local/share/uv/credentials/credentials.toml", ".config/uv/uv.toml"}},
		"Go": {"~/sdk/go/bin:~/go/bin", "", []string{"sdk/go/bin/go", "sdk/go/src/runtime/proc.go", "go/bin/gopls"}, []string{"go/src/private/main.go", ".config/go/env", ".netrc"}},
		"node in ~/.local": {"~/.local/bin", "", []string{".local/bin/node", ".local/lib/node_modules/npm/cli.js", ".local/bin/npm -> ../lib/node_modules/npm/cli.js"},
			[]string{".local/share/keyrings/login", ".local/bin/deploy", ".local/lib/node_modules/npm/npmrc"}},
		"an installer's versions": {"~/.local/bin", "claude", []string{".local/share/claude/versions/2.1", ".local/bin/claude -> ~/.local/share/claude/versions/2.1"},
			[]string{".local/share/claude/other", ".claude/.credentials.json"}},
		"pipx": {"~/.local/bin", "black", []string{
			"venvs/black/bin/black = #!~/venvs/black/bin/python", "venvs/black/bin/python -> ~/python/bin/python3", "venvs/black/pyvenv.cfg", "venvs/black/lib/black.py",
			"python/bin/python3", "python/lib/os.py", ".local/bin/black -> ~/venvs/black/bin/black",
		}, []string{"venvs/black/pip.conf", "python/.env"}},
		"a moved ~/.local":       {"~/.local/bin", "", []string{"disk/bin/node"}, []string{"disk/share/keyrings/login", "disk/lib/node_modules/x", ".local -> disk"}},
		"a part that leads away": {"~/tool/bin", "tool", []string{"tool/bin/tool"}, []string{"keys/id", "tool/lib -> ../keys", "tool/ssl/server.key"}},
		"pip --user":             {"~/.local/bin", "ruff", []string{".local/bin/ruff = #!/usr/bin/python3", ".local/lib/python3.11/ruff.py"}, []string{".local/lib/other/x"}},
		"~/bin":                  {"~/bin", "mine", []string{"bin/mine"}, []string{"bin/deploy", "lib/x", "share/x"}},
		"a project's PATH":       {"~/project/bin", "", nil, []string{"other/bin/node", "other/lib/node_modules/x", "project/bin -> ../other/bin"}},
	} {
		t.Run(name, func(t *testing.T) {
			kit, home := newHome(t, c.path, slices.Concat(c.seen, c.unseen)...)
			kit.AddToolchains()
			kit.AddProgram(c.command)
			for _, entry := range slices.Concat(c.seen, c.unseen) {
				file := filepath.Join(home, strings.Fields(entry)[0])
				hidden := slices.ContainsFunc(kit.Hidden, func(h string) bool { return hostpath.Within(h, file) })
				if seen := kit.shows(file) && !hidden || kit.Links[file] != "" && slices.Contains(c.seen, entry); seen != slices.Contains(c.seen, entry) {
					t.Errorf("%s is seen: %v", entry, seen)
				}
			}
		})
	}
}

func TestExecutablesAreWhatTheKernelRuns(t *testing.T) {
	const script = " = #!/usr/bin/env node"
	kit, home := newHome(t, "~/bin:~/.pyenv/shims", "bin/node",
		"node_modules/@a/nested/cli.js"+script, "node_modules/@a/nested/node_modules/@a/nested-linux-x64/vendor/bin/nested", "bin/nested -> ../node_modules/@a/nested/cli.js",
		"node_modules/flat-ai/bin/flat"+script, "node_modules/flat-linux-x64/bin/flat", "node_modules/unrelated/flat", "bin/flat -> ../node_modules/flat-ai/bin/flat",
		"node_modules/plain/cli.js"+script, "bin/plain -> ../node_modules/plain/cli.js", "bin/wrapper = #!/bin/sh",
		".pyenv/shims/python3 = #!/bin/bash", ".pyenv/versions/3.12/bin/python3.12", ".pyenv/versions/3.12/bin/python3 -> python3.12")
	for command, want := range map[string]string{
		"nested": "/node_modules/@a/nested/node_modules/@a/nested-linux-x64/vendor/bin/nested", "flat": "/node_modules/flat-linux-x64/bin/flat",
		"plain": "/bin/node", "node": "/bin/node", "python3": "/.pyenv/versions/3.12/bin/python3.12", "wrapper": "", "absent": "",
	} {
		if got := strings.ReplaceAll(strings.Join(kit.Executables(command), " "), home, ""); got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}

func TestInterpreterIsFoundBehindEnv(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[a-z][a-z0-9./]{0,8}3`).Draw(t, "name")
		line := rapid.StringMatching(`#![ \t]*(/usr/bin/env( -S| -i| A=b)*[ \t]+)?`).Draw(t, "before") + name + rapid.StringMatching(`( -x| y)*\n?`).Draw(t, "after")
		if got := interpreterIn(line, true); got != name {
			t.Fatalf("%q gave %q", line, got)
		}
	})
}

func FuzzInterpreter(f *testing.F) {
	f.Add("#!/usr/bin/env -S node --flag\n")
	f.Fuzz(func(t *testing.T, line string) {
		if got := interpreterIn(line, true); got != "" && (!strings.HasPrefix(line, "#!") || !strings.Contains(line, got) || strings.ContainsAny(got, " \t\n")) {
			t.Fatalf("%q gave %q", line, got)
		}
	})
}
