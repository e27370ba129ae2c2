package project

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/openshell/openshell/cli/internal/parse"
)

// tree makes "folder/", "link -> target" and "file = text" entries under a new root, and enters it.
func tree(t *testing.T, entries ...string) string {
	t.Helper()
	root, _ := filepath.EvalSymlinks(t.TempDir())
	t.Chdir(root)
	for _, entry := range entries {
		path, _, _ := strings.Cut(entry, " ")
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if _, target, ok := strings.Cut(entry, " -> "); ok {
			err = os.Symlink(target, path)
		} else if _, text, ok := strings.Cut(entry, " = "); ok {
			err = os.WriteFile(path, []byte(text), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

type scene struct {
	files          []string
	folder, policy string
	mounts         []string
	// want is the working folder, then each mount, then "!" for each warning.
	want, wantError string
}

func (s scene) check(t *testing.T) {
	root := tree(t, append(s.files, "p/", "users/me/src/", "me -> users/me")...)
	explicit, err := parse.Mounts(s.mounts)
	if err != nil {
		t.Fatal(err)
	}
	request := Request{Folder: filepath.Join(root, s.folder), Homes: []string{"", root + "/absent", root + "/me"}, Explicit: explicit}
	if s.folder == "/" {
		request.Folder = "/"
	}
	if s.policy != "" {
		request.PolicyFile = root + "/" + s.policy
	}
	request.Repository = FindRepository(request.Folder, request.Homes)
	view, err := Plan(request)
	if err != nil || s.wantError != "" {
		if err == nil || s.wantError == "" || !strings.Contains(strings.ReplaceAll(err.Error(), root, ""), s.wantError) {
			t.Fatalf("got %v, want %q", err, s.wantError)
		}
		return
	}
	got := view.Workdir
	for _, mount := range view.Mounts {
		got += " " + mount.GetHostPath()
		if mount.GetPath() != mount.GetHostPath() {
			got += ":" + mount.GetPath()
		}
		if mount.GetWritable() {
			got += ":rw"
		}
	}
	if got = strings.ReplaceAll(got, root, "") + strings.Repeat(" !", len(view.Warnings)); got != s.want {
		t.Errorf("got  %s\nwant %s", got, s.want)
	}
}

func TestTheHomeFolderIsShownOnlyWhenAskedFor(t *testing.T) {
	for name, s := range map[string]scene{
		"home":            {folder: "users/me", wantError: "--mount /users/me:rw"},
		"above home":      {folder: "users", wantError: "whole home folder"},
		"root":            {folder: "/", wantError: "--mount /:rw"},
		"another's mount": {folder: "users/me", mounts: []string{"p"}, wantError: "whole home folder"},
		"below home":      {folder: "users/me/src", want: "/users/me/src /users/me/src:rw"},
		"asked for":       {folder: "users/me", mounts: []string{"me"}, want: "/users/me /users/me"},
		"moved":           {folder: "p", mounts: []string{"p:/src"}, want: "/src /p:/src"},
	} {
		t.Run(name, s.check)
	}
}

func TestGitIsReadOnly(t *testing.T) {
	linked := []string{"p/store/", "p/.git -> store"}
	for name, s := range map[string]scene{
		"folder":        {files: []string{"p/.git/"}, want: "/p /p:rw /p/.git"},
		"worktree":      {files: []string{"p/.git = gitdir: /nowhere\n"}, want: "/p /p:rw /p/.git !"},
		"inner gitdir":  {files: []string{"p/.git = gitdir: a/store\n", "p/a/store/"}, want: "/p /p:rw /p/.git /p/a:rw /p/a/store !"},
		"symlink":       {files: linked, wantError: "/p/.git is a symlink"},
		"dangling link": {files: []string{"p/.git -> nowhere"}, wantError: "is a symlink"},
		"link accepted": {files: linked, mounts: []string{"p:rw"}, want: "/p /p:rw /p/store !"},
		"explicit wins": {files: []string{"p/.git/"}, mounts: []string{"p/.git:rw"}, want: "/p /p:rw /p/.git:rw"},
		"second view":   {files: []string{"p/.git/"}, mounts: []string{".:/z:rw"}, want: "/p /p:rw /p/.git :/z:rw /p:/z/p:rw /p/.git:/z/p/.git"},
	} {
		s.folder = "p"
		t.Run(name, s.check)
	}
}

func TestThePolicyFileIsReadOnly(t *testing.T) {
	files := []string{"p/a/b/rules = x", "p/.git/rules = x", "out/rules = x", "p/link -> ../out", "to-link -> p/link", "to-p -> p"}
	for name, s := range map[string]scene{
		"nested":           {policy: "p/a/b/rules", want: "/p /p:rw /p/.git /p/a:rw /p/a/b:rw /p/a/b/rules"},
		"by an outer link": {policy: "to-p/a/b/rules", want: "/p /p:rw /p/.git /p/a:rw /p/a/b:rw /p/a/b/rules"},
		"already covered":  {policy: "p/.git/rules", want: "/p /p:rw /p/.git"},
		"outside":          {policy: "out/rules", want: "/p /p:rw /p/.git"},
		"another mount":    {policy: "out/rules", mounts: []string{"out:/z:rw"}, want: "/p /p:rw /p/.git /out:/z:rw /out/rules:/z/rules"},
		"inner link":       {policy: "p/link/rules", wantError: "use --policy /out/rules"},
		"chain of links":   {policy: "to-link/rules", wantError: "the symlink /p/link"},
	} {
		s.folder, s.files = "p", files
		t.Run(name, s.check)
	}
}

func TestASuggestedMountKeepsClearOfCredentials(t *testing.T) {
	root := tree(t, "me/.cargo/bin/", "me/.nvm/v20/bin/", "me/bin/")
	for program, want := range map[string]string{
		"/me/tool": "/me/tool", "/me/bin/tool": "/me/bin", "/me/.cargo/bin/cargo": "/me/.cargo/bin", "/me/.nvm/v20/bin/node": "/me/.nvm/v20",
	} {
		if got := Installation(root+program, []string{root + "/me"}); got != root+want {
			t.Errorf("%s: got %s", program, got)
		}
	}
}
