package e2e

import (
	"testing"
)

func TestRunKeepsSubmodulesGitReadOnly(t *testing.T) {
	w := newWorld(t)
	w.host(need(t, "git") + ` init -q .
		git init -q lib/a; git init -q lib/a/b
		git config -f .gitmodules submodule.a.path lib/a; git config -f lib/a/.gitmodules submodule.b.path b`)
	w.openshell("run", "--", "sh", "-c", `exec 2>/dev/null
		for f in .gitmodules lib/a/.git/config lib/a/b/.git/config lib/a/b/source; do echo >>$f && echo wrote $f; done
		for f in lib lib/a lib/a/.git lib/a/b/.git; do mv $f $f.old && echo moved $f; done; true`).
		prints("wrote lib/a/b/source")
}
