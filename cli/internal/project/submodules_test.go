package project

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSubmodulesAreReadOnly(t *testing.T) {
	const top = "/p /p:rw /p/.git /p/.gitmodules"
	listing := func(paths ...string) string { return ".gitmodules = path=" + strings.Join(paths, "\npath=") }
	var names, many []string
	for i := range maxMounts / 2 {
		names, many = append(names, fmt.Sprint(i)), append(many, fmt.Sprintf("p/%d/.git/", i))
	}
	for name, s := range map[string]scene{
		"nested": {
			files: []string{"p/" + listing("lib/a"), "p/lib/a/.git = gitdir: ../../.git/modules/a\n", "p/lib/a/" + listing("b"), "p/lib/a/b/.git/"},
			want:  top + " /p/lib:rw /p/lib/a:rw /p/lib/a/.git /p/lib/a/.gitmodules /p/lib/a/b:rw /p/lib/a/b/.git",
		},
		"not checked out": {files: []string{"p/" + listing("a", "absent"), "p/a/"}, want: top},
		"not below":       {files: []string{"p/" + listing(".", "../out", "/"), "out/.git/"}, want: top},
		"through a link":  {files: []string{"p/" + listing("a"), "p/a -> ."}, wantError: "/p/a is a symlink"},
		"linked list":     {files: []string{"p/.gitmodules -> x"}, wantError: "is not an ordinary file"},
		"link accepted":   {files: []string{"p/.gitmodules -> x"}, mounts: []string{"p:rw"}, want: "/p /p:rw /p/.git !"},
		"too many":        {files: append(many, "p/"+listing(names...)), wantError: "more than 192 mounts"},
	} {
		s.folder, s.files = "p", append(s.files, "p/.git/")
		t.Run(name, s.check)
	}
}

func TestSubmodulesOfAnEnclosingRepositoryAreReadOnly(t *testing.T) {
	const alone, top, lib = "/p/app /p/app:rw", "/p/app /p /p/app:rw", " /p/app/lib:rw /p/app/lib/.git"
	const listing = "p/.gitmodules = path=app/lib\npath=application\npath=app"
	for name, s := range map[string]scene{
		"subfolder": {files: []string{"p/.git/", listing}, want: top + lib},
		"nested": {
			files: []string{"p/.git/", listing, "p/app/lib/.gitmodules = path=b", "p/app/lib/b/.git/"},
			want:  top + lib + " /p/app/lib/.gitmodules /p/app/lib/b:rw /p/app/lib/b/.git",
		},
		"further up":       {files: []string{".git/", ".gitmodules = path=p/app/lib"}, want: alone + lib},
		"after a git init": {files: []string{"p/.git/", listing, "p/app/.git/"}, want: alone + " /p/app/.git" + lib},
		"sibling":          {files: []string{"p/.git/", listing, "p/application/.git/", "p/application/.gitmodules -> x"}, want: top + lib},
		"no repository":    {files: []string{listing}, want: alone + lib},
		"linked list":      {files: []string{"p/.git/", "p/.gitmodules -> x"}, wantError: "is not an ordinary file"},
	} {
		s.folder, s.files = "p/app", append(s.files, "p/app/lib/.git = gitdir: ../../.git/modules/lib\n")
		t.Run(name, s.check)
	}
}

func TestPathsAreReadAsGitReadsThem(t *testing.T) {
	got := listedPaths("[submodule \"a\"] PATH = a b ; c\r\n\turl = x\n# path = no\npath = lo\\\nng\npath=\"#\"x")
	if want := []string{"a b", "long", "#x"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`)
	rapid.Check(t, func(t *rapid.T) {
		path := rapid.StringMatching(`[aé #;="\\\n\t\]]+`).Draw(t, "path")
		if got := listedPaths("\tpath = \"" + escape.Replace(path) + "\" # c\n"); !slices.Equal(got, []string{path}) {
			t.Fatalf("got %q", got)
		}
	})
}

func FuzzListedPaths(f *testing.F) {
	f.Add("[submodule \"a\"]\n\tpath = \"a\\\\b\" ; c\n")
	f.Fuzz(func(t *testing.T, config string) {
		for _, path := range listedPaths(config) {
			if !filepath.IsLocal(path) {
				t.Errorf("%q leads out of the repository", path)
			}
		}
	})
}
