package learn

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/openshell/openshell/policy"
)

// shell runs a script in a folder, and returns what it prints.
func shell(t *testing.T, folder, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = folder
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func anyLink(string) bool { return true }

func newFolder(t *testing.T) string {
	folder, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return folder
}

func TestOpenFileRefusesWhatCannotBeWrittenSafely(t *testing.T) {
	folder := newFolder(t)
	shell(t, folder, "mkdir sub; ln -s sub linked; ln -s sub/target link.yaml; mkfifo pipe; touch plain")
	for name, want := range map[string]string{
		"sub": "is a folder", "sub/": "is a folder", "none/out.yaml": "no such file", "plain/out.yaml": "not a directory", "link.yaml": "is a symlink",
		"linked/out.yaml": "through the symlink", "pipe": "not an ordinary file", strings.Repeat("x", 250): "too long",
	} {
		if _, err := OpenFile(folder+"/"+name, anyLink); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
	f, err := OpenFile(folder+"/linked/out.yaml", func(string) bool { return false })
	if err != nil {
		t.Fatalf("the user's own link: %v", err)
	}
	f.Close()
	if left := shell(t, folder, "ls -A sub"); left != "" {
		t.Errorf("it left %s", left)
	}
}

func TestWriteLosesNothingAndGoesNowhereElse(t *testing.T) {
	const written = "grep -q 'Written by' conf/out.yaml; test ! -L conf/out.yaml; "
	for name, c := range map[string]struct{ before, during, check, want string }{
		"new":              {"", "", written + "ls -A conf", "out.yaml"},
		"existing":         {"echo old >out.yaml; chmod 600 out.yaml", "", written + "cat conf/*.bak; stat -c %a conf/out.yaml", "old 600"},
		"with a backup":    {"echo old >out.yaml; echo older >out.yaml.bak", "", written + "cat conf/*.bak conf/*.bak2", "older old"},
		"the same policy":  {"echo 'version: 1 # mine' >out.yaml", "", "cat conf/*", "version: 1 # mine"},
		"deleted":          {"echo old >out.yaml", "rm conf/out.yaml", written + "cat conf/*.bak", "old"},
		"overwritten":      {"echo old >out.yaml", "echo new >conf/out.yaml", written + "cat conf/*.bak conf/*.changed", "old new"},
		"made a symlink":   {"", "ln -s ../elsewhere/out.yaml conf/out.yaml", written + "readlink conf/*.changed", "../elsewhere/out.yaml"},
		"made a hard link": {"", "ln elsewhere/out.yaml conf/out.yaml", written + "cat conf/*.changed", "precious"},
		"made a folder":    {"", "mkdir -p conf/out.yaml/x", written + "ls conf/*.changed", "x"},
		"made a pipe":      {"", "mkfifo conf/out.yaml", written + "ls conf", "out.yaml out.yaml.changed"},
		"a linked backup":  {"echo old >out.yaml", "ln -s ../elsewhere/out.yaml conf/out.yaml.bak", written + "cat conf/*.bak2", "old"},
		"folder swapped":   {"echo old >out.yaml", "rm -r conf; ln -s elsewhere conf", "grep -q 'Written by' rescue/*/out.yaml; cat rescue/*/*.bak", "old"},
		"folder moved":     {"", "mv conf hooks; mkdir conf", "find hooks conf -type f; ls rescue/*", "out.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			folder := newFolder(t)
			shell(t, folder, "mkdir conf elsewhere rescue; echo precious >elsewhere/out.yaml; cd conf; "+c.before)
			t.Setenv("TMPDIR", folder+"/rescue")
			f, err := OpenFile(folder+"/conf/out.yaml", anyLink)
			if err != nil {
				t.Fatal(err)
			}
			defer f.Close()
			shell(t, folder, c.during)
			result := &Result{Policy: &policy.Policy{Version: 1}}
			if _, err := f.Write(result); err != nil {
				if _, err := f.Rescue(result); err != nil {
					t.Fatal(err)
				}
			}
			if got := shell(t, folder, c.check); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if kept, _ := os.ReadFile(folder + "/elsewhere/out.yaml"); string(kept) != "precious\n" {
				t.Errorf("the other file now holds %q", kept)
			}
		})
	}
}
